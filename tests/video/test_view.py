import cv2
import numpy as np
import pytest

from eyestream.video.crops import Crops
from eyestream.video.view import ROTATIONS, model_input, to_crop_pixels


@pytest.mark.parametrize("shape", [(400, 400, 1), (481, 639, 3), (96, 96, 1), (1080, 1920, 1)])
def test_shrinking_is_the_area_mean(shape):
    frame = np.atleast_3d(cv2.GaussianBlur(np.random.default_rng(0).integers(0, 255, shape, np.uint8), (0, 0), 1))
    wanted = np.atleast_3d(cv2.resize(frame, (96, 64), interpolation=cv2.INTER_AREA))
    np.testing.assert_allclose(model_input(frame[None], 0, (96, 64))[0], wanted, atol=1)


@pytest.mark.parametrize("rotation", ROTATIONS)
@pytest.mark.parametrize("shape", [(301, 417), (60, 50)])
def test_a_pixel_centre_survives_the_round_trip(rotation, shape):
    y, x = np.mgrid[: shape[0], : shape[1]]
    centre = (0.31 * shape[1], 0.62 * shape[0])
    crops = np.uint8(255 * np.exp(-((x - centre[0]) ** 2 + (y - centre[1]) ** 2) / (shape[0] / 12) ** 2))[
        None, :, :, None
    ]
    seen = model_input(crops, rotation, (96, 80))
    moments = cv2.moments(seen[0])
    point = np.array([[[moments["m10"], moments["m01"]]]]) / moments["m00"]
    to_crop_pixels(point, rotation, seen.shape, crops.shape)
    np.testing.assert_allclose(point[0, 0], centre, atol=0.05)


def test_studio_range_is_stretched_to_full():
    assert model_input(np.uint8([16, 235]).reshape(1, 1, 2, 1), 0, None, studio_range=True).ravel().tolist() == [0, 255]


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    "part",
    [np.s_[7:, 11:], np.s_[::2], np.s_[::-1], np.s_[:, ::-1], np.s_[:, ::2], np.s_[..., ::-1]],
    ids=["corner", "every other row", "upside down", "mirrored", "every other column", "BGR"],
)
def test_pictures_are_read_in_any_memory_layout(part, channels):
    frames = np.random.default_rng(0).integers(0, 255, (3, 60, 80, channels), np.uint8)
    views = [frames[0][part], np.asfortranarray(frames[1])[part], np.broadcast_to(frames[2, :1], frames[2].shape)[part]]
    height, width, _ = views[0].shape
    np.testing.assert_array_equal(model_input(Crops(views), 0, (width, height)), views)


@pytest.mark.parametrize("other", [np.zeros((4, 5, 1), np.uint8), np.zeros((5, 5, 1), np.uint16)])
def test_pictures_that_compiled_code_would_misread_are_refused(other):
    with pytest.raises(ValueError, match="bytes, and of one size"):
        Crops([np.zeros((5, 5, 1), np.uint8), other])
