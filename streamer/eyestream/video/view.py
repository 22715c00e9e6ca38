"""The part of a frame that a model sees: cropped, turned upright and resized, and the way back."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from eyestream.compiled import Array
from eyestream.video.crops import Crops
from eyestream.video.resizing import resize

ROTATIONS = (0, 90, 180, 270)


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
    levels = _levels(studio_range)
    if size is None:
        frames = np.array(crops.pictures)
        if studio_range:
            frames = np.frombuffer(bytearray(frames).translate(levels.tobytes()), np.uint8).reshape(crops.shape)
    else:
        frames = resize(crops, size[::-1] if rotation % 180 else size, levels)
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
