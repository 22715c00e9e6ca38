"""Nine ways to spoil a picture, at four strengths each (Biswas and Lescroart 2023, Appendix A)."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
from numpy.random import Generator

from eyestream.compiled import Array

STRENGTHS = (1, 2, 3, 4)
_PAPER_WIDTH = 640  # its lengths are in pixels of frames this wide
_Change = Callable[[Array, int, Generator], Array]


def perturb(
    picture: Array, points: Array, kind: str, strength: int, rng: Generator, scenes: Sequence[Array] = ()
) -> tuple[Array, Array]:
    """Return a changed (height, width) grey picture, and where its (keypoint, 2) points are; NaN if out of frame.

    `scenes` are grey pictures to reflect; without any, one is made up.
    """
    if kind == "rotation":
        return _rotate(picture, points, 5 * strength * rng.choice([-1, 1]))
    if kind == "reflection":
        changed = _reflect(picture, scenes[int(rng.integers(len(scenes)))] if len(scenes) else _scene(rng), strength)
    else:
        changed = _CHANGES[kind](picture, strength, rng)
    return changed.clip(0, 255).round().astype(np.uint8), points


def compress(picture: Array, quality: int) -> Array:
    """Pass a grey picture through JPEG."""
    _, packed = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return np.asarray(cv2.imdecode(packed, cv2.IMREAD_GRAYSCALE), np.uint8)


def _rotate(picture: Array, points: Array, degrees: float) -> tuple[Array, Array]:
    """Turn about the middle, and enlarge until no corner is empty."""
    size, angle = picture.shape[::-1], np.radians(abs(degrees))
    zoom = np.cos(angle) + np.sin(angle) * max(size) / min(size)
    turn = cv2.getRotationMatrix2D(((size[0] - 1) / 2, (size[1] - 1) / 2), float(degrees), zoom)
    moved = points @ turn[:, :2].T + turn[:, 2]
    moved[((moved < -0.5) | (moved > np.subtract(size, 0.5))).any(1)] = np.nan
    return cv2.warpAffine(picture, turn, size, borderMode=cv2.BORDER_REPLICATE), moved


def _scene(rng: Generator) -> Array:
    """Make up a street: a bright sky over blocks of light and shade."""
    scene = np.linspace(255, 40, 64, dtype=np.float32)[:, None].repeat(64, 1)
    for x, y, width, height in rng.integers([-8, 8, 3, 3], [64, 64, 24, 40], (14, 4)).tolist():
        cv2.rectangle(scene, (x, y, width, height), 255 * rng.random() ** 2, -1)
    return cv2.GaussianBlur(scene, (0, 0), 0.8)


def _reflect(picture: Array, scene: Array, strength: int) -> Array:
    """Add the scene's light, which shows most where the picture is dark, as on the pupil and iris."""
    light = cv2.resize(scene, picture.shape[::-1], interpolation=cv2.INTER_AREA) / 255
    return picture + 0.15 * strength * light * (255 - picture)


def _blur(picture: Array, draw: Callable[[Array, Array], Array], reach: float) -> Array:
    """Blur by the kernel that `draw` gives for offsets x and y, in units of the paper's `reach` pixels."""
    reach *= picture.shape[1] / _PAPER_WIDTH
    side = 2 * int(np.ceil(reach)) + 1
    y, x = (np.mgrid[: 5 * side, : 5 * side] - 5 * side // 2) / 5  # finer than pixels, so small kernels differ too
    kernel = draw(x / reach, y / reach).reshape(side, 5, side, 5).mean((1, 3))
    return cv2.filter2D(picture, -1, kernel / kernel.sum())


def _defocus(picture: Array, strength: int, _: Generator) -> Array:
    return _blur(picture, lambda x, y: np.hypot(x, y) <= 1, (3, 4, 6, 8)[strength - 1])


def _smear(picture: Array, strength: int, rng: Generator) -> Array:
    heading = np.exp(1j * np.radians(rng.uniform(-45, 45)))
    return _blur(picture, lambda x, y: (abs(z := (x + 1j * y) / heading) <= 1) & (abs(z.imag) < 0.06), 10 * strength)


def _spots(picture: Array, count: int, rng: Generator, level: int, largest: float) -> Array:
    """Paint ellipses round the middle of the frame; `largest` is a share of its shorter side."""
    painted, size = picture.copy(), np.array(picture.shape[::-1])
    for _ in range(count):
        axes = min(size) * largest * rng.uniform(0.4, 1) * np.array([1, rng.uniform(0.6, 1)])
        box = (rng.normal(size / 2, size / 4).tolist(), axes.tolist(), rng.uniform(0, 180))
        cv2.ellipse(painted, box, level, -1, cv2.LINE_AA)
    return painted


_CHANGES: dict[str, _Change] = {
    "exposure": lambda picture, strength, _: picture + 35.0 * strength,
    "jpeg": lambda picture, strength, _: compress(picture, 40 - 8 * strength),
    "defocus": _defocus,
    "motion-blur": _smear,
    "noise": lambda picture, strength, rng: rng.normal(picture, 255 * (0.1 + 0.2 * (strength - 1) / 3)),
    "mock-pupils": lambda picture, strength, rng: _spots(picture, strength, rng, 0, 0.16),
    "mock-glints": lambda picture, strength, rng: _spots(picture, 2 * strength, rng, 255, 0.06),
}
KINDS = ("rotation", "reflection", *_CHANGES)
