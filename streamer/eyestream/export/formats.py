"""Choosing the format."""

import importlib
import os
from pathlib import Path
from typing import Any

import xarray as xr

from eyestream.errors import EyestreamError, missing_extra
from eyestream.export.request import Request, Session
from eyestream.results.reading import open as open_result

_WRITERS = {
    "csv": ("flat", "write_csv"),
    "parquet": ("flat", "write_parquet"),
    "dlc": ("deeplabcut", "write"),
    "pupil": ("pupil_labs", "write"),
    "bids": ("bids", "write"),
    "nwb": ("nwb", "write"),
}


def export_result(
    result: xr.DataTree | str | os.PathLike[str],
    to: str,
    output: str | os.PathLike[str],
    overwrite: bool = False,
    **session: Any,
) -> list[Path]:
    """Write a result as csv, parquet, dlc, pupil, bids or nwb, and return the files written.

    `session` takes the fields of `Session`, for BIDS and NWB. docs/exports.md describes each format.
    """
    if to not in _WRITERS:
        raise EyestreamError(f"--to {to} is unknown: use {', '.join(_WRITERS)}")
    tree = result if isinstance(result, xr.DataTree) else open_result(result)
    module, function = _WRITERS[to]
    try:
        write = getattr(importlib.import_module(f"eyestream.export.{module}"), function)
    except ModuleNotFoundError as error:
        raise missing_extra(f"--to {to}", "formats") from error
    written: list[Path] = write(Request(tree, Path(output), overwrite, Session(**session)))
    return written
