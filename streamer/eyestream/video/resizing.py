"""Resizing a batch of pictures in one call. OpenCV's exact area mean takes several times as long."""

from functools import lru_cache
from typing import Any, cast

import numba
import numpy as np
from numba.extending import intrinsic

from eyestream.compiled import Array, compiled
from eyestream.video.crops import Crops, rows_at

_WEIGHT_BITS = 8  # a byte times a weight then fits 16 bits
_LANES = 4  # 16-bit numbers in a 64-bit word
_TOP_BYTE = 56


def resize(crops: Crops, size: tuple[int, int], levels: Array) -> Array:
    """Return the crops at (width, height), as an area mean or linear when enlarging, looked up in 256 `levels`."""
    (count, height, width, channels), (new_width, new_height) = crops.shape, size
    resized = np.empty((count, new_height, new_width * channels), np.uint8)
    _resize(crops.places, *_taps(height, new_height), *_packed_taps(width, new_width, channels), levels, resized)
    return resized.reshape(count, new_height, new_width, channels)


@lru_cache
def _taps(old: int, new: int) -> tuple[Array, Array]:
    """Return which old pixels make each new one, and their weights."""
    footprint = max(old / new, 1)
    left = (np.arange(new)[:, None] + 0.5) * old / new - footprint / 2
    edges = np.floor(left) + np.arange(np.ceil(footprint) + 2)
    covered = np.round(((edges - left) / footprint).clip(0, 1) * 2**_WEIGHT_BITS)
    return edges[:, :-1].clip(0, old - 1).astype(np.uint32), np.diff(covered).astype(np.uint16)


@lru_cache
def _packed_taps(old: int, new: int, channels: int) -> tuple[Array, Array]:
    """Return where in an old row each new value starts, and (word, value) weights, each word's in reverse."""
    columns, weights = _taps(old, new)
    offsets = (columns - columns[:, :1]) * channels
    spread = np.zeros((new, max(offsets.max() // _LANES + 1, 2), _LANES), np.uint16)
    np.add.at(spread.reshape(new, -1), (np.arange(new)[:, None], offsets), weights)
    words = spread[..., ::-1].repeat(channels, 0).view(np.uint64)[..., 0]
    return (columns[:, :1] * channels + np.arange(channels, dtype=np.uint32)).ravel(), words.T.copy()


@cast(Any, intrinsic)  # type: ignore[untyped-decorator]
def _word_at(_: Any, line: Any, index: Any) -> Any:
    """Read four 16-bit numbers of a line as one word, from any of them on."""

    def load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        place = builder.gep(context.make_array(line)(context, builder, values[0]).data, [values[1]])
        return builder.load(builder.bitcast(place, context.get_value_type(numba.uint64).as_pointer()), align=2)

    return numba.uint64(line, numba.intp), load


@compiled
def _resize(
    places: Array, rows: Array, row_weights: Array, starts: Array, words: Array, levels: Array, resized: Array
) -> None:
    """Add up whole rows, which vectorises, and then neighbours along the result, four to a multiplication.

    A word of four pixels times a word of their weights in reverse has the weighted sum in its top 16 bits.
    """
    length, half, word_half = rows_at(places, 0)[1], 1 << (_WEIGHT_BITS - 1), 1 << (_TOP_BYTE - 1)
    totals, line = np.full(length, half, np.uint16), np.zeros(length + _LANES * len(words), np.uint16)
    further = np.full(len(starts), word_half, np.uint64)  # beyond two words, which shrink up to sevenfold
    for frame in range(len(resized)):
        lines, _ = rows_at(places, frame)
        for y in range(len(rows)):
            for tap in range(rows.shape[1]):
                row, weight = rows[y, tap], row_weights[y, tap]
                for x in range(length if weight else 0):
                    totals[x] += lines[row, x] * weight
            for x in range(length):
                line[x], totals[x] = totals[x] >> _WEIGHT_BITS, half
            if len(words) > 2:
                further[:] = word_half
            for word in range(2, len(words)):
                for x in range(len(starts)):
                    further[x] += _word_at(line, starts[x] + _LANES * word) * words[word, x]
            for x in range(len(starts)):
                nearest = _word_at(line, starts[x]) * words[0, x] + _word_at(line, starts[x] + _LANES) * words[1, x]
                resized[frame, y, x] = levels[(nearest + further[x]) >> np.uint64(_TOP_BYTE)]
