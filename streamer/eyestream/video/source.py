"""What videos and image folders have in common."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Protocol

from eyestream.compiled import Array
from eyestream.errors import EyestreamError

MAX_FRAME_SIDE = 16_384
MAX_FRAME_PIXELS = 100_000_000  # three times 8K


class Picture(NamedTuple):
    """One decoded frame."""

    number: int  # counted from the start of its file or folder
    pixels: Array  # (height, width, channel) bytes
    studio_range: bool = False  # black is 16 and white 235


class Span(Protocol):
    """A run of frames that can be decoded on its own, in any thread or process that sees the files."""

    def decode(self, colour: bool) -> Iterator[Picture]:
        """Yield the frames in order, grey or RGB, leaving out those that are damaged."""


class FrameSource(Protocol):
    """A video or an image folder that has been indexed."""

    @property
    def path(self) -> Path:
        """The file or folder."""

    @property
    def count(self) -> int:
        """How many frames are really there."""

    @property
    def entry_points(self) -> Array:
        """The frames at which decoding can start cheaply, in order, from 0."""

    def span(self, first: int, stop: int) -> Span:
        """Return the frames from `first` up to `stop`."""


def check_frame_size(path: Path, width: int, height: int) -> None:
    """Refuse frames far beyond any camera's, before memory is spent on them."""
    if max(width, height) > MAX_FRAME_SIDE or width * height > MAX_FRAME_PIXELS:
        raise EyestreamError(
            f"{path}: frames of {width}x{height} are beyond the limit of {MAX_FRAME_SIDE:,} pixels a side "
            f"and {MAX_FRAME_PIXELS // 10**6} megapixels; crop or shrink them first"
        )


def narrow(pixels: Array) -> Array:
    """Turn 16-bit pixels into bytes, keeping the top eight bits that the frame uses.

    Cameras often put 10 or 12 bits at the bottom of 16, which plain scaling would turn nearly black.
    """
    return (pixels >> max(int(pixels.max()).bit_length() - 8, 0)).astype("uint8")
