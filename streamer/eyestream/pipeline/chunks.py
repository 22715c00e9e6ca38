"""The unit of work: a run of frames, on its way from a file to batches."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby, islice

import av
import numpy as np

from eyestream.compiled import Array
from eyestream.errors import EyestreamError
from eyestream.pipeline.measuring import Batch, Measurer
from eyestream.results.layout import Status, blank_rows
from eyestream.video.crops import Crops
from eyestream.video.source import FrameSource, Span
from eyestream.video.view import View

Stopwatch = Callable[[str, float], None]  # told the seconds that a stage took
SKIP = -1
RECORDING_ERRORS = (EyestreamError, OSError, ValueError, av.FFmpegError)  # these fail one recording, not the run
_LONGEST, _SHORTEST = 4096, 128  # frames, unless keyframes are further apart


@dataclass(frozen=True)
class Chunk:
    """Frames to measure, and the rows of a result that they fill."""

    job: int
    span: Span
    first: int  # the span's first frame
    rows: Array  # per frame; SKIP for those that are done already
    views: dict[str, View]  # by eye


@dataclass(frozen=True)
class Measured:
    """Finished rows of one eye."""

    job: int
    eye: str
    rows: Array
    records: Array


@dataclass(frozen=True)
class Waiting:
    """Rows of one eye whose pictures are ready for the model."""

    job: int
    eye: str
    rows: Array
    batch: Batch


@dataclass(frozen=True)
class ChunkEnd:
    """A chunk has been read to its end, or to an error that concerns only its own recording."""

    job: int
    error: str | None = None


def cut_chunks(
    job: int,
    source: FrameSource,
    rows: Array,
    views: dict[str, View],
    threads: int,
    longest: Callable[[], int | None] = lambda: None,
) -> Iterator[Chunk]:
    """Cut the frames whose row is not SKIP into chunks that start at keyframes, or that have at most `longest()`.

    Each costs a new decoder's memory and a padded batch, so they start long. They shorten, so that `threads` end
    together.
    """
    stops, left = np.append(source.entry_points, source.count), np.flatnonzero(rows != SKIP)
    while len(left):
        length = min(len(left) // (2 * threads * _SHORTEST) * _SHORTEST + _SHORTEST, _LONGEST)
        stop = stops[np.searchsorted(stops, min(left[0] + length, source.count))]
        wanted, left = np.split(left, [np.searchsorted(left, stop)])
        while len(wanted):
            taken, wanted = np.split(wanted, [longest() or len(wanted)])
            first, end = int(taken[0]), int(taken[-1]) + 1
            yield Chunk(job, source.span(first, end), first, rows[first:end], views)


def decode_chunk(chunk: Chunk, measurer: Measurer, spent: Stopwatch) -> Iterator[Waiting | Measured]:
    """Yield a chunk's batches, each eye's from the same decode, and then the rows of frames that gave no picture."""
    left = chunk.rows.tolist()
    started = time.perf_counter()
    pictures = (p for p in chunk.span.decode(measurer.colour) if left[p.number - chunk.first] != SKIP)
    for ((height, width, _), studio_range), alike in groupby(pictures, lambda p: (p.pixels.shape, p.studio_range)):
        boxes = {eye: view.box(width, height) for eye, view in chunk.views.items()}
        size = min(map(measurer.batch_size, boxes.values()))
        # A small part is copied, so that a batch does not keep whole frames in memory.
        is_small = sum(box.width * box.height for box in boxes.values()) < width * height / 2
        for head in alike:
            crops: dict[str, list[Array]] = {eye: [] for eye in boxes}
            rows: list[int] = []
            for picture in chain([head], islice(alike, size - 1)):
                for eye, box in boxes.items():
                    crops[eye].append(box.cut(picture.pixels).copy() if is_small else box.cut(picture.pixels))
                rows.append(left[picture.number - chunk.first])
                left[picture.number - chunk.first] = SKIP
            for eye, box in boxes.items():
                batch = measurer.prepare(Crops(crops.pop(eye)), box, chunk.views[eye], studio_range)
                spent("decode", time.perf_counter() - started)
                yield Waiting(chunk.job, eye, np.array(rows), batch)
                del batch  # so that the decoder fills the same memory again, while it is still in the cache
                started = time.perf_counter()
    if len(lost := np.array([row for row in left if row != SKIP])):
        for eye in chunk.views:
            yield Measured(chunk.job, eye, lost, blank_rows(len(lost), measurer.roles.keypoints, Status.UNDECODABLE))


def measure_batch(waiting: Waiting, measurer: Measurer, spent: Stopwatch) -> Measured:
    """Run the models and the fits on a batch."""
    started = time.perf_counter()
    keypoints = measurer.infer(waiting.batch)
    inferred = time.perf_counter()
    records = measurer.fit(waiting.batch, keypoints)
    spent("infer", inferred - started)
    spent("fit", time.perf_counter() - inferred)
    return Measured(waiting.job, waiting.eye, waiting.rows, records)
