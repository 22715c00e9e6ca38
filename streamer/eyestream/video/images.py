"""Folders of numbered images, read as if they were a video."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xxhash
from natsort import natsorted

from eyestream.compiled import Array
from eyestream.errors import EyestreamError
from eyestream.video.packets import open_container
from eyestream.video.source import Picture, check_frame_size, narrow

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp"}
_NUMBER = re.compile(r"\d+")


def numbered_images(names: list[str]) -> list[list[str]]:
    """Return the sequences among a folder's file names, each in numeric order: names alike but for digits."""
    sequences = defaultdict(list)
    for name in names:
        if name[name.rfind(".") :].lower() in IMAGE_SUFFIXES and not name.startswith("."):
            sequences[_NUMBER.sub("#", name.lower())].append(name)
    return [natsorted(sequence) for pattern, sequence in sequences.items() if "#" in pattern]


@dataclass(frozen=True)
class ImageFolder:
    """Some or all of a folder's images."""

    path: Path
    names: list[str]
    first: int = 0  # the frame number of the first name

    @property
    def count(self) -> int:
        """How many images there are."""
        return len(self.names)

    @property
    def entry_points(self) -> Array:
        """Every image: each can be read on its own."""
        return np.arange(self.count)

    @property
    def digest(self) -> str:
        """A digest of the images' names, sizes and times of change."""
        stats = ((name, (self.path / name).stat()) for name in self.names)
        return xxhash.xxh3_128_hexdigest(repr([(name, s.st_size, s.st_mtime_ns) for name, s in stats]).encode())

    @property
    def places(self) -> Array:
        """Each image's place in the sequence. Gaps count only in names that otherwise go up in ones."""
        numbers = np.array([float(_NUMBER.findall(name.rpartition(".")[0])[-1]) for name in self.names])
        steps = np.diff(numbers)
        counts_frames = len(steps) and (steps > 0).all() and np.mean(steps == 1) >= 0.8 and steps.mean() < 2
        return (numbers - numbers[0]).astype(np.int32) if counts_frames else np.arange(self.count, dtype=np.int32)

    def span(self, first: int, stop: int) -> "ImageFolder":
        """Return the frames from `first` up to `stop`."""
        return ImageFolder(self.path.absolute(), self.names[first:stop], first)

    def decode(self, colour: bool) -> Iterator[Picture]:
        """Yield the images in order, grey or RGB, leaving out those that are damaged."""
        import cv2  # takes a fifth of a second, which videos need not pay

        flags = cv2.IMREAD_COLOR_RGB if colour else cv2.IMREAD_GRAYSCALE | cv2.IMREAD_ANYDEPTH
        for number, name in enumerate(self.names, self.first):
            content = np.fromfile(self.path / name, np.uint8)
            try:
                pixels = cv2.imdecode(content, flags | cv2.IMREAD_IGNORE_ORIENTATION)
            except cv2.error:
                continue
            if pixels is None:
                continue
            check_frame_size(self.path / name, pixels.shape[1], pixels.shape[0])
            if pixels.dtype not in (np.uint8, np.uint16):
                raise EyestreamError(f"{self.path / name}: its pixels are {pixels.dtype}; save them as 8 or 16 bits")
            yield Picture(number, np.atleast_3d(pixels if pixels.dtype == np.uint8 else narrow(pixels)))


def index_images(folder: Path) -> ImageFolder:
    """List the folder's one sequence of numbered images."""
    sequences = sorted(numbered_images([path.name for path in folder.iterdir()]), key=len, reverse=True)
    if len(sequences) > 1 and len(sequences[1]) > 1:
        raise EyestreamError(
            f"{folder}: it holds several image sequences, such as {sequences[0][0]} and {sequences[1][0]}; "
            "put each in a folder of its own"
        )
    images = ImageFolder(folder, sequences[0])
    try:
        with open_container(folder / images.names[0]) as container:
            header = container.streams.video[0].codec_context
            size = header.width, header.height
    except EyestreamError:  # a damaged first image gets its flagged row like any other
        return images
    check_frame_size(folder, *size)
    return images
