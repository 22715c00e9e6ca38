"""What shows between the lids: sclera, iris, pupil and the reflections on them."""

import numpy as np

from eyestream_trainer.rendering.anatomy import Floats, log_uniform
from eyestream_trainer.rendering.canvas import Canvas, ridge


def paint_eyeball(canvas: Canvas, tone: float, hostile: bool) -> None:
    """Paint the eyeball into the gap between the lids; `hostile` allows faint, bright or veiled pupils."""
    rng, uniform, eye = canvas.rng, canvas.rng.uniform, canvas.eye
    face = canvas.picture.copy()
    if eye.rodent:
        iris_tone = log_uniform(rng, 0.1, 0.65) * min(1.0, tone + 0.35)
        sclera_tone = iris_tone * uniform(0.4, 1.3)
    else:
        sclera_tone = tone * uniform(0.65, 1.3)
        iris_tone = sclera_tone * uniform(0.3 if hostile else 0.45, 0.9)

    _paint_sclera(canvas, sclera_tone, tone)
    radius, bearing = _disc_coordinates(canvas, eye.gaze)
    iris = canvas.edge(eye.iris_radius - radius, uniform(0.02, 0.14))
    canvas.paint(iris_tone * _iris_texture(canvas, radius / eye.iris_radius, bearing), iris)
    _paint_pupil(canvas, iris_tone, hostile)

    canvas.picture *= 1 - uniform(0, 0.6) * ridge(canvas.v - canvas.upper, uniform(0.04, 0.3))
    canvas.picture *= 1 - uniform(0, 0.5 if eye.rodent else 0.2) * ridge(canvas.v - canvas.lower, uniform(0.03, 0.2))
    if hostile and canvas.chance(0.3):
        _paint_scene_reflection(canvas, iris, tone)
    _paint_glints(canvas)

    softness = uniform(0, 0.03)
    opening = canvas.edge(canvas.v - canvas.upper, softness) - canvas.edge(canvas.v - canvas.lower, softness)
    canvas.paint(face, 1 - opening)


def _disc_coordinates(canvas: Canvas, centre: tuple[float, float]) -> tuple[Floats, Floats]:
    """Return each pixel's radius and bearing from `centre`, with the foreshortening undone."""
    (a, b), (c, d) = np.linalg.inv(canvas.eye.disc_shape()).tolist()
    du, dv = canvas.u - float(centre[0]), canvas.v - float(centre[1])
    x, y = a * du + b * dv, c * du + d * dv
    return np.sqrt(x * x + y * y), np.arctan2(y, x)


def _paint_sclera(canvas: Canvas, sclera_tone: float, skin_tone: float) -> None:
    uniform, u = canvas.rng.uniform, canvas.u
    shading = uniform(-0.3, 0.3) * u.clip(-1, 1) - uniform(0, 0.7) * (u * u).clip(0, 1)
    canvas.picture[:] = sclera_tone * np.exp(shading + uniform(0, 0.05) * canvas.noise(20))
    caruncle = canvas.edge(u * float(canvas.rng.choice([-1, 1])) - uniform(0.68, 1.0), 0.1)
    canvas.paint(skin_tone * uniform(0.45, 1.05) * (1 + 0.1 * canvas.noise(30)), caruncle * uniform(0, 1))


def _iris_texture(canvas: Canvas, radius: Floats, bearing: Floats) -> Floats:
    """Return fibres, a collarette and a dark limbal ring; `radius` is 1 at the limbus."""
    rng, uniform = canvas.rng, canvas.rng.uniform
    spokes = rng.standard_normal(72, np.float32)[(bearing * (35.9 / np.pi) + 36).astype(np.intp)]
    texture = uniform(0, 0.07) * spokes + uniform(0, 0.09) * canvas.noise(uniform(20, 70))
    texture += uniform(-0.2, 0.3) * ridge(radius - uniform(0.35, 0.65), 0.2)
    texture -= uniform(0, 0.4) * ridge(radius - 0.97, uniform(0.08, 0.3))
    texture += uniform(0, 0.25) * radius.clip(0, 1) * np.cos(bearing - uniform(0, 2 * np.pi))
    return np.exp(texture)


def _paint_pupil(canvas: Canvas, iris_tone: float, hostile: bool) -> None:
    uniform, eye = canvas.rng.uniform, canvas.eye
    share = uniform(0.03, 0.4)
    if hostile and canvas.chance(0.22 if eye.rodent else 0.04):
        share = log_uniform(
            canvas.rng, 1.35, 6 if eye.rodent else 3
        )  # lit from the camera's axis, or by a two-photon laser from within
    elif hostile and canvas.chance(0.25):
        share = uniform(0.4, 0.75)
    radius, _ = _disc_coordinates(canvas, tuple(np.add(eye.gaze, eye.pupil_shift)))
    colour = min(iris_tone * share, 1.0) * (1 + uniform(0, 0.08) * canvas.noise(12))
    canvas.paint(colour, canvas.edge(eye.pupil_radius - radius, uniform(0, 0.025)))


def _paint_scene_reflection(canvas: Canvas, iris: Floats, tone: float) -> None:
    """Mirror a window, sky or screen in the cornea, broken up by the lashes' shadows."""
    rng, uniform, eye = canvas.rng, canvas.rng.uniform, canvas.eye
    count = rng.integers(1, 4)
    centres = eye.gaze + rng.normal(0, 0.45, (count, 2)) * eye.iris_radius
    patch = canvas.spots(centres, uniform(0.12, 0.55, count) * eye.iris_radius, 2.5)
    detail = (uniform(0.2, 1) + uniform(0, 1) * canvas.noise(uniform(15, 80))).clip(0, 1.3)
    canvas.picture += canvas.blur(patch, uniform(0.4, 2.5)) * detail * iris * tone * log_uniform(rng, 0.12, 1.0)


def _paint_glints(canvas: Canvas) -> None:
    rng, eye = canvas.rng, canvas.eye
    count = rng.choice([0, 1, 2, 3, 5, 8], p=[0.1, 0.35, 0.27, 0.1, 0.1, 0.08])
    centres = np.multiply(eye.gaze, 0.85) + rng.normal(0, 0.42, (count, 2)) * eye.iris_radius
    radius = log_uniform(rng, 0.04, 0.2) if eye.rodent else log_uniform(rng, 0.008, 0.06)
    glints = canvas.spots(centres, radius * rng.uniform(0.5, 1.1, count))
    canvas.picture += glints * rng.uniform(0.4, 1.8) + canvas.blur(glints, 2) * rng.uniform(0, 1)
