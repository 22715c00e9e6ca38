"""What lies between the face and the file: glasses, clutter, lighting, optics and compression."""

import cv2
import numpy as np
from numpy.typing import NDArray

from eyestream_trainer.rendering.anatomy import Floats, log_uniform
from eyestream_trainer.rendering.canvas import Canvas, ridge


def paint_clutter(canvas: Canvas) -> None:
    """Add spectacle rims, the headset's edge, flares, haze, and dark spots that mimic a pupil."""
    rng, uniform = canvas.rng, canvas.rng.uniform
    if not canvas.eye.rodent and canvas.chance(0.15):
        rim = np.hypot((canvas.u - uniform(-0.5, 0.5)) * 0.7, canvas.v - uniform(-0.4, 0.4)) - uniform(1.1, 1.9)
        canvas.paint(uniform(0, 0.7) ** 2, canvas.edge(uniform(0.04, 0.25) - abs(rim), uniform(0, 0.15)))
    if canvas.chance(0.2):
        edge = _ramp(canvas) + 0.04 * canvas.noise(4) - uniform(0.3, 0.55)
        beside_eye = canvas.edge(np.hypot(canvas.u * 0.75, canvas.v - canvas.eye.gaze[1]) - 0.9, 0.3)
        canvas.paint(uniform(0, 0.2), (edge / uniform(0.01, 0.15)).clip(0, 1) * beside_eye)
    for probability, colour in ((0.14, uniform(0.8, 1.6)), (0.14, uniform(0, 0.15))):
        if canvas.chance(probability):
            count = rng.integers(1, 4)
            spots = canvas.spots(canvas.anywhere(count), uniform(0.008, 0.05, count) / canvas.eye.half_width, 2.5)
            canvas.paint(colour, canvas.blur(spots, uniform(0.3, 1.5)))
    if canvas.chance(0.03):  # padding, or a frame that was only half transferred
        canvas.picture *= abs(canvas.y - 0.5) < uniform(0.3, 0.47)
    if canvas.chance(0.12):
        veil = ridge(_ramp(canvas) + 0.08 * canvas.noise(5) - uniform(-0.3, 0.3), uniform(0.05, 0.4))
        canvas.picture += uniform(0.05, 0.35) * veil


def paint_objects(canvas: Canvas) -> None:
    """Scatter flat shapes: a room, or the rig round an animal."""
    rng = canvas.rng
    for _ in range(rng.integers(1, 14)):
        corners = (rng.uniform(-0.1, 1.1, 2) + rng.normal(0, 0.2, (rng.integers(3, 6), 2))) * canvas.size
        cv2.fillConvexPoly(canvas.picture, cv2.convexHull(corners.astype(np.int32)), rng.random())
    count = rng.integers(0, 5)
    canvas.paint(
        rng.random(), canvas.spots(canvas.anywhere(count), rng.uniform(0.02, 0.2, count) / canvas.eye.half_width)
    )
    canvas.picture *= 1 + rng.uniform(0, 0.3) * canvas.noise(log_uniform(rng, 4, 128))


def expose(canvas: Canvas) -> None:
    """Light the scene unevenly, over- or underexpose it, and blur it."""
    rng, uniform = canvas.rng, canvas.rng.uniform
    falloff = np.square(canvas.x - uniform(0.2, 0.8)) + np.square(canvas.y - uniform(0.2, 0.8))
    gain = rng.choice([uniform(0.75, 1.3), uniform(1.3, 2.4), uniform(0.25, 0.7)], p=[0.68, 0.17, 0.15])
    canvas.picture *= float(gain) * np.exp(uniform(0, 1.3) * _ramp(canvas) - 3 * rng.random() ** 3 * falloff)
    canvas.picture = canvas.blur(canvas.picture, log_uniform(rng, 0.3, 1.3))
    if canvas.chance(0.1):
        streak = np.zeros((9, 9), np.float32)
        dx, dy = rng.integers(-3, 4, 2).tolist()
        cv2.line(streak, (4 - dx, 4 - dy), (4 + dx, 4 + dy), 1)
        canvas.picture = cv2.filter2D(canvas.picture, -1, streak / streak.sum())


def digitize(picture: Floats) -> NDArray[np.uint8]:
    """Round a 0 to 1 picture to bytes."""
    return (picture * 255 + 0.5).clip(0, 255).astype(np.uint8)


def _ramp(canvas: Canvas) -> Floats:
    """Return the distance from the frame's centre along a random direction, in shares of the frame."""
    angle = canvas.rng.uniform(0, 2 * np.pi)
    return (canvas.x - 0.5) * float(np.cos(angle)) + (canvas.y - 0.5) * float(np.sin(angle))
