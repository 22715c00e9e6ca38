"""What every format is given."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

import pandas as pd
import xarray as xr

from eyestream.analysis.blinks import find_blinks
from eyestream.analysis.traces import eyes_of
from eyestream.results.layout import ROWS_PER_CHUNK


@dataclass(frozen=True, kw_only=True)
class Session:
    """What BIDS and NWB want to know, and a video does not say."""

    subject: str | None = None
    task: str = "eyetracking"
    species: str | None = None  # such as Homo sapiens or Mus musculus
    sex: str = "U"  # F, M, O or U
    age: str | None = None  # ISO 8601, such as P30Y or P90D
    session_start: datetime | None = None  # used if the recording has no wall clock


@dataclass(frozen=True)
class Request:
    """A result, and where to write it."""

    result: xr.DataTree
    output: Path
    overwrite: bool
    session: Session

    @cached_property
    def eyes(self) -> dict[str, xr.Dataset]:
        """Each eye, still on disk."""
        return eyes_of(self.result)

    @cached_property
    def blinks(self) -> pd.DataFrame:
        """The blinks at default settings."""
        return find_blinks(self.result)


def blocks(eye: xr.Dataset) -> Iterator[slice]:
    """Yield an eye's rows one stored chunk at a time, which keeps memory flat."""
    for first in range(0, eye.sizes["frame"], ROWS_PER_CHUNK):
        yield slice(first, first + ROWS_PER_CHUNK)
