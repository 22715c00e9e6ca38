"""Packets to pictures. A frame that is damaged, or built on a damaged one, is left out."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

import av
import numpy as np
import simplejpeg
from av.video.frame import VideoFrame
from av.video.plane import VideoPlane

from eyestream.compiled import Array
from eyestream.video.packets import DemuxedRun, Packet, StoredRun, with_palette
from eyestream.video.source import Picture, narrow

_COPIED_FIELDS = ("width", "height", "extradata", "pix_fmt", "bits_per_coded_sample")
_RUN_PIXELS, _LONGEST_RUN = 2**23, 32
_Item = TypeVar("_Item")
_FULL_RANGE = 2  # FFmpeg's AVCOL_RANGE_JPEG


@dataclass(frozen=True)
class Codec:
    """What it takes to start a decoder without opening the file."""

    name: str
    fields: dict[str, Any]
    reorders: bool

    @classmethod
    def of(cls, context: Any) -> "Codec":
        """Describe an open stream's decoder."""
        fields = {name: value for name in _COPIED_FIELDS if (value := getattr(context, name))}
        if context.name != "rawvideo":  # whose tag is no text, and adds nothing to the pixel format
            fields["codec_tag"] = context.codec_tag
        return cls(context.name, fields, bool(context.has_b_frames))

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

    codec: Codec
    packets: StoredRun | DemuxedRun
    frame_numbers: Array  # per packet
    keys: Array  # the packets that are keyframes, counted from the first here
    wanted: range
    reordered_blindly: bool
    needs_run_up: bool

    def decode(self, colour: bool) -> Iterator[Picture]:
        """Yield the frames in order, grey or RGB, leaving out those that are damaged."""
        packets: Iterable[Packet] = (
            with_palette(self.packets, self.packets.path)
            if self.codec.fields.get("pix_fmt") == "pal8"
            else self.packets
        )
        run = min(max(_RUN_PIXELS // (self.codec.fields["width"] * self.codec.fields["height"]), 1), _LONGEST_RUN)
        packets = _in_runs(packets, run)
        is_grey_jpeg = self.codec.name == "mjpeg" and not colour
        return _in_runs(self._grey_jpegs(packets) if is_grey_jpeg else self._pictures(packets, colour, run), run)

    def _pictures(self, packets: Iterable[Packet], colour: bool, run: int) -> Iterator[Picture]:
        convert = None
        for number, frame in _in_runs(self._intact_frames(packets), run):
            if convert is None or frame.key_frame:  # only there can the pixel format change
                convert = _converter(frame, colour)
            if number in self.wanted:
                yield convert(number, frame)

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
                yield from (
                    _converter(frame, False)(number, frame) for frame in _decode(self.codec.start(), packet) or []
                )

    def _intact_frames(self, packets: Iterable[Packet]) -> Iterator[tuple[int, VideoFrame]]:
        """Yield frames with their numbers. Damage spoils every later packet up to the next keyframe."""
        count, numbers, keys = len(self.frame_numbers), self.frame_numbers.tolist(), self.keys.tolist()
        group_of = (np.searchsorted(self.keys, np.arange(count), "right") - 1).tolist()
        first_damaged, shown = [count] * len(keys), [0] * len(keys)  # per group
        for index, frame in self._frames_by_packet(packets):
            group = group_of[index]
            if frame is None or frame.is_corrupt:
                first_damaged[group] = min(first_damaged[group], index)
                shown[: group + 1] = [count] * (group + 1)  # a frame may have been swallowed, so counting is over
                continue
            place = keys[group] + shown[group] if self.reordered_blindly else index
            shown[group] += 1
            if index < first_damaged[group] and place < count:
                yield numbers[place], frame

    def _frames_by_packet(self, packets: Iterable[Packet]) -> Iterator[tuple[int, VideoFrame | None]]:
        """Yield each frame, or None for a failure, with the index of its packet."""
        decoder = self.codec.start()
        # Emptied before each keyframe, a decoder cannot lose one group's frames to damage in the next.
        keys, drains = set(self.keys.tolist()), self.codec.reorders and not self.needs_run_up
        for index, packet in enumerate(packets):
            packet.is_keyframe = index in keys
            if drains and index and index in keys:
                yield from _drain(decoder)
            packet.pts = index  # the decoder hands this on to the packet's frame
            frames = _decode(decoder, packet)
            if frames is None:
                yield index, None
            for frame in frames or []:
                yield (index if frame.pts is None else frame.pts), frame
        yield from _drain(decoder)


def _in_runs(items: Iterable[_Item], length: int) -> Iterator[_Item]:
    """Take several items from a stage before passing any on. Its code then stays in the cache, which saves 3%."""
    items = iter(items)
    while run := list(islice(items, length)):
        yield from run


def _drain(decoder: Any) -> list[tuple[int, VideoFrame]]:
    frames = _decode(decoder, None) or []
    decoder.flush_buffers()
    return [(frame.pts, frame) for frame in frames if frame.pts is not None]


def _decode(decoder: Any, packet: Packet | None) -> list[VideoFrame] | None:
    try:
        frames: list[VideoFrame] = decoder.decode(packet)
    except av.FFmpegError as error:
        if isinstance(error, MemoryError):
            raise
        return None
    return None if packet is not None and packet.is_corrupt else frames


def _converter(example: VideoFrame, colour: bool) -> Callable[[int, VideoFrame], Picture]:
    """Return how to make pictures of frames like `example`. Asking each frame would cost 2% of a run."""
    layout = example.format
    first, *others = layout.components
    if colour:
        return lambda number, frame: Picture(number, frame.to_ndarray(format="rgb24", threads=1))
    if first.bits == 16:
        return lambda number, frame: Picture(number, narrow(frame.to_ndarray(format="gray16le", threads=1))[..., None])
    is_luma_plane = first.is_luma and first.bits == 8 and not layout.has_palette and all(c.plane for c in others)
    if not is_luma_plane or example.planes[0].line_size < 0:
        return lambda number, frame: Picture(number, frame.to_ndarray(format="gray", threads=1)[..., None])
    studio_range = not layout.name.startswith(("gray", "yuvj")) and example.color_range != _FULL_RANGE

    def luma(number: int, frame: VideoFrame) -> Picture:
        plane: Any = VideoPlane(frame, 0)
        return Picture(
            number,
            np.ndarray((plane.height, plane.width, 1), np.uint8, plane, 0, (plane.line_size, 1, 1)),
            studio_range,
        )

    return luma
