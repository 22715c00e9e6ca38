import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import pdist
from scipy.stats import spearmanr

from eyestream.pipeline.settings import Settings
from eyestream.video.view import View
from eyestream_selection.choosing import FRAME_METHODS, choose_augmentations, choose_frames
from eyestream_selection.features import RESNET, Features, unit
from eyestream_selection.perturbations import KINDS, STRENGTHS, perturb
from eyestream_selection.viewing import Viewer, seen_through
from eyestream_trainer.compact.examples import render_examples
from projects import rendered


def blobs(sizes, seed=0):
    """Unit vectors round the first axes, and the axis of each."""
    groups = np.repeat(np.arange(len(sizes)), sizes)
    return unit(np.eye(16)[groups] + np.random.default_rng(seed).normal(0, 0.03, (len(groups), 16))), groups


def test_guided_selection_covers_what_is_new_and_passes_over_what_is_known():
    new, groups = blobs([300, 100, 40, 20, 20])
    old, _ = blobs([60], seed=1)
    assert sorted(groups[choose_frames("guided", old, new, 4, 0)]) == [1, 2, 3, 4]
    assert sorted(groups[choose_frames("guided", old[:0], new, 5, 0)]) == [0, 1, 2, 3, 4]
    assert set(groups[choose_frames("nearest", old, new, 4, 0)]) == {0}


@settings(max_examples=30)
@given(
    st.sampled_from(FRAME_METHODS), st.integers(1, 12), st.integers(0, 20), st.integers(1, 20), st.sampled_from([0, 1])
)
def test_every_method_returns_n_distinct_frames_and_repeats_itself(method, n, spare, known, spread):
    vectors = unit(1 + spread * np.random.default_rng(n).random((n + spare + known, 8)))  # without spread, all alike
    first, second = (choose_frames(method, vectors[:known], vectors[known:], n, 3).tolist() for _ in range(2))
    assert first == second and len(set(first)) == n and 0 <= min(first) <= max(first) < n + spare


def test_guided_augmentations_resemble_the_target_and_random_ones_take_each_kind():
    candidates, kinds = blobs([30] * 6)
    old, target = blobs([20], 1)[0], blobs([0, 0, 50, 50], 2)[0]
    assert set(kinds[choose_augmentations("guided", old, target, candidates, kinds, 8, 0)]) == {2, 3}
    assert np.bincount(kinds[choose_augmentations("random", old, target, candidates, kinds, 12, 0)]).tolist() == [2] * 6


@pytest.mark.parametrize("kind", KINDS)
def test_a_stronger_perturbation_changes_more(kind):
    [picture], [points] = rendered(1, 320)
    changes = [
        np.mean(
            [
                abs(perturb(picture, points, kind, s, np.random.default_rng(seed))[0] - picture.astype(int)).mean()
                for seed in range(6)
            ]
        )
        for s in STRENGTHS
    ]
    assert changes[0] > 0 and changes == sorted(set(changes))


def test_keypoints_follow_a_rotation_and_are_dropped_outside_the_frame():
    picture = np.zeros((120, 160), np.uint8)
    picture[39:42, 99:102] = 255
    turned, points = perturb(picture, np.array([[100.0, 40], [1, 1]]), "rotation", 4, np.random.default_rng(0))
    np.testing.assert_allclose(np.average(np.argwhere(turned), 0, turned[turned > 0])[::-1], points[0], atol=0.1)
    assert np.isnan(points[1]).all() and np.linalg.norm(points[0] - [100, 40]) > 5


def test_reduced_resnet_features_keep_the_order_of_distances_and_are_cached(tmp_path, monkeypatch):
    features, pictures = (
        Features(RESNET, Viewer(Settings()), tmp_path),
        list(render_examples(range(24))["picture"][..., None]),
    )
    reduced = features.of(pictures, View())
    full = features.activations([seen_through(picture, View(), (224, 224)) for picture in pictures])
    assert full.shape[1] == 100_352 and spearmanr(pdist(full, "cosine"), pdist(reduced, "cosine")).statistic > 0.95
    monkeypatch.setattr(features, "activations", None)
    np.testing.assert_array_equal(features.of(pictures[::-1], View()), reduced[::-1])
