"""Frames from all over a recording, without decoding all of it."""

from collections.abc import Iterator

import numpy as np

from eyestream.compiled import Array
from eyestream.recordings.timeline import Timeline
from eyestream.video.source import FrameSource, Picture


def sample_pictures(
    timeline: Timeline, wanted: int, stride: int, colour: bool
) -> Iterator[tuple[FrameSource, Picture]]:
    """Yield about `wanted` frames in order, each with its file.

    Frames far from a keyframe cost many decodes, so those that share one follow it, at most `stride` apart.
    """
    sources = [reel.source for reel in timeline.reels if reel.source]
    total = sum(source.count for source in sources)
    for source in sources:
        count, entries = min(-(-wanted * source.count // total), source.count), source.entry_points
        spread = ((np.arange(count) + 0.5) * source.count / count).astype(int)
        groups, shares = np.unique(np.searchsorted(entries, spread, "right") - 1, return_counts=True)
        lengths = np.diff(entries, append=source.count)[groups]
        steps = np.minimum(stride, lengths // shares)
        numbers = [
            first + step * np.arange(share) for first, step, share in zip(entries[groups], steps, shares, strict=True)
        ]
        yield from ((source, picture) for picture in pictures_at(source, np.concatenate(numbers), colour))


def pictures_at(source: FrameSource, numbers: Array, colour: bool) -> Iterator[Picture]:
    """Yield the frames of these rising numbers, each decoded from the keyframe before it; none that are damaged."""
    groups = np.searchsorted(source.entry_points, numbers, "right")
    runs = np.flatnonzero((np.diff(groups) > 0) & (np.diff(numbers) > 1)) + 1
    for run in np.split(numbers, runs) if len(numbers) else []:
        wanted = set(run.tolist())
        yield from (p for p in source.span(int(run[0]), int(run[-1]) + 1).decode(colour) if p.number in wanted)
