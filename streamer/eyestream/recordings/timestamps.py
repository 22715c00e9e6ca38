"""Timestamp files: .npy arrays, Pupil Labs' .time files, and text columns."""

from pathlib import Path

import numpy as np

from eyestream.compiled import Array
from eyestream.errors import EyestreamError
from eyestream.recordings.recording import Stamps

# Without a stated unit, it is the one that puts the rate between 2 and 2,000 frames a second.
_SHORTEST_STEP_S = 0.00049


def read_seconds(path: Path) -> Stamps:
    """Read an .npy array of seconds."""
    return Stamps(_read_array(path), 1)


def read_nanoseconds(path: Path, dtype: str) -> Stamps:
    """Read a file of little-endian 64-bit nanoseconds."""
    return Stamps(np.fromfile(path, dtype), 10**9)


def read_timestamps(path: Path) -> Stamps:
    """Read a user's file of one time per frame, in s, ms, us or ns, or as ISO 8601 dates."""
    from eyestream.tables import TICKS_PER_SECOND  # brings pandas, which most runs can do without

    if path.suffix.lower() == ".time":
        return read_nanoseconds(path, "<i8")
    values, unit = (_read_array(path), None) if path.suffix.lower() == ".npy" else _read_column(path)
    steps = np.diff(values[np.isfinite(values)]).astype(float)
    if len(steps) and not np.median(steps) > 0:
        raise EyestreamError(
            f"{path}: most timestamps are no later than the one before. If a spreadsheet has rounded them, "
            "export them again with all their digits"
        )
    if unit:
        return Stamps(values, TICKS_PER_SECOND[unit])
    step = np.median(steps) if len(steps) else 0
    unit = next((u for u, ticks in reversed(TICKS_PER_SECOND.items()) if step / ticks >= _SHORTEST_STEP_S), "s")
    note = (
        f"{path.name} states no unit; read as {unit}, it gives {TICKS_PER_SECOND[unit] / step:.4g} frames a second"
        if unit != "s"
        else ""
    )
    return Stamps(values, TICKS_PER_SECOND[unit], note)


def _read_array(path: Path) -> Array:
    try:
        values: Array = np.atleast_1d(np.load(path).squeeze())
    except (OSError, ValueError, EOFError, AttributeError) as error:
        raise EyestreamError(f"{path}: {getattr(error, 'strerror', None) or 'not a readable .npy array'}") from error
    if values.ndim != 1 or values.dtype.kind not in "iuf":
        raise EyestreamError(
            f"{path}: timestamps must be one number per frame, not {values.dtype} of shape {values.shape}"
        )
    return values


def _read_column(path: Path) -> tuple[Array, str | None]:
    import pandas as pd

    from eyestream.tables import read_table, time_unit_in

    table = read_table(path)
    columns = [name for name in table.cells if "time" in str(name).lower()] or list(table.cells)
    if len(columns) > 1:  # a column that only counts the rows is not the time
        columns = [
            c for c in columns if not (pd.to_numeric(table.cells[c], errors="coerce").diff().iloc[1:] == 1).all()
        ]
    if len(columns) != 1:
        raise EyestreamError(f"{path}: cannot tell which of {table.listing()} is the time; keep only that column")
    column = str(columns[0])
    if table.cells[column].str.match(r"\d{4}-\d\d-\d\d[T ]").all():
        try:
            return pd.to_datetime(table.cells[column], format="ISO8601", utc=True).dt.as_unit("ns").astype(
                "int64"
            ).to_numpy(), "ns"
        except ValueError as error:
            raise EyestreamError(f"{path}: {str(error).splitlines()[0]}") from error
    return table.numbers(column), time_unit_in(column)
