"""Rows into an eye's group, in any order, so that a kill at any instant leaves a store that can be resumed."""

import mmap
from typing import Any

import numpy as np
import zarr

from eyestream.compiled import Array
from eyestream.results.layout import MEASURED, ROWS_PER_CHUNK, Status, blank_rows


class EyeWriter:
    """Gathers rows into whole Zarr chunks, and writes each when it is full or when asked to.

    Zarr replaces a chunk's file atomically, and `status` is written last, so a row counts as processed
    only once all of its values are on disk.
    """

    def __init__(self, group: Any, keypoints: tuple[str, ...]) -> None:
        self._arrays: dict[str, zarr.Array[Any]] = {name: group[name] for name in MEASURED}
        self._blank = blank_rows(1, keypoints, Status.NOT_PROCESSED)
        self._open: dict[int, Array] = {}  # by first row
        self._changed: set[int] = set()
        self.status = np.array(self._arrays["status"][:])

    def put(self, rows: Array, records: Array) -> None:
        """Record the measurements of `rows`. One eye may have some already, if a kill came between the eyes."""
        new = self.status[rows] == Status.NOT_PROCESSED
        rows, records = rows[new], records[new]
        firsts = rows - rows % ROWS_PER_CHUNK
        for first in np.unique(firsts).tolist():
            if first not in self._open:
                self._open[first] = self._load(first)
            inside = firsts == first
            self._open[first][rows[inside] - first] = records[inside]
            self.status[rows[inside]] = records["status"][inside]
            self._changed.add(first)
            if Status.NOT_PROCESSED.value not in self.status[first : first + ROWS_PER_CHUNK]:
                self._write(first)
                del self._open[first]

    def flush(self) -> None:
        """Write the chunks that are only partly filled."""
        for first in sorted(self._changed):
            self._write(first)

    def _load(self, first: int) -> Array:
        status = self.status[first : first + ROWS_PER_CHUNK]
        # Mapped memory costs nothing until it is filled, and goes back to the system at once.
        records = np.frombuffer(mmap.mmap(-1, len(status) * self._blank.itemsize), self._blank.dtype)
        if (done := status != Status.NOT_PROCESSED).any():
            for name, array in self._arrays.items():
                records[name][done] = np.asarray(array[first : first + ROWS_PER_CHUNK])[done]
        return records

    def _write(self, first: int) -> None:
        records = self._open[first]
        records[self.status[first : first + ROWS_PER_CHUNK] == Status.NOT_PROCESSED] = self._blank
        for name, array in self._arrays.items():
            array[first : first + ROWS_PER_CHUNK] = np.ascontiguousarray(records[name])
        self._changed.discard(first)
