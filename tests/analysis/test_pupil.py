import numpy as np
import pytest

from clips import trace
from eyestream import clean_pupil
from eyestream_trainer.rendering.videos import Blink


def with_pupil(eye):
    true = 30 + 3 * np.sin(2 * np.pi * 0.5 * eye.time)
    noisy = true + np.random.default_rng(0).normal(0, 0.1, eye.sizes["frame"])
    return eye.assign(pupil_major=noisy, pupil_visible=true * 0 + 1), true.values


@pytest.mark.parametrize("rate", [20, 60, 200, 1000])
def test_noise_and_spikes_go_without_delaying_the_signal(rate):
    eye, true = with_pupil(trace([], rate))
    eye["pupil_major"][5 * rate] += 15
    clean = clean_pupil(eye)["eye"]
    np.testing.assert_allclose(clean["diameter"][rate:-rate], true[rate:-rate], atol=0.25)
    np.testing.assert_array_equal(clean["diameter_raw"], eye.pupil_major)
    assert clean["filled"][5 * rate] and clean["filled"].sum() < 0.3 * rate


def test_short_gaps_are_filled_and_marked_while_blinks_and_cover_stay_empty():
    eye, _ = with_pupil(trace([Blink(2)]))
    eye["pupil_major"][1000:1020] = np.nan
    eye["pupil_visible"][1600:1800] = 0.5
    eye["pupil_major"][2000:2100] = eye["pupil_major"][2124:2200] = np.nan  # padding leaves an island of 20 ms
    clean = clean_pupil(eye)["eye"]
    filled, empty = clean["filled"].values, clean["diameter"].isnull().values
    assert 38 <= filled[988:1032].sum() == filled.sum()
    assert empty[395:460].all() and empty[1592:1808].all() and empty[2000:2200].all() and empty.sum() < 540


def test_a_scale_gives_millimetres():
    eye, true = with_pupil(trace([]))
    diameter = clean_pupil(eye.assign_attrs(mm_per_pixel=0.1))["eye"]["diameter"]
    assert diameter.attrs["units"] == "mm" and diameter.mean() == pytest.approx(true.mean() / 10, rel=1e-3)
