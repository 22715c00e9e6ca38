"""Eye openness from another tracker's table, in the shape of a result."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import xarray as xr

from eyestream.errors import EyestreamError
from eyestream.recordings.timestamps import table_stamps
from eyestream.tables import read_table


def read_openness(
    path: str | os.PathLike[str],
    time: str | None = None,
    time_unit: str | None = None,
    openness: str | Sequence[str] = (),
) -> xr.DataTree:
    """Read a table of time and openness, as a tree with a group per openness column.

    Parameters
    ----------
    time, openness
        Column names. By default, the one with "time" in its name, and those with "open" or "aperture".
    time_unit
        s, ms, us or ns. By default the heading's, or the one that gives 2 to 2,000 samples a second.

    Times count from the first row. Empty cells and negative values, a common code for lost, become NaN.
    """
    table = read_table(Path(path))
    stamps = table_stamps(table, time, time_unit)
    named = [table.column(name) for name in ([openness] if isinstance(openness, str) else openness)]
    columns = named or [
        name for name in table.cells.columns if any(word in name.lower() for word in ("open", "aperture"))
    ]
    if not columns:
        raise EyestreamError(f"{path}: cannot tell which of {table.listing()} is the openness; name it with --openness")
    seconds = (stamps.values - stamps.values[np.isfinite(stamps.values).argmax()]) / stamps.ticks_per_second
    coordinates = {"frame": np.arange(len(seconds)), "time": ("frame", seconds)}
    eyes = {}
    for column in columns:
        values = table.numbers(column)
        # A slash would nest the groups, so it becomes its look-alike.
        eyes[column.replace("/", "\N{DIVISION SLASH}")] = xr.Dataset(
            {"aperture": ("frame", np.where(values < 0, np.nan, values))}, coordinates
        )
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs={"notes": [stamps.note] if stamps.note else []}), **eyes})
