"""The frames behind a result's rows."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

import numpy as np
import xarray as xr

from eyestream.compiled import Array
from eyestream.errors import EyestreamError
from eyestream.recordings.timeline import index_frames
from eyestream.video.packets import shared_reader
from eyestream.video.source import FrameSource
from eyestream.video.view import model_input

NO_VIDEO = "This result was fitted from a table of keypoints, so it has no video"
_SPAN_FRAMES = 2048


class Footage:
    """Finds a result's videos: in `places` (files or folders) if they are there, else where they were tracked."""

    def __init__(self, places: Sequence[Path]) -> None:
        self._places, self._index = places, cache(index_frames)

    def frames(self, eye: xr.Dataset, rows: range) -> Iterator[Array | None]:
        """Yield each row's grey frame, or None if it has none."""
        for first in range(rows.start, rows.stop, _SPAN_FRAMES):
            block = slice(first, min(first + _SPAN_FRAMES, rows.stop))
            parts, numbers = eye["part"].values[block], eye["source_frame"].values[block]
            for part in np.unique(parts):
                own = numbers[parts == part]
                present = own[own >= 0]
                pictures = (
                    self._source(eye, part).span(int(present[0]), int(present[-1]) + 1).decode(False)
                    if len(present)
                    else iter(())
                )
                picture = next(pictures, None)
                for number in own:
                    if picture is None or picture.number != number:
                        yield None
                    else:
                        yield model_input(picture.pixels[None], 0, None, picture.studio_range)[0, ..., 0]
                        picture = next(pictures, None)

    def close(self) -> None:
        """Release the video that was read last."""
        shared_reader.close()

    def _source(self, eye: xr.Dataset, part: int) -> FrameSource:
        if not eye.attrs["files"]:
            raise EyestreamError(NO_VIDEO)
        original = Path(eye.attrs["files"][part])
        for path in [*(place / original.name for place in self._places), *self._places, original]:
            if path.is_file() or (path.is_dir() and path.name == original.name and not original.suffix):
                source, digest, _ = self._index(path)
                # A copy of an image folder has new file times, and so a new digest.
                if digest == eye.attrs["file_digests"][part] or path.is_dir():
                    return source
        raise EyestreamError(
            f"{original}: the video has moved or changed since it was tracked; say where it is with --video"
        )
