"""Videos with a label for each frame, split by time as in the thesis that the method comes from."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import numpy as np

from eyestream.compiled import Array
from eyestream.errors import EyestreamError
from eyestream.recordings.discovery import VIDEO_NAME, find_recordings
from eyestream.recordings.sampling import pictures_at
from eyestream.recordings.timeline import first_timestamp, read_timelines
from eyestream.video.source import FrameSource, Picture
from eyestream.video.view import Box, model_input
from eyestream_trainer.classifier.spans import Span, check_apart, plain_label, read_spans

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
REST = "other"  # the class of the frames between spans, where the spans have only one label
TRAINING_SHARE = 2 / 3
_END_SLACK_S = 0.25  # players and annotation tools round a video's length


@dataclass(frozen=True)
class Video:
    """A video's frames and when they were taken."""

    source: FrameSource
    seconds: Array  # per frame, since the first

    @classmethod
    def open(cls, path: Path, fps: float | None = None) -> "Video":
        """Index one video file or image folder."""
        recordings = find_recordings(path)
        [timeline, *others], _ = read_timelines(recordings[0], None, fps)
        if len(recordings) > 1 or others or len(timeline.reels) > 1 or not timeline.reels[0].source:
            raise EyestreamError(f"{path}: name one video")
        seconds = timeline.seconds(first_timestamp([timeline]))[timeline.reels[0].rows]
        if np.isnan(seconds).any():
            raise EyestreamError(f"{path}: its frames have no times; give --fps")
        return cls(timeline.reels[0].source, seconds)

    @property
    def end(self) -> float:
        """When the last frame stops showing."""
        return float(self.seconds.max() + np.median(np.diff(self.seconds)) if len(self.seconds) > 1 else 0)

    def view(self, picture: Picture, crop: Sequence[int] | None, size: int) -> Array:
        """Return one camera's part of a frame, as the network takes it."""
        height, width = picture.pixels.shape[:2]
        if not (box := Box(*crop) if crop else Box(0, 0, width, height)).fits(width, height):
            raise EyestreamError(
                f"{self.source.path}: the crop {','.join(map(str, box))} does not lie inside its {width}x{height} frame"
            )
        return model_input(box.cut(picture.pixels)[None], 0, (size, size))[0]


@dataclass(frozen=True)
class LabelledVideo:
    """The frames of a video that have a class."""

    video: Video
    numbers: Array
    labels: Array

    def split(self) -> tuple["LabelledVideo", "LabelledVideo"]:
        """Return the first two thirds of the labelled time, to train on, and the last third, to test on."""
        cut = round(TRAINING_SHARE * len(self.numbers))
        return self[:cut], self[cut:]

    def __getitem__(self, rows: slice | Array) -> "LabelledVideo":
        return LabelledVideo(self.video, self.numbers[rows], self.labels[rows])

    def pictures(self, crop: Sequence[int] | None, size: int) -> Iterator[tuple[Array, str]]:
        """Yield each frame that can be decoded, with its label."""
        labels = dict(zip(self.numbers.tolist(), self.labels.tolist(), strict=True))
        for picture in pictures_at(self.video.source, self.numbers, colour=True):
            yield self.video.view(picture, crop, size), labels[picture.number]


def read_labelled(
    site: Path, videos: Sequence[Path] = (), tier: str | None = None, rest: str | None = None, fps: float | None = None
) -> list[LabelledVideo]:
    """Read a table of spans, or every table in a folder, and label the frames of their videos.

    Frames outside every span get the class `rest`, or else none.
    """
    tables = sorted(p for p in site.glob("[!.]*") if p.suffix.lower() in TABLE_SUFFIXES) if site.is_dir() else [site]
    by_video = defaultdict(list)
    for table in tables:
        spans = read_spans(table, tier)
        paths = {name: _find_video(table, name, videos) for name in {span.video for span in spans}}
        for span in spans:
            by_video[paths[span.video]].append(span)
    if not by_video:
        raise EyestreamError(f"{site}: it holds neither a DeepLabCut project nor tables of spans")
    if len({span.label for spans in by_video.values() for span in spans}) == 1:
        rest = rest or REST
    return [_label_frames(Video.open(path, fps), spans, rest) for path, spans in sorted(by_video.items())]


def _find_video(table: Path, named: str, given: Sequence[Path]) -> Path:
    """Take the video that a row names, or that has the table's name: among those given, or beside the table."""
    name = PureWindowsPath(named or table.name)
    if named and not given and (table.parent / named).exists():
        return (table.parent / named).resolve()
    beside = [path for path in sorted(table.parent.iterdir()) if VIDEO_NAME.fullmatch(path.name) or path.is_dir()]
    found = [p for p in given or beside if p.name.casefold() == name.name.casefold()]
    found = found or [p for p in given or beside if p.stem.casefold() in (name.stem.casefold(), name.name.casefold())]
    if len(found := found or ([] if named else list(given))) != 1:
        raise EyestreamError(
            f"{table}: no single video is called {name.stem}; put it beside the table, or name it with --video"
        )
    return found[0].resolve()


def _label_frames(video: Video, spans: list[Span], rest: str | None) -> LabelledVideo:
    check_apart(spans)
    if (last := max(spans, key=lambda span: span.end)).end > video.end + _END_SLACK_S:
        raise EyestreamError(
            f"{last.where}: it ends at {last.end:g} s, but {video.source.path} ends at {video.end:g} s"
        )
    spans = sorted(spans, key=lambda span: span.start)
    seconds = video.seconds + 5e-4  # tables round to milliseconds
    latest = np.searchsorted([span.start for span in spans], seconds, "right") - 1
    inside = (latest >= 0) & (seconds < np.array([span.end for span in spans])[latest])
    labels = np.where(inside, np.array([span.label for span in spans])[latest], plain_label(rest or ""))
    return LabelledVideo(video, np.arange(len(labels)), labels)[labels != ""]
