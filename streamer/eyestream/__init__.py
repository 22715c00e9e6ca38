"""Pupil ellipses, eyelid curves and blinks from eye video."""

import importlib
from typing import TYPE_CHECKING, Any

from eyestream.errors import EyestreamError

if TYPE_CHECKING:
    from eyestream.analysis.blink_summary import summarize_blinks
    from eyestream.analysis.blinks import find_blinks
    from eyestream.analysis.openness import read_openness
    from eyestream.analysis.pupil import clean_pupil
    from eyestream.export.formats import export_result
    from eyestream.inference.roles import Naming
    from eyestream.pipeline.api import track, track_many
    from eyestream.pipeline.refitting import fit
    from eyestream.pipeline.tracker import Tracker
    from eyestream.report.overlay import write_overlay
    from eyestream.report.page import write_report
    from eyestream.results.curves import lid_curves
    from eyestream.results.reading import open

__version__ = "0.1.0"
__all__ = [
    "EyestreamError",
    "Naming",
    "Tracker",
    "clean_pupil",
    "export_result",
    "find_blinks",
    "fit",
    "lid_curves",
    "open",
    "read_openness",
    "summarize_blinks",
    "track",
    "track_many",
    "write_overlay",
    "write_report",
]

# Imported on first use: together they take seconds, and `eyestream --help` needs none of them.
_HOMES = {
    "Naming": "inference.roles",
    "Tracker": "pipeline.tracker",
    "clean_pupil": "analysis.pupil",
    "export_result": "export.formats",
    "find_blinks": "analysis.blinks",
    "fit": "pipeline.refitting",
    "lid_curves": "results.curves",
    "open": "results.reading",
    "read_openness": "analysis.openness",
    "summarize_blinks": "analysis.blink_summary",
    "track": "pipeline.api",
    "track_many": "pipeline.api",
    "write_overlay": "report.overlay",
    "write_report": "report.page",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'eyestream' has no attribute {name!r}")
    return getattr(importlib.import_module(f"eyestream.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
