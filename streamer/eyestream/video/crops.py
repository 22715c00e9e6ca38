"""Pictures that compiled code reads where the decoder left them. Copying them into one array costs 4% of a run."""

from collections.abc import Iterable
from typing import Any

import numba
import numpy as np
from numba.extending import intrinsic

from eyestream.compiled import Array, compiled

_BYTE = np.dtype(np.uint8)


class Crops:
    """(height, width, channel) byte pictures of one size.

    `places` has a row for each, which `rows_at` turns back into pixels for as long as this object lives.
    """

    def __init__(self, pictures: Iterable[Array]) -> None:
        self.pictures = list(pictures)
        self.shape = (len(self.pictures), *self.pictures[0].shape)
        self.places = np.empty((len(self.pictures), 4), np.intp)
        for number, picture in enumerate(self.pictures):
            if picture.shape != self.shape[1:] or picture.dtype != _BYTE:
                raise ValueError("crops must be bytes, and of one size")
            if not _locate(picture, self.places, number):
                self.pictures[number] = picture.copy()
                _locate(self.pictures[number], self.places, number)


@numba.njit(cache=True)  # too short to let go of the GIL for
def _locate(picture: Array, places: Array, number: int) -> bool:
    """Note where a picture is, and tell whether each of its rows is one run of bytes."""
    (height, width, channels), (row_step, pixel_step, channel_step) = picture.shape, picture.strides
    place = places[number]
    place[0], place[1], place[2], place[3] = picture.ctypes.data, row_step, height, width * channels
    return row_step >= width * channels and pixel_step == channels and (channel_step == 1 or channels == 1)


@intrinsic
def _pointer(_: Any, address: Any) -> Any:
    kind = numba.types.CPointer(numba.uint8)
    return kind(address), lambda context, builder, _, values: builder.inttoptr(values[0], context.get_value_type(kind))


@compiled
def rows_at(places: Array, picture: int) -> tuple[Array, int]:
    """Return a picture's rows, and how many bytes at the start of each belong to it. The rest must not be read."""
    address, row_step, height, length = places[picture]
    return numba.carray(_pointer(address), (height, row_step)), length  # type: ignore[attr-defined, call-arg]
