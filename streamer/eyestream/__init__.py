"""Pupil ellipses, eyelid curves and blinks from eye video."""

import importlib
from typing import TYPE_CHECKING, Any

from eyestream.errors import EyestreamError

if TYPE_CHECKING:
    from eyestream.pipeline.api import track, track_many
    from eyestream.pipeline.tracker import Tracker
    from eyestream.results.curves import lid_curves
    from eyestream.results.reading import open

__version__ = "0.1.0"
__all__ = ["EyestreamError", "Tracker", "lid_curves", "open", "track", "track_many"]

# Imported on first use: together they take seconds, and `eyestream --help` needs none of them.
_HOMES = {
    "Tracker": "pipeline.tracker",
    "lid_curves": "results.curves",
    "open": "results.reading",
    "track": "pipeline.api",
    "track_many": "pipeline.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'eyestream' has no attribute {name!r}")
    return getattr(importlib.import_module(f"eyestream.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
