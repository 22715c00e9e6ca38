"""Timestamp files: .npy arrays, Pupil Labs' .time files, and text columns."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from eyestream.compiled import Array
from eyestream.errors import EyestreamError
from eyestream.recordings.recording import Stamps

if TYPE_CHECKING:
    from eyestream.tables import Table

_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_UNIT_WORDS = {
    "ms": r"ms|msecs?|millis\w*",
    "us": r"[uµμ]s|usecs?|micros\w*",
    "ns": r"ns|nanos\w*",
    "s": "s|secs?|seconds",
}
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
    if path.suffix.lower() == ".time":
        return read_nanoseconds(path, "<i8")
    if path.suffix.lower() == ".npy":
        return _with_unit(path, _read_array(path), None)
    from eyestream.tables import read_table  # brings pandas, which most runs can do without

    return table_stamps(read_table(path))


def table_stamps(table: "Table", column: str | None = None, unit: str | None = None) -> Stamps:
    """Return a table's times. The column and its unit are worked out unless they are given."""
    if column is None:
        columns = [name for name in table.cells.columns if "time" in name.lower()]
        if len(columns) != 1:
            columns = [name for name in columns or table.cells.columns if not table.counts_rows(name)]
        if len(columns) != 1:
            raise EyestreamError(
                f"{table.path}: cannot tell which of {table.listing()} is the time; "
                "only its heading may have 'time' in it"
            )
    column = table.column(column or columns[0])
    if (dates := table.nanoseconds(column)) is not None:
        return _with_unit(table.path, dates, "ns")
    return _with_unit(table.path, table.numbers(column), unit or _unit_in(column))


def _unit_in(heading: str) -> str | None:
    """Return the unit that a heading such as 'Timestamp [ms]' states."""
    return next(
        (unit for unit, words in _UNIT_WORDS.items() if re.search(rf"(?<![^\W_])({words})(?![^\W_])", heading.lower())),
        None,
    )


def _with_unit(path: Path, values: Array, unit: str | None) -> Stamps:
    known = values[np.isfinite(values)]
    if not len(known):
        raise EyestreamError(f"{path}: it holds no times")
    steps: Array = np.diff(known.astype(np.int64) if known.dtype.kind == "u" else known)
    if len(steps) and not np.median(steps) > 0:
        raise EyestreamError(
            f"{path}: most timestamps are no later than the one before. If a spreadsheet has rounded them, "
            "export them again with all their digits"
        )
    if unit:
        if unit not in _TICKS_PER_SECOND:
            raise EyestreamError(f"the time unit must be s, ms, us or ns, not {unit}")
        return Stamps(values, _TICKS_PER_SECOND[unit])
    step = float(np.median(steps)) if len(steps) else 0
    for unit, ticks in reversed(_TICKS_PER_SECOND.items()):
        if ticks > 1 and step / ticks >= _SHORTEST_STEP_S:
            return Stamps(
                values,
                ticks,
                f"{path.name} states no unit; read as {unit}, it gives {ticks / step:.4g} frames a second",
            )
    return Stamps(values, 1)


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
