import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import EllipseModel

from eyestream.geometry.ellipse import fit_ellipse, fit_pupils

ellipses = st.tuples(
    st.floats(-500, 4000), st.floats(-500, 4000), st.floats(4, 900), st.floats(0.3, 0.9), st.floats(0, 179)
).map(lambda e: (e[0], e[1], e[2], e[2] * e[3], e[4]))


def outline(ellipse, count=16):
    x, y, major, minor, angle = ellipse
    turn = np.linspace(0, 2 * np.pi, count, endpoint=False)
    points = (major * np.cos(turn) + 1j * minor * np.sin(turn)) / 2 * np.exp(1j * np.radians(angle)) + x + 1j * y
    return np.column_stack([points.real, points.imag])


def fit(points, likelihood=1.0):
    keypoints = np.column_stack([points, np.broadcast_to(likelihood, len(points))])
    return fit_pupils(keypoints[None], np.arange(len(points)))[0][0]


def assert_close(found, wanted, tolerance):
    np.testing.assert_allclose(found[:4], wanted[:4], rtol=0, atol=tolerance * wanted[2])
    assert abs((found[4] - wanted[4] + 90) % 180 - 90) < 1000 * tolerance
    assert 0 <= np.float32(found[4]) < 180


@given(ellipses, st.integers(5, 40))
def test_recovers_an_ellipse_at_any_place_scale_and_angle(ellipse, count):
    assert_close(fit(outline(ellipse, count)), ellipse, 1e-6)


@given(ellipses, st.integers(0, 1000))
def test_agrees_with_scikit_image_on_noisy_points(ellipse, seed):
    points = outline(ellipse) + np.random.default_rng(seed).normal(0, 0.008 * ellipse[3], (16, 2))
    model = EllipseModel.from_estimate(points)
    assert_close(fit(points), (*model.center, *2 * np.array(model.axis_lengths), np.degrees(model.theta)), 1e-6)


def test_a_weight_counts_as_repeating_the_point():
    points = outline((50, 60, 40, 25, 30)) + np.random.default_rng(0).normal(0, 1, (16, 2))
    repeats = np.arange(16) % 3 + 1
    repeated = points.repeat(repeats, 0)
    np.testing.assert_allclose(fit_ellipse(points, repeats * 1.0), fit_ellipse(repeated, np.ones(len(repeated))))


@given(ellipses, st.sets(st.integers(0, 15), min_size=1, max_size=4), st.floats(0.4, 10))
def test_survives_a_few_confident_wrong_points(ellipse, wrong, distance):
    points, wrong = outline(ellipse), list(wrong)
    outward = points[wrong] - ellipse[:2]
    points[wrong] += outward / np.linalg.norm(outward, axis=1, keepdims=True) * distance * ellipse[2]
    assert_close(fit(points), ellipse, 1e-5)


@pytest.mark.parametrize(
    "points", [np.ones((16, 2)), np.arange(32.0).reshape(16, 2), np.full((16, 2), np.nan), np.full((16, 2), np.inf)]
)
def test_degenerate_points_give_no_ellipse(points):
    assert np.isnan(fit(points)).all()


def test_needs_a_mean_likelihood_of_six_tenths():
    points = outline((50, 60, 40, 25, 30))
    assert np.isnan(fit(points, 0.59)).all()
    assert np.isfinite(fit(points, 0.61)).all()


def test_four_points_give_a_circle():
    np.testing.assert_allclose(fit(outline((5, 6, 20, 20, 10), 4)), (5, 6, 20, 20, 0))
