"""The part of a frame that a model sees: cropped, turned upright and resized, and the way back."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from eyestream.compiled import Array, compiled
from eyestream.video.crops import Crops, rows_at

ROTATIONS = (0, 90, 180, 270)
_WEIGHT_BITS = 8  # a byte times a weight then fits 16 bits, which vectorises best


class Box(NamedTuple):
    """A rectangle of whole pixels; x and y are its first column and row."""

    x: int
    y: int
    width: int
    height: int

    def fits(self, width: int, height: int) -> bool:
        """Tell whether the box is not empty and lies inside a frame of this size."""
        return 0 <= self.x < self.x + self.width <= width and 0 <= self.y < self.y + self.height <= height

    def cut(self, pixels: Array) -> Array:
        """Return the box's part of a (height, width, ...) picture."""
        return pixels[self.y : self.y + self.height, self.x : self.x + self.width]


@dataclass(frozen=True)
class View:
    """Where an eye is in the stored frames, and which way up."""

    crop: Box | None = None  # None is the whole frame
    rotation: int = 0  # degrees clockwise that turn the eye upright
    zoom_each: bool = False  # for stills of mixed sizes, which share no crop: look closer at each small eye

    @classmethod
    def recorded(cls, attributes: Mapping[str, Any]) -> "View":
        """Return the view that an eye's group in a result was tracked through."""
        return cls(
            attributes["crop"] and Box(*attributes["crop"]), attributes["rotation"], attributes.get("zoom_each", False)
        )

    def box(self, width: int, height: int) -> Box:
        """Return the crop for a frame of this size; an odd-sized still that it does not fit is taken whole."""
        return self.crop if self.crop and self.crop.fits(width, height) else Box(0, 0, width, height)


def model_input(crops: Crops | Array, rotation: int, size: tuple[int, int] | None, studio_range: bool = False) -> Array:
    """Turn and resize (frame, height, width, channel) crops to a model's (width, height), if it has one."""
    crops = crops if isinstance(crops, Crops) else Crops(crops)
    count, height, width, channels = crops.shape
    if size is None:
        frames = np.array(crops.pictures)
        if studio_range:
            frames = np.frombuffer(bytearray(frames).translate(_levels(True).tobytes()), np.uint8).reshape(crops.shape)
    else:
        new_width, new_height = size[::-1] if rotation % 180 else size
        frames = np.empty((count, new_height, new_width, channels), np.uint8)
        _resize(crops.places, *_taps(height, new_height), *_taps(width, new_width), _levels(studio_range), frames)
    return np.ascontiguousarray(np.rot90(frames, -rotation // 90, (1, 2))) if rotation else frames


def to_crop_pixels(keypoints: Array, rotation: int, input_shape: tuple[int, ...], crop_shape: tuple[int, ...]) -> None:
    """Map (frame, keypoint, x y ...) from a model's input back to the crop, in place, centre to centre."""
    x, y = (keypoints[..., 0] + 0.5) / input_shape[2], (keypoints[..., 1] + 0.5) / input_shape[1]
    for _ in range(rotation // 90):
        x, y = y, 1 - x
    keypoints[..., 0], keypoints[..., 1] = x * crop_shape[2] - 0.5, y * crop_shape[1] - 0.5


@lru_cache
def _levels(studio_range: bool) -> Array:
    levels = np.arange(256)
    return (((levels - 16) * 255 / 219).round().clip(0, 255) if studio_range else levels).astype(np.uint8)


@lru_cache
def _taps(old: int, new: int) -> tuple[Array, Array]:
    """Return which old pixels make each new one, and their weights: an area mean, or linear when enlarging."""
    footprint = max(old / new, 1)
    left = (np.arange(new)[:, None] + 0.5) * old / new - footprint / 2
    edges = np.floor(left) + np.arange(np.ceil(footprint) + 2)
    covered = np.round(((edges - left) / footprint).clip(0, 1) * 2**_WEIGHT_BITS)
    return edges[:, :-1].clip(0, old - 1).astype(np.uint32), np.diff(covered).astype(np.uint16)


@compiled
def _resize(
    places: Array, rows: Array, row_weights: Array, columns: Array, column_weights: Array, levels: Array, resized: Array
) -> None:
    """Resize a whole batch in one call. OpenCV's exact area mean takes several times as long.

    Both passes add up whole rows, which vectorises, so the picture is transposed in between: four 16-bit
    rows at a time, as one 64-bit word.
    """
    count, new_height, new_width, channels = resized.shape
    length, words, new_lines = rows_at(places, 0)[1], -(-new_height // 4), resized.reshape(count, new_height, -1)
    four, packed = np.empty((4, length), np.uint16), np.empty(length, np.uint64)
    transposed_words = np.empty((length, words), np.uint64)
    transposed, column = transposed_words.view(np.uint16), np.empty(4 * words, np.uint32)
    for frame in range(count):
        lines, _ = rows_at(places, frame)
        for word in range(words):
            four[:] = 0
            for lane in range(min(4, new_height - 4 * word)):
                for tap in range(rows.shape[1]):
                    row, weight = rows[4 * word + lane, tap], row_weights[4 * word + lane, tap]
                    for x in range(length if weight else 0):
                        four[lane, x] += lines[row, x] * weight
            for x in range(length):
                packed[x] = (
                    np.int64(four[0, x])
                    | np.int64(four[1, x]) << 16
                    | np.int64(four[2, x]) << 32
                    | np.int64(four[3, x]) << 48
                )
            for x in range(length):
                transposed_words[x, word] = packed[x]
        for new_x in range(new_width):
            for channel in range(channels):
                column[:] = 1 << (2 * _WEIGHT_BITS - 1)
                for tap in range(columns.shape[1]):
                    old, weight = np.uint32(columns[new_x, tap] * channels + channel), column_weights[new_x, tap]
                    for y in range(len(column) if weight else 0):
                        column[y] += transposed[old, y] * weight
                new = np.uint32(new_x * channels + channel)
                for y in range(new_height):
                    new_lines[frame, y, new] = levels[np.uint8(column[y] >> (2 * _WEIGHT_BITS))]
