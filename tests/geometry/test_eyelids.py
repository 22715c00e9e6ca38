from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.polynomial import polynomial

from eyestream import lid_curves
from eyestream.geometry.eyelids import fit_lids, visible_shares
from eyestream.pipeline.fitting import fit_keypoints
from eyestream.results.reading import as_dataset
from eyestream_selection.layout import LID_INDICES, ROLES
from eyestream_trainer.rendering.anatomy import Eye

SIZE = 400
eyes = st.builds(Eye, half_width=st.floats(0.02, 3), tilt=st.floats(-np.pi, np.pi), closure=st.floats(0, 0.9))


def keypoints_of(eye):
    keypoints = np.zeros((48, 3))
    keypoints[LID_INDICES] = np.dstack([eye.lid_points(SIZE, 17), np.ones((2, 17))])
    return keypoints


def fit(keypoints, corners=(0, 1)):
    found = fit_lids(keypoints[None], LID_INDICES[0, 1:-1].copy(), LID_INDICES[1, 1:-1].copy(), np.array(corners, int))
    return [values[0] for values in found]


def curves_of(keypoints):
    return lid_curves(as_dataset(fit_keypoints(np.float32(keypoints[None]), ROLES), ROLES.keypoints)).values[0]


def reference(keypoints, degree):
    """numpy's fit, for an eye whose axis is level."""
    middle, half_width = keypoints[:2, :2].mean(0), (keypoints[1, 0] - keypoints[0, 0]) / 2
    lids = keypoints[LID_INDICES]
    return [polynomial.polyfit(*((lid[:, :2] - middle) / half_width).T, degree, w=np.sqrt(lid[:, 2])) for lid in lids]


@given(st.integers(0, 1000), st.booleans())
def test_agrees_with_numpy(seed, weighted):
    keypoints, rng = keypoints_of(Eye()), np.random.default_rng(seed)
    keypoints[2:, :2] += rng.normal(0, 1.5, (46, 2))
    keypoints[:, 2] = rng.uniform(0.4, 1, 48) if weighted else 1
    np.testing.assert_allclose(fit(keypoints)[1], reference(keypoints, 4), atol=1e-9)


@given(eyes)
def test_curves_and_aperture_hold_at_any_tilt_and_scale(eye):
    true = eye.lid_points(SIZE, 100)
    np.testing.assert_allclose(curves_of(keypoints_of(eye)), true, atol=0.01)
    assert fit(keypoints_of(eye))[3] == pytest.approx(np.linalg.norm(true[0] - true[1], axis=1).max(), rel=2e-3)


def test_falls_back_to_cubics_when_quartics_miss_each_other():
    keypoints = keypoints_of(Eye())
    keypoints[2:32, 0] = np.tile(np.linspace(10, 390, 15), 2)  # well apart, and on past both corners
    keypoints[2:32, 1] += np.repeat([-60, 60], 15)
    coefficients = fit(keypoints)[1]
    np.testing.assert_allclose(coefficients[:, :4], reference(keypoints, 3), atol=1e-9)
    assert (coefficients[:, 4] == 0).all()


@given(st.floats(-1, 1), st.sampled_from([[0], [1], [0, 1]]))
def test_a_lost_corner_does_not_break_the_curves(tilt, lost):
    eye = Eye(tilt=tilt)
    keypoints = keypoints_of(eye)
    keypoints[lost] = [3, 390, 0.02]
    for curve, true in zip(curves_of(keypoints), eye.lid_points(SIZE, 2000), strict=True):
        assert np.linalg.norm(curve[:, None] - true, axis=2).min(1).max() < 2
        assert np.linalg.norm(curve[0] - curve[-1]) > 0.8 * np.linalg.norm(true[0] - true[-1])


def test_corners_named_the_other_way_round_give_the_same_result():
    keypoints = keypoints_of(Eye(tilt=0.3))
    for swapped, usual in zip(fit(keypoints, (1, 0)), fit(keypoints), strict=True):
        np.testing.assert_allclose(swapped, usual, atol=1e-9)


def test_a_lid_needs_a_mean_likelihood_of_four_tenths():
    keypoints = keypoints_of(Eye())
    keypoints[2:17, 2], keypoints[17:32, 2] = 0.39, 0.41
    _, (upper, lower), _, aperture = fit(keypoints)
    assert np.isnan(upper).all() and np.isfinite(lower).all() and np.isnan(aperture)


def test_a_shut_eye_has_no_aperture():
    assert fit(keypoints_of(Eye(closure=1)))[3] == 0


@pytest.mark.parametrize("value", [7.0, np.nan, np.inf])
def test_degenerate_points_give_no_lids(value):
    corners, coefficients, _, aperture = fit(np.tile([value, value, 1.0], (48, 1)))
    assert np.isnan(corners).all() and np.isnan(coefficients).all() and np.isnan(aperture)


@given(eyes, st.floats(0, 3))
def test_visible_share_matches_counting_points(eye, slant):
    eye = replace(eye, foreshortening=0.6, slant=slant, margins=(0, 0))
    centre, shape = eye.pupil(SIZE)
    axes, radii, _ = np.linalg.svd(shape)
    ellipse = np.array([[*centre, *2 * radii, np.degrees(np.arctan2(axes[1, 0], axes[0, 0]))]])
    corners, coefficients, *_ = fit(keypoints_of(eye))
    assert visible_shares(ellipse, corners[None], coefficients[None])[0] == pytest.approx(
        eye.pupil_between_lids(), abs=0.025
    )
