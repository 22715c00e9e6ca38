"""What the analyses share: a result's eyes, their unbroken stretches of time, and gaps within those."""

import os
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import xarray as xr
from scipy import ndimage

from eyestream.compiled import Array
from eyestream.errors import EyestreamError
from eyestream.results.reading import open as open_result

Result = xr.DataTree | xr.Dataset | str | os.PathLike[str]
_BREAK_S = 0.1  # a longer step in time, if it is also several usual steps, ends a stretch
_BREAK_STEPS = 3.5
_CLOCK_SAMPLES = 9  # over which a clock's jitter is averaged out


@dataclass(frozen=True)
class Stretch:
    """Rows between breaks: another part, a pause, unknown times, or a clock that jumps back."""

    rows: slice
    time: Array  # seconds, with the jitter taken out
    step: float  # the usual seconds between samples


def eyes_of(result: Result) -> dict[str, xr.Dataset]:
    """Return each eye of a result, of its path, or of one of its groups."""
    if isinstance(result, str | os.PathLike):
        result = open_result(result)
    if isinstance(result, xr.Dataset):
        return {"eye": result}
    return {str(eye.name): eye.to_dataset() for _, eye in sorted(result.children.items()) or [("", result)]}


def require_times(*eyes: xr.Dataset) -> None:
    """Say how to get times, unless one of the eyes has some."""
    if not any("time" in eye.variables and np.isfinite(eye["time"].values).any() for eye in eyes):
        raise EyestreamError(
            "this needs each frame's time, and the result has none; track again with --fps or --timestamps"
        )


def length_unit(eye: xr.Dataset) -> tuple[float, str]:
    """Return the factor from an eye's stored lengths to those that are reported, and their unit."""
    scale = eye.attrs.get("mm_per_pixel")
    return (scale, "mm") if scale else (1.0, eye["aperture"].attrs.get("units", ""))


def stretches(eye: xr.Dataset) -> list[Stretch]:
    """Split an eye's rows wherever time does not simply go on."""
    time = eye["time"].values
    steps = np.diff(time)
    usual = ndimage.median_filter(np.nan_to_num(steps), 31) if len(steps) else steps
    limit = np.maximum(_BREAK_S, _BREAK_STEPS * usual)
    breaks = ~((steps <= limit) & (steps >= -usual))  # jitter can swap neighbours, but no more
    if "part" in eye:
        breaks |= np.diff(eye["part"].values) != 0
    bounds = [0, *np.flatnonzero(breaks) + 1, len(time)]
    steady = [(slice(a, b), _steady(time[a:b])) for a, b in pairwise(bounds) if b - a > 2 and time[b - 1] > time[a]]
    return [Stretch(rows, t, float(np.median(np.diff(t)))) for rows, t in steady]


def _steady(time: Array) -> Array:
    padded = np.pad(time - time[0], _CLOCK_SAMPLES // 2, "reflect", reflect_type="odd")
    smooth = np.convolve(padded, np.full(_CLOCK_SAMPLES, 1 / _CLOCK_SAMPLES), "valid")
    # Strictly rising, even where a coarse clock gives many samples one stamp.
    return time[0] + np.maximum.accumulate(smooth) + np.arange(len(time)) * 1e-10


def runs(mask: Array) -> tuple[Array, Array]:
    """Return where each run of true values starts, and where it stops."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return edges[::2], edges[1::2]


def spanned(starts: Array, stops: Array, length: int) -> Array:
    """Return the mask of rows that lie in any of the spans from `starts` up to `stops`."""
    changes = np.bincount(starts, minlength=length + 1) - np.bincount(stops, minlength=length + 1)
    return np.cumsum(changes[:length]) > 0


def inner_gaps(known: Array, time: Array) -> tuple[Array, Array, Array]:
    """Return the start, stop and seconds of each run of unknown samples that has known ones on both sides."""
    starts, stops = runs(~known)
    inner = (starts > 0) & (stops < len(known))
    return starts[inner], stops[inner], time[stops[inner]] - time[starts[inner]]
