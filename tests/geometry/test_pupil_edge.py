import cv2
import numpy as np
import pytest

from eyestream.geometry.pupil_edge import refine_pupils
from eyestream.video.crops import Crops

TRUE = np.array([100.3, 90.6, 60, 48, 30])
ROUGH = TRUE + np.array([2.5, -2, 4, -3, 8])


def picture(pupil=30, iris=110):
    y, x = (np.mgrid[:800, :800] + 0.5) / 4 - 0.5
    turned = (x - TRUE[0] + 1j * (y - TRUE[1])) * np.exp(-1j * np.radians(TRUE[4]))
    inside = np.hypot(turned.real / TRUE[2], turned.imag / TRUE[3]) < 0.5
    return cv2.resize(np.where(inside, pupil, iris).astype(np.uint8), (200, 200), interpolation=cv2.INTER_AREA)


def refine(frame, upper_lid_y=np.nan, start=ROUGH):
    ellipses, lids = np.array([start], float), np.zeros((1, 2, 5))
    lids[0, :, 0] = (upper_lid_y - 100) / 100, 1
    crops = Crops([cv2.GaussianBlur(frame, (0, 0), 1)[..., None]])
    refine_pupils(crops.places, ellipses, np.array([[[0.0, 100], [200, 100]]]), lids, 3.0)
    return ellipses[0]


@pytest.mark.parametrize("pupil", [30, 220])
def test_finds_the_edge_of_dark_and_bright_pupils(pupil):
    np.testing.assert_allclose(refine(picture(pupil)), TRUE, atol=0.2)


def test_ignores_glints_on_the_edge():
    frame = picture()
    for centre in ((126, 103), (78, 73), (95, 115)):
        cv2.circle(frame, centre, 5, 255, -1)
    np.testing.assert_allclose(refine(frame)[:4], TRUE[:4], atol=0.3)


def test_ignores_the_edge_of_a_lid():
    frame = picture()
    frame[:76] = 140
    np.testing.assert_allclose(refine(frame, upper_lid_y=75.5)[:4], TRUE[:4], atol=0.8)


@pytest.mark.parametrize("start", [ROUGH, [-500, 1e9, 60, 40, 0], [0, 0, 1e6, 1e-3, 0]])
def test_leaves_the_ellipse_alone_where_there_is_no_edge(start):
    np.testing.assert_array_equal(refine(np.full((200, 200), 90, np.uint8), start=start), start)
