from dataclasses import replace

import cv2
import numpy as np
import pytest

import eyestream
from clips import RATE, SIZE, centres, quietly
from eyestream.video.encoding import write_video
from eyestream.video.index import index_video
from eyestream_trainer.rendering.videos import film


def track(frames, folder, name="eye", **options):
    write_video(folder / f"{name}.mkv", map(np.ascontiguousarray, frames), RATE, "ffv1", "gray")
    return eyestream.track(folder / f"{name}.mkv", folder / f"{name}.zarr", **options)


def assert_turning_changes_nothing(frames, folder):
    first = track(frames, folder)["eye"]
    for turns in (1, 2, 3):
        turned = np.rot90(frames, turns, (1, 2))
        eye = track(turned, folder, str(turns))["eye"]
        (x, y), (height, width) = centres(eye).T, turned.shape[1:]
        for _ in range(turns):
            x, y, height, width = height - 1 - y, x, width, height
        assert np.nanmedian(np.linalg.norm(np.column_stack([x, y]) - centres(first), axis=1)) < 0.5
        yield (eye.attrs["rotation"] - first.attrs["rotation"]) % 360


def test_a_turned_clip_gives_the_same_pupil(frames, tmp_path):
    assert list(assert_turning_changes_nothing(frames[::6, 20:170], tmp_path)) == [90, 180, 270]


@pytest.mark.parametrize("name", ["three-blinks.mp4", "core-400-a.avi", "mouse-no-blink.m4v", "mouse-bright-pupil.mp4"])
def test_a_turned_real_clip_gives_the_same_pupil(name, data, tmp_path):
    video, _ = index_video(data / "eval" / "clips" / name)
    frames = np.array([picture.pixels[..., 0] for picture in video.span(0, 200).decode(False)])[::5]
    rotations = list(assert_turning_changes_nothing(frames, tmp_path))
    assert name.startswith("mouse") or rotations == [90, 180, 270]


@pytest.mark.parametrize(("path", "rotation"), [("eval/clips/core-400-b.avi", 180), ("train/invisible/eye.mp4", 270)])
def test_finds_which_way_up_real_cameras_are(path, rotation, data, tmp_path):
    assert eyestream.track(data / path, tmp_path / "out.zarr", end=0.5)["eye"].attrs["rotation"] == rotation


def test_zooms_in_on_a_small_eye_and_keeps_it_through_slip(eyes, tmp_path):
    small = [replace(eye, half_width=0.05, centre=(0.7 - 0.003 * i, 0.3)) for i, eye in enumerate(eyes[:100:4])]
    eye = track(film(small, 640, seed=4), tmp_path)["eye"]
    assert max(eye.attrs["crop"][2:]) < 320
    np.testing.assert_allclose(centres(eye), [true.pupil(640)[0] for true in small], atol=1)


@pytest.mark.parametrize(("above", "beside", "level"), [(32, 0, 0), (0, 48, 255), (48, 48, 0)])
def test_bars_round_the_picture_change_nothing(frames, tracked, tmp_path, above, beside, level):
    eye = track(np.pad(frames[:20], [(0, 0), (above, above), (beside, beside)], constant_values=level), tmp_path)["eye"]
    assert eye.attrs["crop"] == [beside, above, SIZE, SIZE]
    np.testing.assert_allclose(eye.aperture, tracked.aperture[:20], rtol=0.01)


def test_crop_and_rotate_override_the_choice(frames, tracked, tmp_path):
    eye = track(frames[:20], tmp_path, crop=(10, 20, 170, 150), rotate=180)["eye"]
    assert (eye.attrs["crop"], eye.attrs["rotation"]) == ([10, 20, 170, 150], 180)
    np.testing.assert_allclose(centres(eye), centres(tracked)[:20], atol=0.7)


def test_two_eyes_side_by_side_are_both_tracked(frames, tracked, tmp_path):
    with pytest.warns(UserWarning, match="two eyes"):
        result = track(np.concatenate([frames[:30], frames[60:90]], 2), tmp_path)
    np.testing.assert_allclose(centres(result["eye"]), centres(tracked)[:30], atol=0.7)
    np.testing.assert_allclose(centres(result["eye_2"]) - [SIZE, 0], centres(tracked)[60:90], atol=0.7)


def test_each_still_of_mixed_sizes_is_zoomed_in_on(eyes, tmp_path):
    (tmp_path / "stills").mkdir()
    small = [replace(eyes[20 * i], half_width=0.06, centre=(0.25 + 0.1 * i, 0.7 - 0.08 * i)) for i in range(6)]
    for i, still in enumerate(film(small, 640, seed=4)):
        cv2.imwrite(tmp_path / "stills" / f"{i}.png", still[: 640 - i])
    eye = quietly(tmp_path / "stills", tmp_path / "out.zarr")["eye"]
    true = np.array([one.lid_points(640, 100) for one in small])
    assert eye.attrs["zoom_each"] and np.median(abs(eyestream.lid_curves(eye).values - true)[..., 1]) < 2.5
