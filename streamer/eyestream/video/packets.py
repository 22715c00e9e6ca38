"""Compressed frames from a video file, from any position, without trusting the container's seeking."""

import contextlib
import io
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import av
from av.container import InputContainer

from eyestream.compiled import Array
from eyestream.errors import EyestreamError
from eyestream.video.source import MAX_FRAME_PIXELS

Packet = Any
_BUFFERED_BYTES = 48 * 2**20  # a longer run is streamed from a file handle of its own
# Tags are often not UTF-8. PyAV 18, the last for Python 3.11, fails on them unless told not to.
_LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
_READ_BYTES = 2**18  # each read lets go of the GIL, so few large ones are cheaper
_NEAR_PACKETS = 1000  # reading past this many costs less than a seek


def open_container(path: Path) -> InputContainer:
    """Open a file that holds video, or say why it does not."""
    try:
        # The pixel limit stops FFmpeg from decoding a giant frame just to describe it.
        container = av.open(path.absolute(), options={"max_pixels": str(2 * MAX_FRAME_PIXELS)}, **_LENIENT_TAGS)
    except (av.FFmpegError, OSError) as error:
        if isinstance(error, FileNotFoundError | PermissionError):
            raise EyestreamError(f"{path}: {error.strerror}") from error
        if path.stat().st_size == 0:
            raise EyestreamError(f"{path}: the file is empty") from error
        raise EyestreamError(
            f"{path}: not a video, or cut short before its index was written ({error.strerror})"
        ) from error
    # FFmpeg will gladly render a text file as video.
    if not container.streams.video or container.format.name in ("tty", "bin"):
        container.close()
        raise EyestreamError(f"{path}: not a video: it has no picture stream")
    return container


def frame_packets(container: InputContainer) -> Iterator[Packet]:
    """Yield the video's packets from the current position, up to the end or to damage that stops FFmpeg."""
    with contextlib.suppress(av.InvalidDataError, av.EOFError):
        for packet in container.demux(container.streams.video[0]):
            if packet.size:
                yield packet


@dataclass(frozen=True)
class Bookmark:
    """How to find one packet again."""

    number: int  # counted from the start of the file
    position: int | None  # its byte offset, if that tells it from all others
    stamp: int | None  # a time to seek to


class PacketReader:
    """An open video, positioned between two packets."""

    def __init__(self, path: Path) -> None:
        self.path, self._next = path, 0
        self._rewind()

    def read(self, start: Bookmark, count: int) -> Iterator[Packet]:
        """Yield `count` packets, beginning with the one at `start`."""
        if not 0 <= start.number - self._next <= _NEAR_PACKETS and (found := self._seek(start)) is not None:
            self._next, count = start.number + 1, count - 1
            yield found
        else:
            if start.number < self._next:
                self._rewind()
            self._next += sum(1 for _ in islice(self._packets, start.number - self._next))
        for packet in islice(self._packets, count):
            self._next += 1
            yield packet

    def close(self) -> None:
        """Release the file."""
        self._container.close()

    def _rewind(self) -> None:
        self._container = open_container(self.path)
        self._packets, self._next = frame_packets(self._container), 0

    def _seek(self, start: Bookmark) -> Packet | None:
        """Seek by time, then by byte, and believe neither until the wanted packet turns up."""
        if start.position is None or start.number == 0:
            return None
        for target, by_byte in ((start.stamp, False), (start.position, True)):
            if target is None:
                continue
            try:
                self._container.seek(target, stream=self._container.streams.video[0], unsupported_byte_offset=by_byte)
            except av.FFmpegError:
                continue
            self._packets = frame_packets(self._container)
            packet = next((packet for packet in self._packets if (packet.pos or 0) >= start.position), None)
            if packet is not None and packet.pos == start.position:
                return packet
        self._rewind()
        return None


class SharedReader:
    """One open file for all of a process's decoders. Chunks come in order, so it seldom has to seek."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._reader: PacketReader | None = None
        self._digest = ""

    def read(self, path: Path, digest: str, start: Bookmark, count: int) -> list[Packet]:
        """Return packets of the file whose content has `digest`."""
        with self._lock:
            reader, self._reader = self._reader, None  # after an error, its position is unknown
            if reader is None or (reader.path, self._digest) != (path, digest):
                reader = PacketReader(path)
            packets = list(reader.read(start, count))
            self._reader, self._digest = reader, digest
            return packets

    def close(self) -> None:
        """Release the file."""
        with self._lock:
            if self._reader:
                self._reader.close()
            self._reader = None


shared_reader = SharedReader()


@dataclass(frozen=True)
class DemuxedRun:
    """Consecutive packets that FFmpeg has to find."""

    path: Path
    digest: str
    start: Bookmark
    count: int
    size: int  # about how many bytes

    def __iter__(self) -> Iterator[Packet]:
        if self.size > _BUFFERED_BYTES:
            return PacketReader(self.path).read(self.start, self.count)
        return iter(shared_reader.read(self.path, self.digest, self.start, self.count))


@dataclass(frozen=True)
class StoredRun:
    """Packets that lie whole in the file, as in MP4 and AVI. This spares FFmpeg's index: 44 MB for an hour."""

    path: Path
    positions: Array
    sizes: Array

    def __iter__(self) -> Iterator[Packet]:
        with io.BufferedReader(io.FileIO(self.path), _READ_BYTES) as file:
            for position, size in zip(self.positions.tolist(), self.sizes.tolist(), strict=True):
                packet: Any = av.Packet(size)  # with the padding that decoders read into
                file.seek(position)
                packet.is_corrupt = file.readinto(packet) < size
                yield packet


def with_palette(packets: Iterable[Packet], path: Path) -> Iterator[Packet]:
    """Hand on the palette that comes only with a file's very first packet."""
    with open_container(path) as container:
        palette = next(frame_packets(container)).get_sidedata("palette")
    for index, packet in enumerate(packets):
        if index == 0 and palette and not packet.has_sidedata("palette"):
            palette.to_packet(packet)
        yield packet
