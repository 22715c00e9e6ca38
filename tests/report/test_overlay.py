import shutil

import av
import cv2
import numpy as np
import pytest

import eyestream
from clips import SIZE, centres, command, quietly, spoil
from eyestream import EyestreamError
from eyestream.video.encoding import write_video


def read(path):
    with av.open(path) as container:
        assert container.streams.video[0].codec_context.name == "h264"
        return np.array([frame.to_ndarray(format="rgb24") for frame in container.decode(video=0)], int)


def ring_centre(frame):
    green = (frame[..., 1] - np.maximum(frame[..., 0], frame[..., 2]) - 10).clip(0)
    return [np.average(axis, weights=green) for axis in np.mgrid[: len(frame), : frame.shape[1]][::-1]]


def test_the_pupil_is_drawn_where_it_was_found(store, tracked, tmp_path):
    assert "Wrote 48 frames" in command("overlay", store, "--start", 0.5, "--end", 0.9, cwd=tmp_path).stdout
    errors = np.array([ring_centre(frame) for frame in read(tmp_path / "overlay.mp4")]) - centres(tracked)[60:108]
    # Colour is stored at half resolution, which shifts it: a ring at a known place says by how much.
    write_video(
        tmp_path / "dot.mp4",
        [cv2.circle(np.zeros((SIZE, SIZE, 3), np.uint8), (90, 90), 12, (0, 230, 120))],
        1,
        options={"crf": "1"},
    )
    errors -= np.subtract(ring_centre(read(tmp_path / "dot.mp4")[0]), 90)
    assert abs(np.median(errors, 0)).max() < 0.4 and abs(errors).max() < 1.5


def test_two_cameras_are_shown_side_by_side(binocular, tmp_path):
    eyestream.write_overlay(binocular, tmp_path / "both.mp4")
    frames, result = read(tmp_path / "both.mp4"), eyestream.open(binocular)
    assert frames.shape == (230, SIZE, 2 * SIZE, 3)
    np.testing.assert_allclose(ring_centre(frames[200, :, SIZE:]), centres(result["right"])[200], atol=1.5)


def test_damaged_frames_keep_their_place(clip, tmp_path):
    result = quietly(spoil(clip, tmp_path / "bad.mp4", 70), tmp_path / "out.zarr")
    eyestream.write_overlay(result, tmp_path / "overlay.mp4")
    np.testing.assert_array_equal(read(tmp_path / "overlay.mp4").mean((1, 2, 3)) < 3, result["eye"]["status"] == 2)


def test_it_never_draws_on_another_video_or_over_its_own(clip, tmp_path):
    result = eyestream.track(shutil.copy(clip, tmp_path), tmp_path / "out.zarr")
    with pytest.raises(EyestreamError, match="the recording itself"):
        eyestream.write_overlay(result, tmp_path / clip.name, overwrite=True)
    spoil(clip, tmp_path / clip.name, 5)
    with pytest.raises(EyestreamError, match="moved or changed"):
        eyestream.write_overlay(result, tmp_path / "overlay.mp4")
    assert eyestream.write_overlay(result, tmp_path / "overlay.mp4", video=clip) == 240
