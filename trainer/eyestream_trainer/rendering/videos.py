"""Rendered eyes in motion. `python -m eyestream_trainer.rendering.videos FILE` writes the example clip."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from eyestream.video.encoding import write_video
from eyestream_selection.layout import LID_INDICES, LID_POINTS, NAMES, PUPIL_DIRECTIONS, PUPIL_SLICE
from eyestream_trainer.rendering.anatomy import Eye, Floats
from eyestream_trainer.rendering.camera import digitize
from eyestream_trainer.rendering.pictures import render_eye

_FIXATION_S, _SACCADE_S = 0.7, 0.04


@dataclass(frozen=True)
class Blink:
    """A lid movement whose two phases are half cosines."""

    onset_s: float
    closing_s: float = 0.08
    shut_s: float = 0.03
    opening_s: float = 0.18
    depth: float = 1.0  # share of the open aperture

    def closure(self, times: Floats) -> Floats:
        """Return how far shut the eye is at each time, 0 to 1."""
        knots = self.onset_s + np.cumsum([0, self.closing_s, self.shut_s, self.opening_s])
        return self.depth * (1 - np.cos(np.pi * np.interp(times, knots, [0, 1, 1, 0]))) / 2


def animate(times: Floats, blinks: Sequence[Blink] = (), seed: int = 0, eye: Eye | None = None) -> list[Eye]:
    """Return an eye at each time: it looks about, its pupil swells and shrinks, and it blinks."""
    eye = eye or Eye()
    starts = np.arange(0, times[-1] + _FIXATION_S, _FIXATION_S)
    targets = np.random.default_rng(seed).uniform(-1, 1, (len(starts), 2)) * [0.3, 0.06] + eye.gaze
    knots = np.column_stack([starts, starts + _FIXATION_S - _SACCADE_S]).ravel()
    gaze = np.column_stack([np.interp(times, knots, axis.repeat(2)) for axis in targets.T])
    closure = np.max([np.zeros(len(times)), *(blink.closure(times) for blink in blinks)], 0)
    radius = eye.pupil_radius * (1 + 0.15 * np.sin(2 * times))
    return [
        replace(eye, gaze=(u, v), closure=shut, pupil_radius=size, foreshortening=1 - 0.8 * u * u)
        for (u, v), shut, size in zip(gaze.tolist(), closure.tolist(), radius.tolist(), strict=True)
    ]


def film(eyes: Iterable[Eye], size: int, seed: int = 0, noise: float = 2.0) -> Iterator[NDArray[np.uint8]]:
    """Yield a frame of each eye in one face, with sensor noise of `noise` grey levels."""
    rng, last, clean = np.random.default_rng(seed), None, np.empty((0, 0), np.uint8)
    for eye in eyes:
        if eye != last:
            last, clean = eye, render_eye(eye, size, seed)
        yield digitize((clean + noise * rng.standard_normal(clean.shape, np.float32)) / 255)


def true_keypoints(eye: Eye, size: int) -> Floats:
    """Return the bundled model's 48 keypoints on a rendered eye; a pupil that is mostly hidden is NaN."""
    points, (centre, shape) = np.full((len(NAMES), 2), np.nan), eye.pupil(size)
    points[LID_INDICES] = eye.lid_points(size, LID_POINTS)
    if eye.pupil_between_lids() > 0.5:
        points[PUPIL_SLICE] = centre + PUPIL_DIRECTIONS @ shape.T
    return points


if __name__ == "__main__":
    example = animate(np.arange(360) / 120, [Blink(0.8), Blink(2.1, depth=0.55)])
    write_video(Path(sys.argv[1]), film(example, 256, seed=4, noise=1), 120, options={"crf": "24"})
