"""When an eye is small enough to zoom in on, and the crop that does it."""

import numpy as np

from eyestream.compiled import Array
from eyestream.video.view import Box

SMALL_EYE = 0.3  # of the frame's longer side: a narrower eye is worth zooming in on
MARGINS = (0.7, 0.35)  # eye widths kept clear round every sighting, for slip
SMALLEST_WINDOW = 72  # pixels
EYE_PUPILS = 2.5  # an eye's width in pupil diameters, where its lids are not known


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
