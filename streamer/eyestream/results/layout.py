"""The layout of a result, defined once. docs/results.md describes it for users."""

from dataclasses import dataclass, field
from enum import IntEnum
from functools import cache
from typing import Any

import numpy as np

from eyestream.compiled import Array

FORMAT_VERSION = 1
VERSION_KEY = "eyestream_format_version"
ROWS_PER_CHUNK = 10_240  # an hour of two eyes at 200 Hz makes about 2,750 files


class Status(IntEnum):
    """What became of a frame."""

    TRACKED = 0  # a shut eye too
    NO_EYE = 1
    UNDECODABLE = 2
    NOT_PROCESSED = 3


@dataclass(frozen=True)
class Variable:
    """One array of an eye's group."""

    long_name: str
    units: str | None = None
    dimensions: tuple[str, ...] = ()  # after `frame`
    dtype: str = "float32"
    fill: float = np.nan
    extra: dict[str, Any] = field(default_factory=dict)

    @property
    def attributes(self) -> dict[str, Any]:
        """Its attributes, as xarray shows them."""
        return {"long_name": self.long_name, **({"units": self.units} if self.units else {}), **self.extra}


# Known before any frame is decoded. Units are never CF's time units, which xarray would turn into dates.
CLOCK = {
    "frame": Variable("frame of the recording", dtype="int64", fill=-1),
    "time": Variable("time since the recording's start", "s", dtype="float64"),
    "timestamp": Variable("the device's own clock"),
    "part": Variable("which video file", dtype="int16", fill=-1),
    "source_frame": Variable("frame of that file; -1 if it is not in it", dtype="int32", fill=-1),
}
_FLAGS = {"flag_values": [status.value for status in Status], "flag_meanings": " ".join(s.name.lower() for s in Status)}
# `status` is last because it is written last: it commits the rest of its row.
MEASURED = {
    "pupil_x": Variable("pupil centre, x", "px"),
    "pupil_y": Variable("pupil centre, y", "px"),
    "pupil_major": Variable("pupil major axis", "px"),
    "pupil_minor": Variable("pupil minor axis", "px"),
    "pupil_angle": Variable("direction of the major axis, from +x towards +y", "degree"),
    "pupil_confidence": Variable("mean likelihood of the pupil's keypoints"),
    "pupil_visible": Variable("share of the pupil between the lids"),
    "corners": Variable("eye corners", "px", ("corner", "space")),
    "lid_coefficients": Variable("lid polynomials in rising powers of u, in half-widths", None, ("lid", "power")),
    "lid_confidence": Variable("mean likelihood of the lid's keypoints", None, ("lid",)),
    "aperture": Variable("largest gap between the lids", "px"),
    "keypoints": Variable("the network's keypoints", "px", ("keypoint", "space")),
    "likelihood": Variable("likelihood of each keypoint", None, ("keypoint",)),
    "status": Variable("what became of the frame", dtype="uint8", fill=Status.NOT_PROCESSED.value, extra=_FLAGS),
}
ELLIPSE = ("pupil_x", "pupil_y", "pupil_major", "pupil_minor", "pupil_angle")


def labels(keypoints: tuple[str, ...]) -> dict[str, list[Any]]:
    """Return the labels along every dimension but `frame`."""
    return {
        "space": ["x", "y"],
        "corner": ["left", "right"],
        "lid": ["upper", "lower"],
        "power": [0, 1, 2, 3, 4],
        "keypoint": list(keypoints),
    }


@cache
def _blank_row(keypoints: tuple[str, ...]) -> Array:
    lengths = {name: len(values) for name, values in labels(keypoints).items()}
    fields = [(name, v.dtype, tuple(lengths[d] for d in v.dimensions)) for name, v in MEASURED.items()]
    row = np.zeros(1, np.dtype(fields, align=True))
    for name, variable in MEASURED.items():
        row[name] = variable.fill
    return row


def blank_rows(count: int, keypoints: tuple[str, ...], status: Status) -> Array:
    """Return records with one field per measured variable, in which nothing has been measured."""
    rows = _blank_row(keypoints).repeat(count)
    rows["status"] = status
    return rows


def count_statuses(statuses: Array) -> dict[str, int]:
    """Return how many rows have each status."""
    return {status.name.lower(): int(np.count_nonzero(statuses == status)) for status in Status}
