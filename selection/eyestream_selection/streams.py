"""Each eye of some recordings, as a source of sample frames."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from eyestream.compiled import Array
from eyestream.pipeline.framing import Framer
from eyestream.pipeline.planning import choose_views, framing_sample
from eyestream.pipeline.settings import PathLike, Settings
from eyestream.recordings.discovery import find_recordings
from eyestream.recordings.sampling import sample_pictures
from eyestream.recordings.timeline import Timeline, read_timelines
from eyestream.video.packets import shared_reader
from eyestream.video.source import FrameSource, Picture
from eyestream.video.view import View, model_input

_LONGEST_STRIDE = 30  # frames decoded for each one that is kept


@dataclass(frozen=True)
class Place:
    """Where a frame is."""

    source: FrameSource
    number: int


@dataclass(frozen=True)
class Sample:
    """One frame of one eye."""

    place: Place
    picture: Array  # (height, width, channel), full range


@dataclass(frozen=True)
class Stream:
    """One eye in one camera. Where a camera shows two, each one's pictures are only its own part of the frame."""

    timeline: Timeline
    eye: str  # "" unless the camera shows two
    part: View
    view: View  # within the part

    @property
    def count(self) -> int:
        """How many frames it has."""
        return sum(reel.source.count for reel in self.timeline.reels if reel.source)

    def sample(self, count: int, colour: bool = False) -> Iterator[Sample]:
        """Yield about `count` frames from all over it."""
        try:
            for source, picture in sample_pictures(self.timeline, count, _LONGEST_STRIDE, colour):
                yield Sample(Place(source, picture.number), self._cut(picture))
        finally:
            shared_reader.close()

    def read(self, place: Place, colour: bool = False) -> Array:
        """Return the picture of a frame that was sampled."""
        try:
            return self._cut(next(place.source.span(place.number, place.number + 1).decode(colour)))
        finally:
            shared_reader.close()

    def _cut(self, picture: Picture) -> Array:
        height, width = picture.pixels.shape[:2]
        return model_input(self.part.box(width, height).cut(picture.pixels)[None], 0, None, picture.studio_range)[0]


def find_streams(inputs: Sequence[PathLike], settings: Settings, framer: Framer | None) -> list[Stream]:
    """Index the recordings, and frame each eye as `track` would."""
    recordings = {found.path.resolve(): found for path in inputs for found in find_recordings(Path(path))}
    streams = []
    for recording in recordings.values():
        for timeline in read_timelines(recording, None, None)[0]:
            views = choose_views(timeline, framing_sample(timeline), settings, framer)
            for eye, view in views.items():
                shared = len(views) > 1
                part, inner = (View(view.crop), View(None, view.rotation)) if shared else (View(), view)
                streams.append(Stream(timeline, eye if shared else "", part, inner))
    shared_reader.close()
    return streams


def share_out(streams: Sequence[Stream], total: int) -> list[int]:
    """Split a number of samples among streams by their length, giving each at least one."""
    frames = sum(stream.count for stream in streams)
    return [max(round(total * stream.count / frames), 1) for stream in streams]
