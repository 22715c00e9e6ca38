import numpy as np
import pandas as pd
import pytest
import xarray as xr

import eyestream
from clips import command, trace
from eyestream import EyestreamError, find_blinks, summarize_blinks
from eyestream_trainer.rendering.videos import Blink

THREE = [Blink(2), Blink(5, depth=0.5), Blink(8, shut_s=3)]


@pytest.mark.parametrize("rate", [20, 30, 60, 120, 200, 1000])
def test_kinds_and_onsets_hold_at_any_rate(rate):
    blinks = find_blinks(trace(THREE, rate))
    assert blinks.kind.tolist() == ["full", "partial", "closure"]
    np.testing.assert_allclose(blinks.onset_s, [2, 5, 8], atol=max(0.01, 1.01 / rate))
    np.testing.assert_allclose(blinks.offset_s, [2.29, 5.29, 11.26], atol=max(0.035, 1.01 / rate))
    np.testing.assert_allclose(blinks.onset_frame / rate, blinks.onset_s)


@pytest.mark.parametrize(("rate", "jitter"), [(120, 0), (200, 0), (200, 0.0015), (1000, 0)])
def test_kinematics_match_the_known_motion(rate, jitter):
    eye = trace(THREE, rate)
    eye["time"] = eye.time + np.random.default_rng(1).uniform(-jitter, jitter, eye.sizes["frame"])
    blinks, amplitude = find_blinks(eye), np.array([50, 25, 50])
    for phase, seconds in (("closing", 0.08), ("opening", 0.18)):
        np.testing.assert_allclose(blinks[f"{phase}_amplitude"], amplitude, rtol=0.06)
        np.testing.assert_allclose(blinks[f"{phase}_peak_velocity"], amplitude * np.pi / 2 / seconds, rtol=0.1)
        np.testing.assert_allclose(blinks[f"{phase}_amplitude_velocity_ratio"], 2 * seconds / np.pi, rtol=0.12)


def test_the_baseline_follows_slip_and_downward_gaze():
    eye = trace([Blink(t) for t in (5, 22, 40, 55)], seconds=60)
    eye["aperture"] *= np.interp(eye.time, [0, 20, 20.1, 25, 25.1, 60], [1, 0.9, 0.45, 0.45, 0.85, 0.6])
    blinks = find_blinks(eye)
    assert blinks.kind.tolist() == ["full"] * 4 and blinks.onset_s.round().tolist() == [5, 22, 40, 55]


def test_minutes_of_sleep_are_one_closure_and_count_for_perclos():
    eye = trace([Blink(10), Blink(30, shut_s=240), Blink(290)], 60, seconds=300)
    assert find_blinks(eye).kind.tolist() == ["full", "closure", "full"]
    summary = summarize_blinks(eye).iloc[0]
    assert (summary.perclos, summary.perclos_worst_minute) == pytest.approx((0.8, 1), abs=0.005)


def test_blinks_in_quick_succession_stay_apart():
    assert find_blinks(trace([Blink(2 + 0.26 * i) for i in range(8)])).kind.tolist() == ["full"] * 8


def test_tracking_loss_and_glitches_are_not_blinks():
    eye = trace([Blink(2), Blink(10), Blink(12), Blink(15)], seconds=20)
    eye["aperture"][800:850] = eye["aperture"][1000:1750] = np.nan
    eye["aperture"][600] = 0
    eye["aperture"][2012:2030] = np.nan  # lost while shut, within one blink
    assert find_blinks(eye).onset_s.round().tolist() == [2, 10, 12, 15]
    summary = summarize_blinks(eye).iloc[0]
    assert (summary.usable_share, summary.blinks_per_minute, summary.mean_interval_s) == pytest.approx(
        (0.8, 15, 2.5), rel=0.01
    )


@pytest.mark.parametrize("step", [19, -19, 0])
def test_no_event_crosses_a_gap_between_parts(step):
    eye = trace([Blink(4.9, shut_s=0.2)])
    eye["time"] = eye.time + step * (eye.frame >= 1000)
    eye["part"] = (eye.frame >= 1000) * (step == 0)
    blinks = find_blinks(eye)
    assert len(blinks) == 1 and blinks.offset_frame[0] < 1000 and np.isnan(blinks.opening_amplitude[0])


def test_events_of_two_eyes_are_paired():
    blinks = find_blinks(
        xr.DataTree.from_dict({"left": trace([Blink(2), Blink(5)]), "right": trace([Blink(2.02), Blink(8)], 120)})
    )
    assert blinks.eye.tolist() == ["left", "right", "left", "right"] and blinks.partner.tolist() == [1, 0, pd.NA, pd.NA]


def test_without_lids_pupil_loss_of_a_blinks_length_is_its_own_kind():
    eye = trace([])
    eye = eye.assign(
        aperture=eye.aperture * np.nan,
        lid_confidence=eye.aperture * np.nan,
        pupil_x=eye.aperture * 1,
        status=eye.frame * 0,
    )
    for rows in (slice(200, 203), slice(400, 440), slice(800, 1200), slice(1500, 1540)):
        eye["pupil_x"][rows] = np.nan
    eye["status"][1500:1540] = 2
    blinks = find_blinks(eye)
    assert blinks[["kind", "onset_frame", "offset_frame"]].values.tolist() == [["pupil_loss", 400, 439]]
    assert blinks.closing_peak_velocity.isna().all() and np.isnan(summarize_blinks(eye).perclos.item())
    assert find_blinks(eye.assign(lid_confidence=eye.frame * 0.0)).empty


@pytest.mark.parametrize("value", [np.nan, 0, 7])
@pytest.mark.parametrize("rows", [1, 4, 500])
def test_featureless_traces_give_no_events(value, rows):
    eye = trace([]).isel(frame=slice(rows))
    eye["aperture"][:] = value
    assert find_blinks(eye).empty and summarize_blinks(eye).blinks.item() == 0


def test_a_result_without_times_says_how_to_get_them():
    eye = trace(THREE)
    with pytest.raises(EyestreamError, match="--fps"):
        find_blinks(eye.assign_coords(time=eye.time * np.nan))


@pytest.mark.parametrize(("separator", "decimal"), [("\t", ","), (";", ","), (",", "."), (",", ",")])
def test_a_table_from_another_tracker(separator, decimal, tmp_path):
    eye = trace(THREE, 120)
    table = pd.DataFrame({"Stamp": 5e6 + eye.time.values * 1e6, "=Lid gap": eye.aperture.clip(0), "Note": "ok"})
    table.loc[[0, 50, 51], "=Lid gap"] = np.nan
    (tmp_path / "in.txt").write_text(
        "Export of 2 January\n\n" + table.to_csv(sep=separator, decimal=decimal, index=False)
    )
    run = command(
        "blinks",
        "in.txt",
        "-o",
        "out.csv",
        "--time",
        "stamp",
        "--time-unit",
        "us",
        "--openness",
        "=LID GAP",
        cwd=tmp_path,
    )
    found = pd.read_csv(tmp_path / "out.csv")
    assert "blinks_per_minute" in run.stdout and set(found.eye) == {"'=Lid gap"}
    assert found.onset_frame.tolist() == find_blinks(eye).onset_frame.tolist()


def test_the_command_replaces_nothing_unasked(store, tmp_path):
    (tmp_path / "blinks.csv").write_text("time,openness\n0,1\n0.1,1\n")
    assert "--overwrite" in command("blinks", store, "-o", tmp_path / "blinks.csv").stderr
    assert (
        "that is the input"
        in command("blinks", tmp_path / "blinks.csv", "-o", tmp_path / "blinks.csv", "--overwrite").stderr
    )
    assert command("blinks", store, "-o", tmp_path / "blinks.csv", "--overwrite").returncode == 0
    [blink] = pd.read_csv(tmp_path / "blinks.csv").itertuples()
    assert (blink.kind, blink.onset_s) == ("full", pytest.approx(1, abs=0.012))


@pytest.mark.parametrize(("name", "kinds"), [("three-blinks.mp4", ["full"] * 3), ("mouse-no-blink.m4v", [])])
def test_real_clips(name, kinds, data, tmp_path):
    assert find_blinks(eyestream.track(data / "eval" / "clips" / name, tmp_path / "out.zarr")).kind.tolist() == kinds


def test_the_two_eyes_of_real_tobii_traces_agree(data):
    blinks = pd.concat(
        find_blinks(eyestream.read_openness(path)) for path in (data / "eval" / "openness").glob("*.tsv")
    )
    assert len(blinks) > 200 and blinks.partner.notna().mean() >= 0.9
