"""Crops that bring an eye closer: inside any padding, and round an eye that is small."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from eyestream.compiled import Array
from eyestream.video.view import Box

SMALL_EYE = 0.3  # of the frame's longer side: a narrower eye is worth zooming in on
MARGINS = (0.7, 0.35)  # eye widths kept clear round every sighting, for slip
SMALLEST_WINDOW = 72  # pixels
EYE_PUPILS = 2.5  # an eye's width in pupil diameters, where its lids are not known
_BAR_LEVELS = 4  # a row or column that varies no more than this, along it and over time, is padding
_THINNEST_BAR = 0.015  # of the frame's side
_RINGING = 12  # pixels at a bar's edge that compression may keep from being flat


def inside_bars(frames: Sequence[Array], region: Box) -> Box:
    """Return `region` without the flat bars that editors and capture cards pad video with. They mislead the model."""
    darkest, brightest = (reduce(extreme, map(region.cut, frames)) for extreme in (np.minimum, np.maximum))
    spans = []
    for origin, length, along in ((region.x, region.width, (0, 2)), (region.y, region.height, (1, 2))):
        lively = np.flatnonzero(brightest.max(along) - darkest.min(along) > _BAR_LEVELS)
        bars = (int(lively[0]), length - 1 - int(lively[-1])) if len(lively) else (0, 0)
        levels = brightest.mean(along)
        before, after = (
            _bar_end(inward, flat) if flat > _THINNEST_BAR * length else 0
            for inward, flat in zip((levels, levels[::-1]), bars, strict=True)
        )
        inner = length - before - after
        spans.append((origin + before, inner) if inner >= SMALLEST_WINDOW else (origin, length))
    (x, width), (y, height) = spans
    return Box(x, y, width, height)


def _bar_end(levels: Array, flat: int) -> int:
    """Return where the picture begins: at the largest step in brightness soon after the `flat` lines."""
    return flat + int(abs(np.diff(levels[flat - 1 : flat + _RINGING + 1])).argmax())


def crop_round(sightings: Array, region: Box, margin: float) -> Box:
    """Return the squarest box within `region` that holds every (x, y, width) sighting with room to spare."""
    low, high = sightings[:, :2].min(0), sightings[:, :2].max(0)
    side = max((high - low).max() + (1 + 2 * margin) * np.median(sightings[:, 2]), SMALLEST_WINDOW)
    size = np.minimum(round(side), region[2:])
    size = np.minimum(
        size, np.maximum(size.min() * 4 // 3, np.ceil(high - low + np.median(sightings[:, 2])).astype(int))
    )
    origin = np.clip(np.round((low + high - size + 1) / 2), region[:2], np.add(region[:2], region[2:]) - size)
    return Box(*origin.astype(int).tolist(), *size.tolist())
