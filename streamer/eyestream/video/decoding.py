"""Packets to pictures. A frame that is damaged, or built on a damaged one, is left out."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import av
import numpy as np
import simplejpeg
from av.video.frame import VideoFrame

from eyestream.compiled import Array
from eyestream.video.packets import Bookmark, Packet, PacketReader, shared_reader
from eyestream.video.source import Picture, narrow

_BUFFERED_BYTES = 48 * 2**20  # a span with more is streamed from a file handle of its own
_REORDERED_FRAMES = 8  # how many frames may be shown before one that they are built on
_COPIED_FIELDS = ("width", "height", "extradata", "pix_fmt", "bits_per_coded_sample")
_FULL_RANGE = 2  # FFmpeg's AVCOL_RANGE_JPEG


@dataclass(frozen=True)
class Codec:
    """What it takes to start a decoder without opening the file."""

    name: str
    fields: dict[str, Any]
    reorders: bool
    packet_bytes: int  # on average

    @classmethod
    def of(cls, context: Any, packet_bytes: int) -> "Codec":
        """Describe an open stream's decoder."""
        fields = {name: value for name in _COPIED_FIELDS if (value := getattr(context, name))}
        if context.name != "rawvideo":  # whose tag is no text, and adds nothing to the pixel format
            fields["codec_tag"] = context.codec_tag
        return cls(context.name, fields, bool(context.has_b_frames), packet_bytes)

    def start(self) -> Any:
        """Return a single-threaded decoder that reports damage instead of painting over it."""
        decoder = av.CodecContext.create(self.name, "r")
        for name, value in self.fields.items():
            setattr(decoder, name, value)
        decoder.thread_count = 1
        decoder.options = {"err_detect": "crccheck+explode"}
        return decoder

    def decodes_alone(self, packet: Packet) -> bool:
        """Tell whether a keyframe is a whole picture. With intra refresh it is only the start of one."""
        decoder = self.start()
        try:
            return any(not frame.is_corrupt for frame in decoder.decode(packet) + decoder.decode(None))
        except av.FFmpegError:
            return False


@dataclass(frozen=True)
class VideoSpan:
    """The packets that some frames of a video need."""

    path: Path
    digest: str
    codec: Codec
    start: Bookmark
    frame_numbers: Array  # per packet
    keys: Array  # the packets that are keyframes, counted from `start`
    wanted: range
    reordered_blindly: bool

    def decode(self, colour: bool) -> Iterator[Picture]:
        """Yield the frames in order, grey or RGB, leaving out those that are damaged."""
        count = len(self.frame_numbers)
        packets: Iterable[Packet]
        if count * self.codec.packet_bytes <= _BUFFERED_BYTES:
            packets = shared_reader.read(self.path, self.digest, self.start, count)
        else:
            packets = PacketReader(self.path).read(self.start, count)
        if self.codec.name == "mjpeg" and not colour:
            yield from self._grey_jpegs(packets)
            return
        for number, frame in self._intact_frames(packets):
            if number in self.wanted:
                yield _picture(number, frame, colour)

    def _grey_jpegs(self, packets: Iterable[Packet]) -> Iterator[Picture]:
        """Decode with libjpeg-turbo, which skips the colour planes. FFmpeg judges what that refuses."""
        shape = (self.codec.fields["height"], self.codec.fields["width"], 1)
        for number, packet in zip(self.frame_numbers.tolist(), packets, strict=False):
            if number not in self.wanted:
                continue
            try:
                pixels = simplejpeg.decode_jpeg(packet, "GRAY", buffer=np.empty(shape, np.uint8))
            except ValueError:
                pixels = None
            if pixels is not None and pixels.shape == shape:
                yield Picture(number, pixels)
            else:
                yield from (_picture(number, frame, False) for frame in _decode(self.codec.start(), packet) or [])

    def _intact_frames(self, packets: Iterable[Packet]) -> Iterator[tuple[int, VideoFrame]]:
        """Yield frames with their numbers. Damage spoils every later packet up to the next keyframe."""
        count, numbers, keys = len(self.frame_numbers), self.frame_numbers.tolist(), self.keys.tolist()
        group_of = (np.searchsorted(self.keys, np.arange(count), "right") - 1).tolist()
        first_damaged, shown = [count] * len(keys), [0] * len(keys)  # per group
        held: deque[tuple[int, int, VideoFrame]] = deque()
        hold = _REORDERED_FRAMES if self.codec.reorders else 0

        def release(keep: int) -> Iterator[tuple[int, VideoFrame]]:
            while len(held) > keep:
                place, index, frame = held.popleft()
                if max(place, index) < first_damaged[group_of[index]]:
                    yield numbers[place], frame

        for index, frame in self._frames_by_packet(packets):
            group = group_of[index]
            if frame is None or frame.is_corrupt:
                first_damaged[group] = min(first_damaged[group], index)
            else:
                held.append((keys[group] + shown[group] if self.reordered_blindly else index, index, frame))
                shown[group] += 1
                yield from release(hold)
        yield from release(0)

    def _frames_by_packet(self, packets: Iterable[Packet]) -> Iterator[tuple[int, VideoFrame | None]]:
        """Yield each frame, or None for a failure, with the index of its packet."""
        decoder = self.codec.start()
        for index, packet in enumerate(packets):
            packet.pts = index  # the decoder hands this on to the packet's frame
            frames = _decode(decoder, packet)
            if frames is None:
                yield index, None
            for frame in frames or []:
                yield (index if frame.pts is None else frame.pts), frame
        for frame in _decode(decoder, None) or []:
            if frame.pts is not None:
                yield frame.pts, frame


def _decode(decoder: Any, packet: Packet | None) -> list[VideoFrame] | None:
    try:
        frames: list[VideoFrame] = decoder.decode(packet)
    except av.FFmpegError as error:
        if isinstance(error, MemoryError):
            raise
        return None
    return None if packet is not None and packet.is_corrupt else frames


@cache
def _layout(format_name: str) -> tuple[bool, bool, bool]:
    """Tell whether a pixel format has a plane of luma bytes, more than 8 bits, and always the full range."""
    layout = av.VideoFormat(format_name)
    first, *others = layout.components
    luma_bytes = first.is_luma and first.bits == 8 and not layout.has_palette and all(c.plane for c in others)
    return luma_bytes, first.bits > 8, format_name.startswith(("gray", "yuvj"))


def _picture(number: int, frame: VideoFrame, colour: bool) -> Picture:
    if colour:
        return Picture(number, frame.to_ndarray(format="rgb24"))
    luma_bytes, deep, full_range = _layout(frame.format.name)
    if luma_bytes:
        plane = frame.planes[0]
        pixels = np.frombuffer(plane, np.uint8).reshape(frame.height, -1, 1)[:, : frame.width]  # type: ignore[call-overload]
        return Picture(
            number, pixels[::-1] if plane.line_size < 0 else pixels, not full_range and frame.color_range != _FULL_RANGE
        )
    grey = narrow(frame.to_ndarray(format="gray16le")) if deep else frame.to_ndarray(format="gray")
    return Picture(number, grey[..., None])
