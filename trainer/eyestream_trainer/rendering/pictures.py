"""Whole pictures, layer by layer."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from eyestream_selection.perturbations import compress
from eyestream_trainer.rendering import camera, face
from eyestream_trainer.rendering.anatomy import Eye, log_uniform, random_eye
from eyestream_trainer.rendering.canvas import Canvas
from eyestream_trainer.rendering.eyeball import paint_eyeball


def render_eye(eye: Eye, size: int, seed: int, hostile: bool = False) -> NDArray[np.uint8]:
    """Paint `eye` into a square grey frame. The same `seed` gives the same face, lighting and camera.

    With `hostile`, the picture may have anything that makes real recordings hard.
    """
    rng = np.random.default_rng(seed)
    canvas = Canvas(eye, size, rng)
    if eye.rodent:
        tone = log_uniform(rng, 0.12, 1.3)
        face.paint_fur(canvas, tone)
        face.paint_rodent_rim(canvas, min(tone, 0.6))
        paint_eyeball(canvas, tone, hostile)
        face.paint_whiskers(canvas)
    else:
        tone = rng.uniform(0.35, 0.75)
        face.paint_skin(canvas, tone)
        face.paint_lid_folds(canvas)
        paint_eyeball(canvas, tone, hostile)
        face.paint_lid_margins(canvas, tone)
    if not hostile:
        return camera.digitize(canvas.blur(canvas.picture, 0.4))
    return _photograph(canvas)


def render_no_eye(size: int, rng: Generator) -> NDArray[np.uint8]:
    """Paint bare skin, fur, objects or a blank frame."""
    canvas = Canvas(random_eye(rng, rodent=rng.random() < 0.5), size, rng)
    if canvas.chance(0.1):
        return camera.digitize(canvas.picture + rng.choice([0, 1, rng.random()]))
    paint_ground = face.paint_fur if canvas.eye.rodent else face.paint_skin
    paint_ground(canvas, rng.uniform(0.2, 0.9))
    if canvas.chance(0.45):
        camera.paint_objects(canvas)
    return _photograph(canvas)


def _photograph(canvas: Canvas) -> NDArray[np.uint8]:
    camera.paint_clutter(canvas)
    camera.expose(canvas)
    picture = camera.digitize(canvas.picture)
    return compress(picture, int(canvas.rng.integers(20, 80))) if canvas.chance(0.25) else picture
