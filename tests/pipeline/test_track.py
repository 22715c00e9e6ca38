import threading

import cv2
import numpy as np
import pytest
import xarray as xr

import eyestream
from clips import RATE, SIZE, assert_same_measurements, centres, quietly, write_probe_model
from eyestream import EyestreamError
from eyestream.inference.roles import Roles
from eyestream.pipeline import chunks, measuring
from eyestream.results.layout import CLOCK, MEASURED, Status
from eyestream.video.encoding import write_video

LOSSLESS = ("ffv1", "gray")


def test_finds_the_rendered_pupil_and_lids(tracked, eyes):
    is_open, shut = (np.array([test(eye.closure) for eye in eyes]) for test in (lambda c: c < 0.1, lambda c: c == 1))
    assert (tracked.status == Status.TRACKED).all()
    errors = np.linalg.norm(centres(tracked) - [eye.pupil(SIZE)[0] for eye in eyes], axis=1)
    assert errors[is_open].max() < 0.6
    diameters = [2 * np.linalg.norm(eye.pupil(SIZE)[1], 2) for eye in eyes]
    assert abs(tracked.pupil_major / diameters - 1)[is_open].median() < 0.02
    curves = eyestream.lid_curves(tracked)
    assert curves.dims == ("frame", "lid", "point", "space")
    assert np.median(abs(curves.values - [eye.lid_points(SIZE, 100) for eye in eyes])[..., 1]) < 2
    assert shut.any() and tracked.pupil_x[shut].isnull().all()
    assert (tracked.aperture[shut] < 0.1 * tracked.aperture.median()).all()


def test_plain_xarray_opens_the_store(store, tracked, recwarn):
    eye = xr.open_datatree(store, engine="zarr")["eye"]
    assert not recwarn.list
    assert set(CLOCK) | set(MEASURED) <= set(eye.variables)
    assert eye["status"].dtype == np.uint8 and eye["time"].dtype == np.float64
    np.testing.assert_allclose(eye["time"], np.arange(2 * RATE) / RATE, atol=1e-9)
    assert tracked.sel(time=0.501, method="nearest").frame == RATE // 2
    assert eyestream.lid_curves(tracked.isel(frame=3)).sizes == {"lid": 2, "point": 100, "space": 2}


def test_results_do_not_depend_on_threads_chunks_or_batches(clip, tracked, tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "_SHORTEST", 1)
    monkeypatch.setattr(measuring, "_BATCH_BYTES", 4 * SIZE**2)
    for threads in (1, 5):
        assert_same_measurements(eyestream.track(clip, tmp_path / f"{threads}.zarr", threads=threads)["eye"], tracked)


def test_a_batch_of_one_frame_gives_the_same_row(clip, tracked, tmp_path):
    eye = eyestream.track(clip, tmp_path / "out.zarr", start=0.5, end=0.505)["eye"]
    assert_same_measurements(eye, tracked.isel(frame=[60]))


def test_start_and_end_give_the_same_rows_as_the_full_run(clip, tracked, tmp_path):
    eye = eyestream.track(clip, tmp_path / "out.zarr", start=0.45, end=1.5, mm_per_pixel=0.2)["eye"]
    assert eye["frame"].values.tolist() == list(range(54, 180)) and eye.attrs["mm_per_pixel"] == 0.2
    assert_same_measurements(eye, tracked.isel(frame=slice(54, 180)))


def test_tracker_gives_what_track_gives(frames, tmp_path):
    write_video(tmp_path / "eye.mkv", frames[:40], RATE, *LOSSLESS)
    stored, tracker = (
        eyestream.track(tmp_path / "eye.mkv", tmp_path / "out.zarr")["eye"].to_dataset(),
        eyestream.Tracker(),
    )
    assert_same_measurements(tracker.process(frames[:40]), stored)
    for frame in (frames[7], np.dstack([frames[7]] * 3), frames[7].astype(np.uint16) << 4):
        np.testing.assert_allclose(centres(tracker.process(frame)), centres(stored)[7:8], atol=0.02)
    with pytest.raises(EyestreamError, match="uint8 or uint16"):
        tracker.process(frames[0] / 255)


def test_pictures_without_an_eye_say_so():
    noise = np.random.default_rng(0).integers(0, 255, (SIZE, SIZE))
    ramp = np.tile(np.arange(SIZE), (SIZE, 1))
    found = eyestream.Tracker().process(np.uint8([0 * noise, 0 * noise + 255, noise // 60, noise, ramp]))
    assert (found.status == Status.NO_EYE).all()
    assert found.pupil_x.isnull().all() and found.aperture.isnull().all()


def test_a_bright_pupil_is_tracked(frames, eyes):
    y, x = np.mgrid[:SIZE, :SIZE]
    centre, shape = eyes[0].pupil(SIZE)
    inside = np.linalg.norm((np.dstack([x, y]) - centre) @ np.linalg.inv(shape).T, axis=2) < 1.08
    found = eyestream.Tracker().process(cv2.GaussianBlur(np.where(inside, 200, frames[0]).astype(np.uint8), (0, 0), 1))
    np.testing.assert_allclose(centres(found)[0], centre, atol=0.7)


def test_images_get_times_only_from_a_rate(frames, tmp_path):
    (tmp_path / "stills").mkdir()
    for number, frame in enumerate(frames[:12]):
        cv2.imwrite(
            tmp_path / "stills" / f"{number}.png", frame if number != 5 else cv2.resize(frame, None, fx=2, fy=2)
        )
    with pytest.warns(UserWarning, match="times are unknown"):
        eye = eyestream.track(tmp_path / "stills", tmp_path / "a.zarr")["eye"]
    assert eye["time"].isnull().all()
    np.testing.assert_allclose(centres(eye)[5], 2 * centres(eye)[4] + 0.5, atol=1)
    assert eyestream.track(tmp_path / "stills", tmp_path / "b.zarr", fps=4)["eye"]["time"][-1] == 11 / 4


def test_a_pair_of_models_share_one_decode(tmp_path):
    write_video(tmp_path / "red.mov", np.full((3, 64, 128, 3), [255, 128, 0], np.uint8), RATE, "png", "rgb24")
    ring = 15.5 + 4 * np.array([[np.cos(turn), np.sin(turn)] for turn in range(6)])
    pupil = write_probe_model(tmp_path / "pupil.onnx", Roles(tuple("abcdef"), pupil=tuple("abcdef")), ring, channels=3)
    lid_roles = Roles(tuple("LRUD"), ("L", "R"), ("U",), ("D",))
    lids = write_probe_model(tmp_path / "lids.onnx", lid_roles, [[20, 30], [100, 30], [60, 10], [60, 45]], size=None)
    eye = eyestream.track(tmp_path / "red.mov", tmp_path / "out.zarr", model=[pupil, lids])["eye"].isel(frame=0)
    np.testing.assert_allclose(
        [eye[name] for name in ("pupil_x", "pupil_y", "pupil_major", "pupil_minor", "aperture")],
        [63.5, 31.5, 32, 16, 35],
        atol=1e-3,
    )
    np.testing.assert_allclose([eye["pupil_confidence"], eye["lid_confidence"][0]], [1, 0.299 + 0.587 / 2], atol=0.005)
    alone = eyestream.track(tmp_path / "red.mov", tmp_path / "alone.zarr", model=pupil)["eye"]
    assert (alone["status"] == Status.TRACKED).all() and alone["aperture"].isnull().all()
    with pytest.raises(EyestreamError, match="only the pupil"):
        eyestream.track(tmp_path / "red.mov", tmp_path / "twice.zarr", model=[pupil, pupil])


@pytest.mark.parametrize("stage", ["prepare", "infer", "fit"])
def test_an_error_in_any_thread_stops_them_all(stage, long_clip, tmp_path, monkeypatch):
    sound, calls = getattr(measuring.Measurer, stage), []

    def failing(*arguments):
        calls.append(None)
        if len(calls) == 5:
            raise RuntimeError("broken stage")
        return sound(*arguments)

    monkeypatch.setattr(measuring.Measurer, stage, failing)
    with pytest.raises(RuntimeError, match="broken stage"):
        quietly(long_clip, tmp_path / "out.zarr")
    assert len(calls) < 20
    assert not [thread for thread in threading.enumerate() if thread.name == "eyestream"]


def test_the_three_real_blinks_lose_the_pupil_and_shut_the_lids(data, tmp_path):
    eye = eyestream.track(data / "eval" / "clips" / "three-blinks.mp4", tmp_path / "out.zarr")["eye"]
    assert eye["aperture"].notnull().all() and eye["pupil_x"].notnull().mean() > 0.7
    for frame in (23, 136, 209):
        assert eye["pupil_x"][frame].isnull()
        assert eye["aperture"][frame - 3 : frame + 4].min() < 0.15 * eye["aperture"].median()
