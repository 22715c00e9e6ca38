"""What a recording consists of, whichever device made it."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from eyestream.compiled import Array


@dataclass(frozen=True)
class Stamps:
    """A device's own time for each frame."""

    values: Array
    ticks_per_second: int
    note: str = ""  # anything that had to be inferred


@dataclass(frozen=True)
class Part:
    """One video file or image folder, and the file of its timestamps if it has one."""

    frames: Path
    timestamps: Path | None = None


@dataclass(frozen=True)
class Eye:
    """One eye that a camera shows."""

    name: str
    columns: tuple[float, float] = (0, 1)  # its share of the frame's width
    usual_rotation: int | None = 0  # what turns it upright on this device, if that is known


@dataclass(frozen=True)
class Camera:
    """One camera's files in order, and the eyes in them."""

    parts: tuple[Part, ...]
    eyes: tuple[Eye, ...]
    read_stamps: Callable[[Path], Stamps]


@dataclass(frozen=True)
class Recording:
    """A recording's files, found but not yet read."""

    path: Path
    device: str
    cameras: tuple[Camera, ...]
    start: int | float | None = None  # on the timestamps' clock
    start_unix_s: float | None = None  # the same moment on the wall clock


def read_info(path: Path) -> dict[str, Any]:
    """Return a recording's JSON metadata; nothing if it is missing or damaged, as frames do not depend on it."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
