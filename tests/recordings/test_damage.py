"""What users of other tools report. Whatever happens to a recording, rows keep their frames and their times."""

import shutil

import cv2
import numpy as np
import pytest

import eyestream
from clips import RATE, assert_same_measurements, command, quietly, remux, rewritten, spoil
from eyestream.results.layout import Status
from eyestream.video.encoding import write_video

COUNT = 100


@pytest.fixture(scope="module")
def jpegs(frames, tmp_path_factory):
    path = tmp_path_factory.mktemp("jpegs") / "eye.mp4"
    write_video(path, frames[:COUNT], RATE, "mjpeg", "yuvj422p", {"qmax": "3"})
    return path


@pytest.fixture(scope="module")
def sound(jpegs):
    return eyestream.track(jpegs, jpegs.with_suffix(".zarr"))["eye"].to_dataset()


def assert_only_lost(eye, sound, rows):
    assert np.flatnonzero(eye["status"] == Status.UNDECODABLE).tolist() == rows
    assert eye["pupil_x"][rows].isnull().all() and eye["keypoints"][rows].isnull().all()
    assert_same_measurements(eye.to_dataset().drop_isel(frame=rows), sound.drop_isel(frame=rows))


def test_one_bad_jpeg_keeps_its_row_as_nan_with_a_reason(jpegs, sound, tmp_path):
    with pytest.warns(UserWarning, match="1 frames could not be decoded"):
        eye = eyestream.track(spoil(jpegs, tmp_path / "bad.mp4", 40), tmp_path / "out.zarr")["eye"]
    assert_only_lost(eye, sound, [40])
    np.testing.assert_array_equal(eye["time"], sound["time"])


@pytest.mark.parametrize("name", ["counted.avi", "stamped.mkv"])
def test_frames_that_vanish_keep_their_rows(name, frames, sound, tmp_path):
    write_video(tmp_path / name, frames[:COUNT], RATE, "mjpeg", "yuvj422p", {"qmax": "3"})
    video = remux(tmp_path / name, tmp_path / f"short-{name}", lambda packets: packets[:30] + packets[32:])
    np.save(tmp_path / "times.npy", np.arange(COUNT) / RATE)
    eye = quietly(video, tmp_path / "out.zarr", timestamps=tmp_path / "times.npy" if "stamped" in name else None)["eye"]
    assert_only_lost(eye, sound, [30, 31])
    np.testing.assert_allclose(eye["time"], sound["time"], atol=1e-9)
    assert eye["source_frame"][29:33].values.tolist() == [29, -1, -1, 30]


def test_a_header_that_miscounts_is_not_trusted(frames, tmp_path):
    write_video(tmp_path / "eye.avi", frames[:COUNT], RATE, "mjpeg", "yuvj422p")
    content = bytearray((tmp_path / "eye.avi").read_bytes())
    content[content.index(b"strh") + 40] = content[content.index(b"avih") + 24] = 60
    (tmp_path / "eye.avi").write_bytes(content)
    assert eyestream.track(tmp_path / "eye.avi", tmp_path / "out.zarr")["eye"].sizes["frame"] == COUNT


@pytest.mark.parametrize("ending", ["mp4", "avi", "mkv"])
def test_a_truncated_file_gives_what_it_has_and_fails_loudly(ending, jpegs, sound, tmp_path):
    video = remux(jpegs, tmp_path / f"cut.{ending}", list, **({"movflags": "faststart"} if ending == "mp4" else {}))
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    run = command("track", video, "-o", tmp_path / "out.zarr")
    result = eyestream.open(tmp_path / "out.zarr")
    assert run.returncode == 3 and "is truncated" in run.stdout
    assert result["eye"].sizes["frame"] + result.attrs["frames_missing"] == pytest.approx(COUNT, abs=1)
    assert_same_measurements(result["eye"].isel(frame=slice(40)), sound.isel(frame=slice(40)))


@pytest.mark.parametrize("count", [97, 104])
def test_a_different_number_of_timestamps_is_told_and_shifts_nothing(count, jpegs, sound, tmp_path):
    np.save(tmp_path / "times.npy", 7 + np.arange(count) / 100)
    with pytest.warns(UserWarning, match=f"100 frames but {count} timestamps"):
        result = eyestream.track(jpegs, tmp_path / "out.zarr", timestamps=tmp_path / "times.npy")
    assert f"{count} timestamps" in result.attrs["notes"][0]
    assert_same_measurements(result["eye"], sound)
    np.testing.assert_allclose(
        result["eye"]["time"], np.where(np.arange(COUNT) < count, np.arange(COUNT) / 100, np.nan)
    )


def test_a_clock_that_jumps_back_is_never_sorted(jpegs, sound, tmp_path):
    stamps = np.arange(COUNT) / RATE - 5 * (np.arange(COUNT) >= 50)
    np.save(tmp_path / "times.npy", stamps)
    with pytest.warns(UserWarning, match="runs backwards"):
        eye = eyestream.track(jpegs, tmp_path / "out.zarr", timestamps=tmp_path / "times.npy")["eye"]
    np.testing.assert_array_equal(eye["time"], stamps)
    assert_same_measurements(eye, sound)


def test_a_rate_that_drops_is_followed_unless_fps_overrides_it(jpegs, tmp_path):
    video = remux(
        jpegs,
        tmp_path / "slows.mp4",
        lambda ps: [rewritten(p, shift=max(i - 50, 0) * p.duration) for i, p in enumerate(ps)],
    )
    np.testing.assert_allclose(
        np.diff(eyestream.track(video, tmp_path / "a.zarr")["eye"]["time"]) * RATE, [1] * 50 + [2] * 49
    )
    np.testing.assert_allclose(
        eyestream.track(video, tmp_path / "b.zarr", fps=10)["eye"]["time"], np.arange(COUNT) / 10
    )


def test_an_unfinished_file_is_named_and_the_other_eye_is_kept(jpegs, tmp_path):
    content = jpegs.read_bytes()
    (tmp_path / "eye0.mp4.writing").write_bytes(content[: content.rindex(b"moov") - 4])
    with pytest.raises(eyestream.EyestreamError, match=r"eye0\.mp4\.writing: an unfinished recording"):
        eyestream.track(tmp_path, tmp_path / "out.zarr")
    shutil.copy(jpegs, tmp_path / "eye1.mp4")
    [outcome] = eyestream.track_many(tmp_path, tmp_path / "out.zarr").outcomes
    assert (outcome.state, list(outcome.frames)) == ("damaged", ["left"]) and "unfinished" in outcome.notes[0]


def test_an_unreadable_part_keeps_a_row_for_each_timestamp(jpegs, tmp_path):
    (tmp_path / "eye1.mp4").touch()
    shutil.copy(jpegs, tmp_path / "eye1_001.mp4")
    np.save(tmp_path / "eye1_timestamps.npy", np.arange(5) / RATE)
    np.save(tmp_path / "eye1_001_timestamps.npy", 9 + np.arange(COUNT) / RATE)
    eye = quietly(tmp_path, tmp_path / "out.zarr")["left"]
    assert eye["status"].values.tolist() == [Status.UNDECODABLE] * 5 + [Status.TRACKED] * COUNT and eye["time"][5] == 9


def test_a_missing_image_keeps_its_row(frames, tmp_path):
    for number in set(range(1, 21)) - {8}:
        cv2.imwrite(tmp_path / f"cam2_{number:04}.tif", frames[number])
    eye = quietly(tmp_path, tmp_path / "out.zarr", fps=10)["eye"]
    assert np.flatnonzero(eye["status"] == Status.UNDECODABLE).tolist() == [7] and eye["time"][-1] == 1.9


def test_a_pause_in_both_clocks_is_not_taken_for_the_cause_of_a_surplus_timestamp(jpegs, sound, tmp_path):
    video = remux(
        jpegs, tmp_path / "pause.mp4", lambda ps: [rewritten(p, shift=(i >= 50) * p.duration) for i, p in enumerate(ps)]
    )
    np.save(tmp_path / "times.npy", np.delete(np.arange(COUNT + 2), 50) / RATE)
    assert_same_measurements(quietly(video, tmp_path / "out.zarr", timestamps=tmp_path / "times.npy")["eye"], sound)
