"""From a recording to what its result will hold: the rows, their clocks, and each eye's view."""

from dataclasses import dataclass

import numpy as np

from eyestream.compiled import Array
from eyestream.errors import EyestreamError
from eyestream.pipeline.framing import Framer
from eyestream.pipeline.settings import Settings
from eyestream.recordings.sampling import sample_pictures
from eyestream.recordings.timeline import Timeline, rows_between
from eyestream.results.store import EyeGroup
from eyestream.video.source import FrameSource
from eyestream.video.view import ROTATIONS, Box, View

_FEWEST_SAMPLES, _MOST_SAMPLES, _FRAMES_PER_SAMPLE = 12, 48, 500
_SAMPLE_STRIDE = 6  # frames between samples that share a keyframe
_SAMPLE_BYTES = 100 * 2**20


@dataclass(frozen=True)
class CameraPlan:
    """One camera's share of a result."""

    timeline: Timeline
    rows: range  # of the timeline: all, unless --start or --end is given

    def rows_by_source(self) -> list[tuple[FrameSource, Array]]:
        """Return each readable part with its frames' rows in the result; they may lie outside it."""
        reels = zip(self.timeline.reels, self.timeline.first_rows, strict=True)
        return [(reel.source, reel.rows + (first - self.rows.start)) for reel, first in reels if reel.source]


def plan_camera(timeline: Timeline, start: float, settings: Settings) -> CameraPlan:
    """Choose the rows from `settings.start` up to `settings.end`; `start` is time 0 on the device's clock."""
    if settings.start is None and settings.end is None:
        return CameraPlan(timeline, range(len(timeline.timestamp)))
    seconds, path = timeline.seconds(start), timeline.reels[0].path
    if np.isnan(seconds).all():
        raise EyestreamError(f"{path}: --start and --end need times, and it has none; give --fps or --timestamps")
    return CameraPlan(timeline, rows_between(seconds, settings.start, settings.end))


def describe_eyes(
    plan: CameraPlan, start: float, settings: Settings, framer: Framer | None, number: int
) -> dict[str, EyeGroup]:
    """Find the view of each eye in camera `number`, and return its group as it is before tracking."""
    timeline = plan.timeline
    frames = framing_sample(timeline)
    height, width = frames[0].shape[:2]
    views = choose_views(timeline, frames, settings, framer)
    clock = _clock(plan, start)
    return {
        name: EyeGroup(
            clock,
            {
                "camera": number,
                "files": [str(reel.path.absolute()) for reel in timeline.reels],
                "file_digests": [reel.digest for reel in timeline.reels],
                "frame_width": width,
                "frame_height": height,
                "crop": view.crop and list(view.crop),
                "rotation": view.rotation,
                "zoom_each": view.zoom_each,
                "timestamp_ticks_per_second": timeline.ticks_per_second,
                "timestamp_origin": start,
                "mm_per_pixel": settings.recorded()["mm_per_pixel"],
            },
        )
        for name, view in views.items()
    }


def _clock(plan: CameraPlan, start: float) -> dict[str, Array]:
    timeline, rows = plan.timeline, slice(plan.rows.start, plan.rows.stop)
    source_frame = np.full(len(timeline.timestamp), -1, np.int32)
    for reel, first in zip(timeline.reels, timeline.first_rows, strict=True):
        source_frame[first + reel.rows] = np.arange(len(reel.rows), dtype=np.int32)
    return {
        "frame": np.arange(rows.start, rows.stop),
        "time": timeline.seconds(start)[rows],
        "timestamp": timeline.timestamp[rows],
        "part": np.repeat(np.arange(len(timeline.reels), dtype=np.int16), [reel.length for reel in timeline.reels])[
            rows
        ],
        "source_frame": source_frame[rows],
    }


def framing_sample(timeline: Timeline) -> list[Array]:
    """Decode a few frames from all over the recording, so that a trial run is framed as the full one will be."""
    sources = [reel.source for reel in timeline.reels if reel.source]
    total = sum(source.count for source in sources)
    wanted = min(max(total // _FRAMES_PER_SAMPLE, _FEWEST_SAMPLES), _MOST_SAMPLES)
    frames: list[Array] = []
    thinning = 1
    for taken, (_, picture) in enumerate(sample_pictures(timeline, wanted, _SAMPLE_STRIDE, colour=False)):
        frames += [picture.pixels.copy()] if taken % thinning == 0 else []
        if len(frames) > 2 and len(frames) * picture.pixels.size > _SAMPLE_BYTES:
            frames, thinning = frames[::2], 2 * thinning
    if not frames:  # the sample hit only damage: take the first frame that is whole
        whole = (picture for source in sources for picture in source.span(0, source.count).decode(colour=False))
        if (found := next(whole, None)) is None:
            raise EyestreamError(f"{sources[0].path}: none of its {total:,} frames can be decoded")
        frames = [found.pixels.copy()]
    return frames


def choose_views(timeline: Timeline, frames: list[Array], settings: Settings, framer: Framer | None) -> dict[str, View]:
    """Return the view of each eye that a camera shows, by the eye's name."""
    path, eyes = timeline.reels[0].path, timeline.camera.eyes
    height, width = min(frame.shape[0] for frame in frames), min(frame.shape[1] for frame in frames)
    regions = {
        eye: Box(round(eye.columns[0] * width), 0, round((eye.columns[1] - eye.columns[0]) * width), height)
        for eye in eyes
    }
    if settings.crop:
        crop = Box(*map(int, settings.crop))
        if not crop.fits(width, height):
            raise EyestreamError(
                f"{path}: --crop {','.join(map(str, crop))} does not lie inside its {width}x{height} frame"
            )
        regions = {
            eye: crop for eye, region in regions.items() if region.x <= crop.x <= region.x + region.width - crop.width
        }
        if not regions:
            raise EyestreamError(f"{path}: it shows both eyes side by side, so --crop must lie within one half")
    one_size = len({frame.shape for frame in frames}) == 1

    views = {}
    for eye, region in regions.items():
        rotations = ROTATIONS if settings.rotation is None else [settings.rotation]
        found = [View(region, settings.rotation or 0)]
        if framer and (settings.rotation is None or not settings.crop):
            found = framer.choose(frames, region, rotations, eye.usual_rotation, search=one_size and not settings.crop)
        if len(found) > 1 and eye.name != "eye":  # a device's camera shows one eye, whatever the model thinks
            found = [View(region, found[0].rotation)]
        for name, view in zip((eye.name, "eye_2"), found, strict=False):
            is_whole = view.crop == (0, 0, width, height) and not settings.crop
            views[name] = View(None, view.rotation, zoom_each=bool(framer) and not one_size) if is_whole else view
    return views
