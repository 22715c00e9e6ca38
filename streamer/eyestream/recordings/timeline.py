"""One row per recorded frame: which picture belongs to it, and when it was taken."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import xxhash

from eyestream.compiled import Array
from eyestream.errors import EyestreamError
from eyestream.recordings.recording import Camera, Part, Recording, Stamps
from eyestream.recordings.timestamps import read_timestamps
from eyestream.video.images import ImageFolder, index_images
from eyestream.video.index import OwnClock, index_video
from eyestream.video.source import FrameSource


@dataclass(frozen=True)
class Reel:
    """One part, read: its pictures, and the rows that they fill."""

    path: Path
    source: FrameSource | None  # None if nothing in it can be read
    digest: str
    rows: Array  # of each picture, counted from the part's first row
    stamps: Stamps  # per row; where there is none, NaN or the integer type's lowest value
    recorded: bool  # the stamps are the device's, not the video's own
    notes: list[str]
    missing: int = 0  # frames that the file promises, and that have no row

    @property
    def length(self) -> int:
        """How many rows the part has."""
        return len(self.stamps.values)


@dataclass(frozen=True)
class Timeline:
    """A camera's rows, over all of its parts."""

    camera: Camera
    reels: list[Reel]
    timestamp: Array
    ticks_per_second: int
    notes: list[str]

    @property
    def first_rows(self) -> list[int]:
        """The first row of each reel."""
        return np.cumsum([0] + [reel.length for reel in self.reels[:-1]]).tolist()

    @property
    def missing(self) -> int:
        """How many frames the files promise beyond their rows."""
        return sum(reel.missing for reel in self.reels)

    @property
    def digest(self) -> str:
        """A digest of every picture and time."""
        return xxhash.xxh3_128_hexdigest(
            " ".join(reel.digest for reel in self.reels).encode()
        ) + xxhash.xxh3_64_hexdigest(self.timestamp.data)

    def seconds(self, start: float) -> Array:
        """Return each row's time since `start`, which is on the timestamps' clock."""
        whole = self.timestamp.dtype.kind in "iu"
        # Nanoseconds since 1970 have more digits than a float, so subtract first.
        ticks = self.timestamp.astype(np.int64) - int(start) if whole else self.timestamp.astype(np.float64) - start
        return np.where(_has_stamp(self.timestamp), ticks / self.ticks_per_second, np.nan)


def read_timelines(
    recording: Recording, timestamps: Path | None, fps: float | None
) -> tuple[list[Timeline], list[str]]:
    """Index each camera that can be read, and say which cannot. `timestamps` or `fps` replace its own clock."""
    if timestamps and sum(len(camera.parts) for camera in recording.cameras) > 1:
        raise EyestreamError(f"{recording.path}: --timestamps suits one video, but this recording has several")
    timelines, failures = [], []
    for camera in recording.cameras:
        if timestamps:
            camera = Camera((Part(camera.parts[0].frames, timestamps),), camera.eyes, read_timestamps)
        reels = [_read_reel(part, camera, fps, strict=bool(timestamps)) for part in camera.parts]
        if any(reel.source for reel in reels):
            timelines.append(_join(camera, reels, fps))
        else:
            failures += [note for reel in reels for note in reel.notes]
    if not timelines:
        raise EyestreamError(failures[0])
    # The eyes share an origin, so they must share a clock.
    if any(reel.recorded for timeline in timelines for reel in timeline.reels):
        timelines = [t if any(reel.recorded for reel in t.reels) else _without_times(t) for t in timelines]
    return timelines, failures


def first_timestamp(timelines: list[Timeline]) -> int | float:
    """Return the earliest camera's first timestamp."""
    firsts = [known[0].item() for t in timelines if len(known := t.timestamp[_has_stamp(t.timestamp)])]
    return min(firsts, default=0.0)


def rows_between(seconds: Array, start: float | None, end: float | None) -> range:
    """Return the rows from the first at or after `start` to the last before `end`."""
    earliest, latest = -np.inf if start is None else start, np.inf if end is None else end
    inside = np.flatnonzero((seconds >= earliest - 1e-9) & (seconds < latest - 1e-9))
    if not len(inside):
        raise EyestreamError(
            "no frame lies between --start and --end; "
            f"the recording runs from {np.nanmin(seconds):.2f} to {np.nanmax(seconds):.2f} s"
        )
    return range(inside[0], inside[-1] + 1)


def _no_stamps(count: int, dtype: np.dtype) -> Array:
    return np.full(count, np.nan if dtype.kind == "f" else np.iinfo(dtype).min, dtype)


def _has_stamp(values: Array) -> Array:
    # An unsigned clock may really start at 0, its lowest value, but only in its first row.
    return np.isfinite(values) & (
        (values != _no_stamps(1, values.dtype)) | ((values == 0) & (np.arange(len(values)) == 0))
    )


def _without_times(timeline: Timeline) -> Timeline:
    note = f"{timeline.reels[0].path.name} has no timestamps, unlike the other eye, so its times are unknown"
    return replace(
        timeline, timestamp=_no_stamps(len(timeline.timestamp), np.dtype(float)), notes=[*timeline.notes, note]
    )


def _read_reel(part: Part, camera: Camera, fps: float | None, strict: bool) -> Reel:
    path, notes, stamps = part.frames, [], None
    if part.timestamps and not fps:
        try:
            stamps = camera.read_stamps(part.timestamps)
            notes += [stamps.note] if stamps.note else []
        except EyestreamError as error:
            if strict:
                raise
            notes.append(str(error))
    crashed = f"{path}: an unfinished recording, left by a crash before the file was closed"
    unfinished = crashed if path.suffix.lower() == ".writing" else ""
    try:
        source, digest, clock = index_frames(path)
    except EyestreamError as error:
        cause = (
            f"{unfinished}. It has no index; repair it first, for example with untrunc" if unfinished else str(error)
        )
        return Reel(path, None, "", np.arange(0), stamps or Stamps(np.empty(0), 1), bool(stamps), [cause, *notes])
    notes += [unfinished] if unfinished else []
    if clock.cut_short:
        notes.append(
            f"{path.name} is truncated: {source.count:,} frames can be read, and about {clock.cut_short:,} are missing"
        )

    rows = _place_frames(clock, stamps)
    if isinstance(source, ImageFolder) and not (stamps and len(stamps.values) == source.count):
        rows = source.places
    if (vanished := rows[-1] + 1 - source.count) > 0:
        notes.append(f"{path.name} skips {vanished:,} frames; their rows are kept and flagged")
    if stamps is None:
        seconds = np.interp(np.arange(rows[-1] + 1), rows, clock.seconds) if vanished else clock.seconds
        return Reel(path, source, digest, rows, Stamps(seconds, 1), False, notes, clock.cut_short)
    count, length = len(stamps.values), int(rows[-1]) + 1
    if count != length:
        notes.append(
            f"{path.name} has {source.count:,} frames but {count:,} timestamps; they are paired from the first, "
            "and none is shifted"
        )
        length = max(length, count) if clock.cut_short else length
        stamps = replace(
            stamps,
            values=np.concatenate([stamps.values[:length], _no_stamps(max(length - count, 0), stamps.values.dtype)]),
        )
    return Reel(path, source, digest, rows, stamps, True, notes, max(count - length, 0))


def index_frames(path: Path) -> tuple[FrameSource, str, OwnClock]:
    """Index a video or an image folder, and return it with a digest of its content and its own clock."""
    if path.is_dir():
        images = index_images(path)
        return images, images.digest, OwnClock(np.full(images.count, np.nan), images.count, 0)
    video, clock = index_video(path)
    return video, video.digest, clock


def _place_frames(clock: OwnClock, stamps: Stamps | None) -> Array:
    """Return each picture's row. Rows are skipped only if gaps in the video's clock explain a shortfall exactly."""
    in_order = np.arange(len(clock.seconds), dtype=np.int32)
    expected = len(stamps.values) if stamps else clock.declared
    steps = np.diff(clock.seconds)
    if expected <= len(in_order) or not len(steps) or not (steps > 0).all():
        return in_order
    step = steps[steps < 1.5 * np.median(steps)].mean()
    if stamps:
        # A variable-rate video repeats the device's clock, so its frames can be matched by time.
        recorded = (stamps.values - stamps.values[0]) / stamps.ticks_per_second
        by_time = np.searchsorted(recorded, clock.seconds - step / 4).clip(0, expected - 1)
        if (abs(recorded[by_time] - clock.seconds) < step / 4).all() and (np.diff(by_time) > 0).all():
            if by_time[-1] + 1 == expected:
                return by_time
            if (by_time == in_order).all():  # the surplus is at the end
                return in_order
    at_nominal_rate = np.concatenate([[0], np.cumsum(np.maximum(np.round(steps / step), 1))]).astype(np.int32)
    return at_nominal_rate if at_nominal_rate[-1] + 1 == expected else in_order


def _join(camera: Camera, reels: list[Reel], fps: float | None) -> Timeline:
    notes = [note for reel in reels for note in reel.notes]
    if fps:
        return Timeline(camera, reels, np.arange(sum(reel.length for reel in reels)) / fps, 1, notes)
    # Parts do not say how far apart they are, so without recorded times only the first one's clock counts.
    timed = [reel for reel in reels if reel.recorded] or [next(reel for reel in reels if reel.source)]
    model = timed[0].stamps
    pieces = [
        r.stamps.values if any(r is t for t in timed) else _no_stamps(r.length, model.values.dtype) for r in reels
    ]
    for reel, piece in zip(reels, pieces, strict=True):
        if reel.length and not _has_stamp(piece).any():
            notes.append(
                f"{reel.path.name} has no timestamps, so its times are unknown; --fps or --timestamps would give them"
            )
    timestamp = np.concatenate(pieces)
    known = timestamp[_has_stamp(timestamp)]
    if jumps := int((known[1:] < known[:-1]).sum()):
        notes.append(f"the clock of {reels[0].path.name} runs backwards {jumps:,} time(s); rows stay in recorded order")
    return Timeline(camera, reels, timestamp, model.ticks_per_second, notes)
