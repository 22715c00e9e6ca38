"""Describing many frames by their features, a few at a time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from eyestream.compiled import Array
from eyestream.errors import EyestreamError
from eyestream.progress import OnStep, counted
from eyestream_selection.features import Features
from eyestream_selection.project import Labels
from eyestream_selection.streams import Place, Stream, share_out
from eyestream_selection.viewing import Viewer

_SAMPLES, _SLOW_SAMPLES = 3000, 800
_BATCH_BYTES, _MOST_PER_BATCH = 100 * 2**20, 256
_FLAT_LEVELS = 8  # a frame whose darkest and brightest pixels are this alike shows nothing to label


@dataclass(frozen=True)
class Survey:
    """Frames from all over some recordings, in order."""

    places: list[tuple[Stream, Place]]
    vectors: Array
    likelihood: Array  # the model's mean over its keypoints

    def __getitem__(self, rows: Array) -> "Survey":
        return Survey([self.places[row] for row in rows], self.vectors[rows], self.likelihood[rows])


def survey(
    streams: Sequence[Stream], viewer: Viewer, features: Features, at_least: int, on_step: OnStep | None
) -> Survey:
    """Sample the streams in proportion to their length."""
    wanted = max(_SLOW_SAMPLES if features.is_slow else _SAMPLES, at_least)
    counts = [min(count, stream.count) for stream, count in zip(streams, share_out(streams, wanted), strict=True)]
    places, vectors, likelihood = [], [], []
    for number, (stream, count) in enumerate(zip(streams, counts, strict=True), 1):
        what = f"sampling eye {number} of {len(streams)}"
        samples = (
            s for s in counted(stream.sample(count), count, what, on_step) if np.ptp(s.picture[::4, ::4]) > _FLAT_LEVELS
        )
        for first in samples:
            batch = [first, *islice(samples, min(_BATCH_BYTES // first.picture.size, _MOST_PER_BATCH - 1))]
            pictures = [sample.picture for sample in batch]
            places += [(stream, sample.place) for sample in batch]
            vectors.append(features.of(pictures, stream.view))
            likelihood.append(viewer.quick.measure(pictures, stream.view)["likelihood"].mean(1))
    if not places:
        raise EyestreamError(f"{streams[0].timeline.reels[0].path}: every sampled frame is blank or damaged")
    return Survey(places, np.concatenate(vectors), np.concatenate(likelihood))


def describe_labelled(labels: Iterable[Labels], viewer: Viewer, features: Features) -> list[Array]:
    """Return the feature vectors of each folder's labelled images."""
    return [features.of(pictures := f.pictures(), viewer.view(pictures, f.points)) for f in labels]
