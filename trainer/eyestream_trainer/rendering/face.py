"""What surrounds the eyeball: skin or fur, lid margins and lashes."""

import numpy as np

from eyestream_trainer.rendering.anatomy import Eye, Floats, log_uniform
from eyestream_trainer.rendering.camera import paint_objects
from eyestream_trainer.rendering.canvas import Canvas, ridge


def paint_skin(canvas: Canvas, tone: float) -> None:
    """Fill the frame with skin and, often, a brow."""
    rng, uniform = canvas.rng, canvas.rng.uniform
    shading = sum(
        canvas.noise(cells) * uniform(0, depth) for cells, depth in ((3, 0.2), (7, 0.07), (20, 0.025), (70, 0.035))
    )
    canvas.picture[:] = tone * np.exp(shading)
    if canvas.chance(0.45):
        count, height = rng.integers(40, 260), uniform(-1.9, -1.0)
        u = uniform(-1.5, 1.5, count)
        roots = np.column_stack([u, height + 0.18 * u**2 + rng.normal(0, 0.11, count)])
        angles = rng.normal(rng.choice([-0.3, 0.3 - np.pi]), 0.3, count)
        canvas.picture *= 1 - uniform(0, 0.6) * ridge(canvas.v - height - 0.18 * canvas.u**2, 0.22)
        canvas.picture *= 1 - uniform(0.2, 0.8) * canvas.hairs(
            roots, angles, uniform(0.1, 0.4, count), rng.normal(0, 0.4, count)
        )
    if canvas.chance(0.3):  # oily skin glitters
        patch = (canvas.noise(5) - uniform(0.5, 1.3)).clip(0, 1)
        canvas.picture += patch * (canvas.noise(uniform(40, 110)) + 0.3).clip(0, None) * uniform(0.1, 0.5)


def paint_lid_folds(canvas: Canvas) -> None:
    """Shade the socket, the bulge of the lids, their creases and any make-up."""
    rng, uniform, u, v, eye = canvas.rng, canvas.rng.uniform, canvas.u, canvas.v, canvas.eye
    across = ridge(u * u, uniform(0.9, 1.8))
    open_upper, _ = Eye(lower_arch=eye.lower_arch, opening_arch=eye.opening_arch).lids(u * uniform(0.7, 0.95))
    crease = open_upper + eye.closure * uniform(0, 0.2) - uniform(0.05, 0.45) + u * uniform(-0.1, 0.1)
    light = uniform(-0.25, 0.4) * ridge(v - (crease + canvas.upper) / 2, 0.3) * across
    light += uniform(-0.15, 0.45) * ridge(v - canvas.lower - uniform(0.15, 0.5), uniform(0.15, 0.4)) * across
    light -= uniform(0, 0.5) * ridge(u - rng.choice([-1, 1]) * uniform(1.0, 1.5), 0.45) * ridge(v, 0.9)
    fading = 1 - uniform(0.2, 0.9) * eye.closure
    for fold in range(rng.integers(0, 4)):
        offset = v - crease + fold * uniform(0.05, 0.2)
        width = log_uniform(rng, 0.015, 0.09)
        light -= (
            uniform(0.05, 0.6)
            / (1 + fold)
            * fading
            * across
            * ridge(offset, np.where(offset > 0, np.float32(2 * width), np.float32(width)))
        )
    for _ in range(rng.integers(0, 4)):
        wrinkle = (
            canvas.lower * uniform(0.6, 1.2) + uniform(0.15, 0.8) + u * uniform(-0.2, 0.2) - u * u * uniform(0, 0.2)
        )
        light -= uniform(0.03, 0.25) * across * ridge(v - wrinkle, log_uniform(rng, 0.015, 0.12))
    if canvas.chance(0.12):
        light -= uniform(0.2, 0.9) * across * ridge(v - canvas.upper, uniform(0.1, 0.35))
    if canvas.chance(0.2):  # the brow's or the nose's shadow, from a lamp close to the face
        heading = uniform(-np.pi - 0.5, 0.5)
        beyond = u * float(np.cos(heading)) + v * float(np.sin(heading)) + 0.15 * canvas.noise(4) - uniform(0.3, 1.4)
        light -= uniform(0.4, 1.6) * canvas.edge(beyond, uniform(0.1, 0.9))
    canvas.picture *= np.exp(light)


def paint_fur(canvas: Canvas, tone: float) -> None:
    """Fill the frame with fur that parts around the eye, and cut it to a head when the eye is small."""
    rng, uniform = canvas.rng, canvas.rng.uniform
    shading = sum(canvas.noise(cells) * uniform(0, depth) for cells, depth in ((3, 0.45), (8, 0.2), (30, 0.1)))
    canvas.picture[:] = tone * np.exp(shading)
    flow = rng.choice([0, np.pi]) + rng.normal(0, 0.4)
    for contrast in (-uniform(0.1, 0.6), uniform(0.1, 0.9)):
        count = rng.integers(150, 600)
        roots = canvas.anywhere(count)
        outward = (roots[:, 0] + 1j * roots[:, 1]) / (0.1 + np.square(roots).sum(1))
        angles = np.angle(np.exp(1j * flow) + uniform(0, 2) * outward) + rng.normal(0, 0.15, count)
        mask = canvas.hairs(roots, angles, uniform(0.15, 0.8, count), rng.normal(0, 0.3, count), rng.integers(1, 3))
        canvas.picture *= 1 + contrast * mask
    for _ in range(rng.integers(0, 3)):  # ears, nostrils and folds
        hollow = canvas.blur(canvas.spots(canvas.anywhere(1), uniform(0.3, 1.4, 1), 3), uniform(1, 4))
        canvas.picture *= 1 - uniform(0.1, 0.7) * hollow * canvas.edge(np.hypot(canvas.u, canvas.v) - 1.8, 1)
    if canvas.chance(0.65):
        head = canvas.picture.copy()
        canvas.picture[:] = uniform(0, 0.12)
        if canvas.chance(0.6):
            paint_objects(canvas)
        reach = np.hypot((canvas.u - uniform(-1.5, 1.5)) * 0.65, canvas.v - uniform(-0.5, 1.5))
        canvas.paint(head, canvas.edge(uniform(3, 6) * (1 + 0.15 * canvas.noise(5)) - reach, uniform(0, 1.5)))
    if canvas.chance(0.4):  # an air-puff tube aimed at the eye, a lick spout, or the shadow of one
        heading = rng.choice([0, np.pi]) + rng.normal(0, 0.7, 1)
        root = log_uniform(rng, 0.8, 3) * np.column_stack([np.cos(heading), np.sin(heading)])
        aim, width = heading + rng.normal(0, 0.3), uniform(3, 10)
        rod = canvas.blur(canvas.hairs(root, aim, uniform(4, 20, 1), rng.normal(0, 0.05, 1), width), uniform(0.4, 1.5))
        canvas.paint(tone * rng.choice([0.1, 0.4, 1.6], p=[0.45, 0.35, 0.2]), rod * uniform(0.6, 1))


def paint_rodent_rim(canvas: Canvas, tone: float) -> None:
    """Paint the bare, usually dark skin that rings a rodent's eye."""
    uniform = canvas.rng.uniform
    outside = np.hypot(
        np.maximum(canvas.upper - canvas.v, canvas.v - canvas.lower).clip(0), (abs(canvas.u) - 1).clip(0) * 0.6
    )
    ragged = outside * (1 + 0.25 * canvas.noise(25))
    canvas.picture *= 1 + uniform(-0.5, 0.5) * ridge(ragged, uniform(0.3, 0.8))
    canvas.paint(tone * uniform(0.1, 0.8), uniform(0.4, 1) * ridge(ragged, canvas.eye.margins[0] * uniform(1, 1.6)))


def paint_lid_margins(canvas: Canvas, tone: float) -> None:
    """Paint the lids' edges: a pale wet ledge where the camera can see it, then the lash line."""
    rng, uniform, eye = canvas.rng, canvas.rng.uniform, canvas.eye
    taper = canvas.edge(1.03 - abs(canvas.u), 0.15)
    ledges = eye.margin_widths(canvas.u)
    eyeliner = canvas.chance(0.15)
    for outward, ledge, darkest in (
        (canvas.upper - canvas.v, ledges[0], 0.75),
        (canvas.v - canvas.lower, ledges[1], 0.2),
    ):
        canvas.picture *= 1 + uniform(-0.05, 0.3) * taper * canvas.edge(outward) * canvas.edge(ledge - outward, 0.03)
        width = uniform(0.03, 0.09) if eyeliner else uniform(0.012, 0.055)
        darkness = uniform(0.4, 0.9) if eyeliner else uniform(0.05, 1) * darkest
        line = ridge(outward - ledge - 0.7 * width, width + canvas.pixel / 2) * (1 + 0.25 * canvas.noise(45))
        canvas.picture *= 1 - (darkness * taper * line).clip(0, 0.95)
    seam = ridge(canvas.v - canvas.lower, 0.012 + canvas.pixel / 2)
    canvas.picture *= 1 - uniform(0, 0.22 + 0.3 * eye.closure) * taper * seam
    if canvas.chance(0.35):  # the tear meniscus catches the light
        canvas.picture += seam * taper * (canvas.noise(22) - uniform(0.4, 1.4)).clip(0, 1) * uniform(0.3, 1.2)

    # Upper lashes point up when the camera looks from below, and sweep down as the lid closes.
    rise = rng.choice([uniform(0.3, 1), uniform(-0.7, 0.3)], p=[0.7, 0.3])
    rise += (uniform(-1.1, 0.1) - rise) * eye.closure ** uniform(0.8, 2.5)
    colour = tone * (uniform(1.2, 1.8) if canvas.chance(0.06) else uniform(0.03, 0.45))
    upper_mask = _lashes(canvas, 0, int(rng.integers(15, 150)), log_uniform(rng, 0.18, 0.75), -rise)
    lower_mask = _lashes(canvas, 1, int(rng.integers(3, 55)), log_uniform(rng, 0.07, 0.3), uniform(0.3, 1))
    if canvas.chance(0.45):  # dense or out-of-focus lashes merge into a band
        upper_mask = np.maximum(upper_mask, (canvas.blur(upper_mask, uniform(1, 2.5)) * uniform(1, 2.5)).clip(0, 1))
    canvas.paint(
        colour,
        canvas.blur(upper_mask * uniform(0.35, 1) + lower_mask * uniform(0.1, 0.8), uniform(0.3, 0.8)).clip(0, 1),
    )


def _lashes(canvas: Canvas, lid: int, count: int, length: float, drop: float) -> Floats:
    """Return a row of lashes; `drop` is 1 when they point at the cheek and -1 at the brow."""
    rng = canvas.rng
    u = rng.uniform(-0.95, 1.0, count)
    offset = (canvas.eye.margin_widths(u)[lid] + 0.02) * (1 if lid else -1)
    roots = np.column_stack([u, canvas.eye.lids(u)[lid] + offset + rng.normal(0, 0.015, count)])
    lean = rng.normal(0, 0.4)
    sideways = rng.uniform(0.2, 0.9) * u + lean + rng.normal(0, 0.15, count)
    down = drop + rng.normal(0, 0.17, count)
    lengths = length * np.hypot(sideways, down) * rng.uniform(0.4, 1.1, count) * (1 - 0.4 * u * u)
    curl = rng.normal(0, 0.35, count) - rng.uniform(0, 1.1) * np.tanh(2 * sideways)
    return canvas.hairs(roots, np.arctan2(down, sideways), lengths, curl, rng.choice([1, 2, 3], p=[0.6, 0.33, 0.07]))


def paint_whiskers(canvas: Canvas) -> None:
    """Draw a few long hairs, which may cross the eye."""
    rng, count = canvas.rng, canvas.rng.integers(1, 7)
    mask = canvas.hairs(
        canvas.anywhere(count), rng.uniform(0, 2 * np.pi, count), rng.uniform(1, 4, count), rng.normal(0, 0.5, count)
    )
    canvas.paint(rng.random(), mask * rng.random())
