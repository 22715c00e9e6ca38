"""The index of a video, made by reading every packet. Its header is never trusted for the frame count."""

from array import array
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
import xxhash
from av.container import InputContainer

from eyestream.compiled import Array
from eyestream.errors import EyestreamError
from eyestream.video.decoding import Codec, VideoSpan
from eyestream.video.packets import Bookmark, DemuxedRun, Packet, StoredRun, frame_packets, open_container
from eyestream.video.source import check_frame_size

_UNKNOWN = -(2**63)
_KEY, _DISCARDED = 1, 2
_GUESSED_ORDER = ("avi", "mpeg")  # containers that lack most presentation times, so that FFmpeg guesses them


@dataclass(frozen=True)
class Video:
    """A video file's frames, and where their packets lie."""

    path: Path
    codec: Codec
    digest: str  # of every packet
    count: int
    frame_numbers: Array  # per packet, in file order; -1 for one that the file says not to show
    keys: Array  # the packets at which decoding can start
    positions: Array | None  # of each packet, if they tell packets apart
    sizes: Array | None  # of each packet, if its bytes are simply those at its position
    key_stamps: Array
    packet_bytes: int  # on average
    reach: int  # how far a packet can lie from its frame's place
    reordered_blindly: bool  # frames are shown out of file order, and the container does not say how
    needs_run_up: bool  # frames after a keyframe may depend on frames before it

    @property
    def entry_points(self) -> Array:
        """The frames at which decoding can start cheaply, in order, from 0."""
        return np.union1d(self.frame_numbers[self.keys].clip(0), [0])

    def span(self, first: int, stop: int) -> VideoSpan:
        """Return the frames from `first` up to `stop`."""
        nearby = self.frame_numbers[first - min(first, self.reach) : stop + self.reach]
        needed = np.flatnonzero((nearby >= first) & (nearby < stop)) + first - min(first, self.reach)
        first_key, stop_key = np.searchsorted(self.keys, needed[[0, -1]], "right")
        first_key = max(first_key - 1 - self.needs_run_up, 0)
        begin, end = int(self.keys[first_key]), int(needed[-1]) + 1
        if self.reordered_blindly:
            end = int(self.keys[stop_key]) if stop_key < len(self.keys) else len(self.frame_numbers)
        packets: StoredRun | DemuxedRun
        if self.positions is not None and self.sizes is not None:
            packets = StoredRun(self.path.absolute(), self.positions[begin:end], self.sizes[begin:end])
        else:
            position, stamp = (
                None if self.positions is None else int(self.positions[begin]),
                int(self.key_stamps[first_key]),
            )
            start = Bookmark(begin, position, None if stamp == _UNKNOWN else stamp)
            packets = DemuxedRun(
                self.path.absolute(), self.digest, start, end - begin, (end - begin) * self.packet_bytes
            )
        return VideoSpan(
            codec=self.codec,
            packets=packets,
            frame_numbers=self.frame_numbers[begin:end],
            keys=self.keys[first_key:stop_key] - begin,
            wanted=range(first, stop),
            reordered_blindly=self.reordered_blindly,
            needs_run_up=self.needs_run_up,
        )


@dataclass(frozen=True)
class OwnClock:
    """What a video file says about its own frames."""

    seconds: Array  # per frame, from the first; NaN if the file has no clock
    declared: int  # how many frames its header or duration promises
    cut_short: int  # about how many are missing from the end


@dataclass(frozen=True)
class _Scan:
    """Each packet's time, position, size and flags, in file order."""

    stamps: Array
    positions: Array
    sizes: Array
    flags: Array
    digest: str
    second_key: Packet | None
    last: Packet


def index_video(path: Path) -> tuple[Video, OwnClock]:
    """Read through a video once, without decoding it."""
    with open_container(path) as container:
        stream = container.streams.video[0]
        if stream.codec_context is None:
            raise EyestreamError(f"{path}: FFmpeg has no decoder for its video")
        check_frame_size(path, stream.codec_context.width, stream.codec_context.height)
        scan = _scan(container)
        shown = scan.flags & _DISCARDED == 0
        if not shown.any() or not stream.codec_context.width:
            raise EyestreamError(f"{path}: it holds no frames that can be read")
        has_clock = av.format.Flags.no_timestamps not in av.format.Flags(container.format.flags)
        knows_order = has_clock and container.format.name not in _GUESSED_ORDER and _UNKNOWN not in scan.stamps
        # Sorting stays within each keyframe's group, so a clock that jumps back does not move frames.
        groups = np.cumsum(scan.flags & _KEY, dtype=np.int32)
        order = (
            np.lexsort((scan.stamps, groups)).astype(np.int32) if knows_order else np.arange(len(shown), dtype=np.int32)
        )
        order = order[shown[order]]
        seconds = _seconds(scan.stamps[order], float(stream.time_base or np.nan) if has_clock else np.nan)
        clock = OwnClock(seconds, stream.frames, _count_cut_short(container, seconds, len(shown)))
        codec, stored_whole = Codec.of(stream.codec_context), container.format.name.startswith(("mov", "avi"))

    keys, frame_numbers = np.flatnonzero(scan.flags & _KEY).astype(np.int32), np.full(len(shown), -1, np.int32)
    frame_numbers[order] = np.arange(len(order), dtype=np.int32)
    blind = codec.reorders and not knows_order
    earliest_shown = np.minimum.reduceat(np.where(shown, frame_numbers, len(shown)), keys)
    open_groups = bool((earliest_shown < frame_numbers[keys]).any())
    [last] = StoredRun(path, scan.positions[-1:], scan.sizes[-1:])
    stored_whole = stored_whole and bytes(last) == bytes(scan.last) and not scan.last.is_corrupt
    video = Video(
        path=path,
        codec=codec,
        digest=scan.digest,
        count=len(order),
        frame_numbers=frame_numbers,
        keys=keys,
        positions=scan.positions if (scan.positions[1:] > scan.positions[:-1]).all() else None,
        sizes=scan.sizes if stored_whole else None,
        key_stamps=scan.stamps[keys],
        packet_bytes=int(scan.sizes.mean()),
        reach=int(abs(order - frame_numbers[order]).max()),
        reordered_blindly=blind,
        needs_run_up=blind or open_groups or not (scan.second_key is None or codec.decodes_alone(scan.second_key)),
    )
    return video, clock


def _scan(container: InputContainer) -> _Scan:
    stamps, positions, sizes, flags = array("q"), array("q"), array("i"), bytearray()
    digest, second_key, packet = xxhash.xxh3_128(), None, None
    by_decoding_time = container.format.name in _GUESSED_ORDER
    for packet in frame_packets(container):
        stamp, is_key = packet.dts if by_decoding_time else packet.pts, packet.is_keyframe
        if is_key and second_key is None and flags:
            second_key = packet
        stamps.append(_UNKNOWN if stamp is None else stamp)
        positions.append(packet.pos or 0)
        sizes.append(packet.size)
        flags.append((is_key or not flags) * _KEY + packet.is_discard * _DISCARDED)
        digest.update(packet)
    return _Scan(
        np.asarray(stamps),
        np.asarray(positions),
        np.asarray(sizes),
        np.asarray(flags),
        digest.hexdigest(),
        second_key,
        packet,
    )


def _seconds(stamps: Array, tick_s: float) -> Array:
    known = stamps != _UNKNOWN
    seconds = (stamps - stamps[known.argmax()]) * tick_s
    seconds[~known] = np.nan
    return seconds


def _count_cut_short(container: InputContainer, seconds: Array, packets: int) -> int:
    """Estimate how many frames the file promises beyond its last readable one."""
    stream = container.streams.video[0]
    if "mp4" in container.format.name:  # its index lists every frame, less those that an edit list drops
        return max(len(stream.index_entries) - packets, 0)
    if container.format.name == "avi" and stream.time_base:
        promised = float(stream.frames * stream.time_base)
    elif "DURATION" in stream.metadata:
        hours, minutes, rest = map(float, stream.metadata["DURATION"].split(":"))
        promised = 3600 * hours + 60 * minutes + rest - float((stream.start_time or 0) * (stream.time_base or 0))
    else:
        return 0
    if not seconds[-1] > 0:
        return 0
    missing = round(promised / seconds[-1] * (len(seconds) - 1)) - len(seconds)
    return missing if missing > 2 else 0  # durations are rounded, and may count the decoder's delay
