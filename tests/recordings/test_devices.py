import json
import shutil

import numpy as np
import pytest

import eyestream
from clips import RATE, SIZE, centres, quietly
from eyestream.recordings.discovery import find_recordings
from eyestream.results.layout import Status
from eyestream.video.encoding import write_video

JPEG = ("mjpeg", "yuvj422p", {"qmax": "3"})
NOW_NS = 1_728_546_105_870_000_001


def test_pupil_core_gives_both_eyes_in_parts_on_one_clock(frames, tracked, tmp_path):
    stamps = {
        "eye0": 500.2 + np.arange(30) / RATE,
        "eye0_001": 520 + np.arange(20) / RATE,
        "eye1": 500.1 + np.arange(41) / RATE,
    }
    upside_down = frames[:, ::-1, ::-1].copy()
    for name, pictures in (
        ("eye0", upside_down[:30]),
        ("eye0_001", upside_down[30:50]),
        ("eye1", frames[:41]),
        ("world", frames[:3]),
    ):
        write_video(tmp_path / f"{name}.mp4", pictures, RATE, *JPEG)
        np.save(tmp_path / f"{name}_timestamps.npy", stamps.get(name, np.arange(3.0)))
    np.save(tmp_path / "eye0_lookup.npy", np.arange(999))
    (tmp_path / "info.player.json").write_text(json.dumps({"start_time_synced_s": 500.0, "start_time_system_s": 1.6e9}))

    result = eyestream.track(tmp_path, tmp_path / "out.zarr")
    left, right = result["left"], result["right"]
    assert set(result) == {"left", "right"} and result.attrs["start_unix_s"] == 1.6e9
    np.testing.assert_array_equal(right["timestamp"], np.concatenate([stamps["eye0"], stamps["eye0_001"]]))
    np.testing.assert_allclose([left["time"][0], right["time"][0], right["time"][30]], [0.1, 0.2, 20])
    assert right["part"].values.tolist() == [0] * 30 + [1] * 20 and right["source_frame"][30:].values.tolist() == list(
        range(20)
    )
    assert (left.attrs["rotation"], right.attrs["rotation"]) == (0, 180)
    np.testing.assert_allclose(SIZE - 1 - centres(right), centres(tracked)[:50], atol=0.5)

    alone = eyestream.track(tmp_path / "eye0_001.mp4", tmp_path / "alone.zarr")
    np.testing.assert_array_equal(alone["right"]["timestamp"], stamps["eye0_001"])


def test_the_visual_experience_databases_names_are_read(clip, tmp_path):
    shutil.copy(clip, tmp_path / "eye1_blur.mp4")
    np.save(tmp_path / "eye1_timestamps_0start.npy", 0.5 + np.arange(240) / 117)
    np.testing.assert_allclose(
        eyestream.track(tmp_path, tmp_path / "out.zarr")["left"]["time"], 0.5 + np.arange(240) / 117
    )


def test_neon_gives_both_eyes_with_parts_in_numeric_order(frames, tracked, tmp_path):
    stamps = NOW_NS + np.arange(30) * 5_000_001
    for part, first in ((1, 0), (2, 10), (10, 20)):
        both = np.concatenate([frames[first : first + 10], frames[first + 60 : first + 70]], 2)
        write_video(tmp_path / f"Neon Sensor Module v1 ps{part}.mp4", both, 200)
        stamps[first : first + 10].tofile(tmp_path / f"Neon Sensor Module v1 ps{part}.time")
    result = eyestream.track(tmp_path, tmp_path / "out.zarr")
    assert result["left"]["timestamp"].dtype == np.int64
    np.testing.assert_array_equal(result["right"]["timestamp"], stamps)
    np.testing.assert_allclose(result["left"]["time"], np.arange(30) * 0.005000001, atol=1e-12)
    np.testing.assert_allclose(centres(result["right"]) - [SIZE, 0], centres(tracked)[60:90], atol=0.7)


@pytest.mark.parametrize("renamed_by_player", [False, True])
def test_pupil_invisible_is_turned_upright(renamed_by_player, frames, tmp_path):
    stamps = NOW_NS + np.arange(20, dtype=np.uint64) * 5_000_000
    video = tmp_path / ("eye0.mp4" if renamed_by_player else "PI right v1 ps1.mp4")
    write_video(video, np.rot90(frames[:20], 1, (1, 2)).copy(), 200)
    if renamed_by_player:
        np.save(tmp_path / "eye0_timestamps.npy", np.arange(20) / 200)
        (tmp_path / "info.player.json").write_text('{"recording_software_name": "Pupil Invisible"}')
    else:
        stamps.tofile(video.with_suffix(".time"))
    result = eyestream.track(tmp_path, tmp_path / "out.zarr")
    assert (result.attrs["recording_device"], result["right"].attrs["rotation"]) == ("Pupil Invisible", 90)
    np.testing.assert_allclose(result["right"]["time"], np.arange(20) / 200)


def test_a_real_neon_recording(data, tmp_path):
    folder = data / "train" / "neon"
    result = eyestream.track(folder, tmp_path / "out.zarr")
    stamps = np.concatenate([np.fromfile(path, "<i8") for path in sorted(folder.glob("Neon*.time"))])
    for eye, columns in ((result["left"], (0, 192)), (result["right"], (192, 384))):
        np.testing.assert_array_equal(eye["timestamp"], stamps)
        assert ((eye["pupil_x"] > columns[0]) & (eye["pupil_x"] < columns[1])).mean() > 0.75 and eye.attrs[
            "rotation"
        ] == 0


def test_a_real_core_recording_with_an_empty_part(data, tmp_path):
    result = quietly(data / "formats" / "pupil-core-broken", tmp_path / "out.zarr")
    assert result["right"]["part"].values.tolist() == [0] * 44 + [2] * 95
    assert (result["right"]["status"] == Status.NO_EYE).all()
    assert any("eye0_001.mp4: the file is empty" in note for note in result.attrs["notes"])


def test_scene_videos_overlays_and_results_are_not_taken_for_eyes(clip, store, frames, tmp_path):
    for name in ("world.mp4", "Neon Scene Camera v1 ps1.mp4", "PI world v1 ps1.mp4", "._mouse.mp4", "mouse.MP4"):
        shutil.copy(clip, tmp_path / name)
    write_video(tmp_path / "renamed.mp4", frames[:2], RATE, comment="eyestream overlay")
    shutil.copytree(store, tmp_path / "old.zarr")
    (tmp_path / "loop").symlink_to(tmp_path)
    assert [recording.path.name for recording in find_recordings(tmp_path)] == ["mouse.MP4"]
