"""A video of the recording with the fits drawn on."""

import os
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np
import xarray as xr

from eyestream.analysis.traces import Result, eyes_of, require_times
from eyestream.compiled import Array
from eyestream.errors import EyestreamError
from eyestream.outputs import writing
from eyestream.recordings.discovery import OVERLAY_TAG
from eyestream.recordings.timeline import rows_between
from eyestream.report.footage import NO_VIDEO, Footage
from eyestream.results.curves import lid_curves, pupil_outlines
from eyestream.results.layout import ROWS_PER_CHUNK
from eyestream.video.encoding import write_video

_PUPIL, _UPPER, _LOWER = (0, 230, 120), (255, 150, 30), (70, 170, 255)  # RGB
_SUBPIXEL_BITS = 6
_POINTS = 33
_RATE_WITHOUT_TIMES = 25


def write_overlay(
    result: Result,
    output: str | os.PathLike[str],
    start: float | None = None,
    end: float | None = None,
    video: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
) -> int:
    """Write an H.264 video from `start` up to `end` seconds, and return its number of frames.

    It has a frame for each row of the first eye, at that eye's usual rate. A second camera is shown beside
    it, at the nearest time. `video` says where the recording is if it has moved.
    """
    output, eyes = Path(output), list(eyes_of(result).values())
    if output.suffix.lower() not in (".mp4", ".mkv", ".mov"):
        raise EyestreamError(f"{output}: name the overlay .mp4, .mkv or .mov")
    if any(output.resolve() == Path(file).resolve() for eye in eyes for file in [*eye.attrs["files"], video or ""]):
        raise EyestreamError(f"{output}: that is the recording itself; choose another -o")
    if not eyes[0].attrs["files"]:
        raise EyestreamError(NO_VIDEO)
    rows, footage = _rows_between(eyes[0], start, end), Footage([Path(video)] if video else [])
    cameras = [list(group) for _, group in groupby(eyes, lambda eye: eye.attrs["camera"])]
    panels = [_panel(camera, _matching_rows(eyes[0], camera[0], rows), footage) for camera in cameras]
    steps = np.diff(eyes[0]["time"].values)
    rate = 1 / np.median(steps[steps > 0]) if (steps > 0).any() else _RATE_WITHOUT_TIMES
    with writing([output], overwrite) as [path], closing(footage):
        frames = map(_side_by_side, zip(*panels, strict=True))
        write_video(path, frames, rate, options={"preset": "ultrafast", "crf": "22"}, comment=OVERLAY_TAG)
    return len(rows)


def _rows_between(eye: xr.Dataset, start: float | None, end: float | None) -> Array:
    if start is None and end is None:
        return np.arange(eye.sizes["frame"])
    require_times(eye)
    rows = rows_between(eye["time"].values, start, end)
    return np.arange(rows.start, rows.stop)


def _matching_rows(leader: xr.Dataset, eye: xr.Dataset, rows: Array) -> Array:
    """Return the row of `eye` nearest in time to each of the leader's `rows`; they never go back."""
    wanted, times = leader["time"].values[rows], np.maximum.accumulate(np.nan_to_num(eye["time"].values, nan=-np.inf))
    if eye is leader or np.isnan(wanted).all() or np.isinf(times[-1]):
        return rows.clip(0, len(times) - 1)
    return np.maximum.accumulate(np.searchsorted((times[1:] + times[:-1]) / 2, np.nan_to_num(wanted, nan=-np.inf)))


def _panel(eyes: list[xr.Dataset], rows: Array, footage: Footage) -> Iterator[Array]:
    """Yield one camera's frames at `rows`, with each of its eyes drawn on."""
    shape = (eyes[0].attrs["frame_height"], eyes[0].attrs["frame_width"])
    span, repeats = range(rows[0], rows[-1] + 1), np.bincount(rows - rows[0])
    outlines = zip(*(_outlines(eye, span) for eye in eyes), strict=True)
    for grey, curves, count in zip(footage.frames(eyes[0], span), outlines, repeats, strict=True):
        picture = cv2.cvtColor(np.zeros(shape, np.uint8) if grey is None else grey, cv2.COLOR_GRAY2RGB)
        thickness = 1 + min(shape) // 600
        for curve, colour in (pair for eye in curves for pair in zip(eye, (_UPPER, _LOWER, _PUPIL), strict=True)):
            if np.isfinite(curve[0, 0]):
                fixed = np.rint(curve.clip(-1e5, 1e5) * 2**_SUBPIXEL_BITS).astype(np.int32)
                cv2.polylines(picture, [fixed], False, colour, thickness, cv2.LINE_AA, _SUBPIXEL_BITS)
        yield from [picture if picture.shape[:2] == shape else cv2.resize(picture, shape[::-1])] * count


def _outlines(eye: xr.Dataset, rows: range) -> Iterator[Array]:
    """Yield each row's upper lid, lower lid and pupil as (3, point, 2) pixels."""
    for first in range(rows.start, rows.stop, ROWS_PER_CHUNK):
        block = eye.isel(frame=slice(first, min(first + ROWS_PER_CHUNK, rows.stop)))
        yield from np.concatenate([lid_curves(block, _POINTS).values, pupil_outlines(block, _POINTS)[:, None]], 1)


def _side_by_side(panels: tuple[Array, ...]) -> Array:
    """Join the panels on a black ground of even size, which H.264 needs."""
    height, width = max(len(panel) for panel in panels), sum(panel.shape[1] for panel in panels)
    frame, left = np.zeros((height + height % 2, width + width % 2, 3), np.uint8), 0
    for panel in panels:
        frame[: len(panel), left : left + panel.shape[1]] = panel
        left += panel.shape[1]
    return frame
