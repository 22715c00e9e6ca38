"""Brushes for a grey picture in an eye's own coordinates."""

from typing import Any

import cv2
import numpy as np
from numpy.random import Generator

from eyestream_trainer.rendering.anatomy import Eye, Floats, rotation

_SUBPIXEL_BITS = 4
_REFERENCE_SIZE = 128  # blur and stroke widths are given in pixels of a frame this large


def ridge(distance: Floats, width: float | Floats) -> Floats:
    """Return a bell of height 1 around `distance` = 0."""
    return np.exp(-np.minimum(np.square(distance / width), 30))


class Canvas:
    """A float picture, 0 black to 1 white, with each pixel's u and v on the eye's axes.

    The number of random draws never depends on gaze, pupil size or closure, so one seed paints the same
    face in every frame of a video.
    """

    def __init__(self, eye: Eye, size: int, rng: Generator) -> None:
        self.eye, self.size, self.rng = eye, size, rng
        self.pixel = 1 / (eye.half_width * size)  # in half-widths
        steps = (np.arange(size, dtype=np.float32) + 0.5) / size
        self.x, self.y = steps[None, :], steps[:, None]
        (cos, sin), dx, dy = rotation(eye.tilt)[:, 0].tolist(), self.x - eye.centre[0], self.y - eye.centre[1]
        self.u, self.v = (dx * cos + dy * sin) / eye.half_width, (dy * cos - dx * sin) / eye.half_width
        self.upper, self.lower = eye.lids(self.u)
        self.picture: Floats = np.zeros((size, size), np.float32)

    def chance(self, probability: float) -> bool:
        """Toss a weighted coin."""
        return self.rng.random() < probability

    def paint(self, colour: float | Floats, opacity: float | Floats) -> None:
        """Lay `colour` over the picture."""
        self.picture += (colour - self.picture) * opacity

    def edge(self, depth: Floats, softness: float = 0.0) -> Floats:
        """Return the antialiased mask of where `depth`, in half-widths, is positive."""
        return (depth / (self.pixel + softness) + 0.5).clip(0, 1)

    def noise(self, cells: float) -> Floats:
        """Return smooth noise of about unit deviation with `cells` blobs across the frame."""
        count = int(np.clip(cells, 2, _REFERENCE_SIZE))
        grid = self.rng.standard_normal((count, count), np.float32)
        return cv2.resize(grid, (self.size, self.size), interpolation=cv2.INTER_CUBIC)

    def blur(self, picture: Floats, sigma: float) -> Floats:
        """Blur by `sigma` reference pixels."""
        return cv2.GaussianBlur(picture, (0, 0), sigma * self.size / _REFERENCE_SIZE)

    def hairs(
        self, roots: Floats, angles: Floats, lengths: Floats, curl: Floats, width: float | np.integer[Any] = 1.0
    ) -> Floats:
        """Return the mask of curved strokes from (hair, 2) roots; `curl` is each one's turn in radians."""
        headings = angles[:, None] + curl[:, None] * np.linspace(0, 1, 4)
        steps = np.stack([np.cos(headings), np.sin(headings)], 2) * lengths[:, None, None] / 4
        paths = roots[:, None] + np.concatenate([np.zeros_like(steps[:, :1]), steps.cumsum(1)], 1)
        # Drawn at twice the size, because a hair is thinner than a pixel.
        fixed = (self.eye.to_pixels(paths, 2 * self.size) * 2**_SUBPIXEL_BITS).astype(np.int32)
        mask = np.zeros((2 * self.size, 2 * self.size), np.uint8)
        thickness = max(1, round(float(width) * self.size / _REFERENCE_SIZE))
        cv2.polylines(mask, list(fixed), False, 255, thickness, cv2.LINE_8, _SUBPIXEL_BITS)
        return cv2.resize(mask, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) * np.float32(1 / 255)

    def spots(self, centres: Floats, radii: Floats, stretch: float = 1.5) -> Floats:
        """Return the mask of ellipses at (spot, 2) centres, each up to `stretch` times as long as wide."""
        mask = np.zeros((self.size, self.size), np.uint8)
        for centre, radius in zip(self.eye.to_pixels(centres, self.size), radii / self.pixel, strict=True):
            box = (centre.tolist(), (2 * radius * self.rng.uniform(1, stretch), 2 * radius), self.rng.uniform(0, 180))
            cv2.ellipse(mask, box, 255, -1, cv2.LINE_AA)
        return mask * np.float32(1 / 255)

    def anywhere(self, count: int | np.integer[Any]) -> Floats:
        """Return u and v of `count` points scattered over the frame."""
        return (self.rng.random((count, 2)) - self.eye.centre) @ rotation(self.eye.tilt) / self.eye.half_width
