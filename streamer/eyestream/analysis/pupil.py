"""A pupil trace free of artefacts, after Kret and Sjak-Shie (2019), "Preprocessing pupil size data"."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from scipy import signal

from eyestream.analysis.blinks import find_blinks, in_blink
from eyestream.analysis.traces import Result, Stretch, eyes_of, inner_gaps, length_unit, runs, spanned, stretches
from eyestream.compiled import Array

_PADDED_GAP_S = 0.075  # shorter gaps are dropped samples, with no lid movement around them
_ISLAND_GAP_S = 0.04
_TREND_HZ, _TREND_PASSES = 16.0, 4
_LEAST_SCATTER = 1e-4  # of the diameter: keeps a noiseless trace from rejecting itself


@dataclass(frozen=True, kw_only=True)
class CleaningSettings:
    """Thresholds for cleaning a pupil trace."""

    min_visible: float = 0.7  # share of the pupil that the lids must leave free
    max_deviations: float = 16  # median absolute deviations above the median, of speed and of distance from the trend
    padding_ms: float = 50  # also rejected on both sides of a gap
    min_island_ms: float = 50
    low_pass_hz: float = 4
    max_gap_ms: float = 250  # longer gaps stay empty


def clean_pupil(result: Result, blinks: pd.DataFrame | None = None, **settings: float) -> xr.DataTree:
    """Return a group per eye with `diameter_raw`, the cleaned `diameter`, and `filled`, true where it is interpolated.

    The diameter is the major axis, which the angle of gaze foreshortens least. It is in millimetres if the
    result has a scale. `blinks` is what `find_blinks` gave, found again if None; `settings` are the fields
    of `CleaningSettings`.
    """
    blinks = find_blinks(result) if blinks is None else blinks
    checked = CleaningSettings(**settings)
    return xr.DataTree.from_dict(
        {name: _clean_eye(eye, blinks[blinks.eye == name], checked) for name, eye in eyes_of(result).items()}
    )


def _clean_eye(eye: xr.Dataset, blinks: pd.DataFrame, settings: CleaningSettings) -> xr.Dataset:
    scale, unit = length_unit(eye)
    raw = eye["pupil_major"].values * np.float32(scale)
    good = np.isfinite(raw) & ~in_blink(eye, blinks) & ~(eye["pupil_visible"].values < settings.min_visible)
    clean = np.full_like(raw, np.nan)
    for stretch in stretches(eye):
        rows = stretch.rows
        good[rows] = _reject(raw[rows].astype(float), good[rows], stretch, settings)
        if good[rows].any():
            starts, stops, seconds = inner_gaps(good[rows], stretch.time)
            short = seconds <= settings.max_gap_ms / 1000
            kept = good[rows] | spanned(starts[short], stops[short], len(stretch.time))
            clean[rows] = np.where(kept, _low_pass(raw[rows], good[rows], stretch, settings.low_pass_hz), np.nan)
    variables = {
        "diameter_raw": ("frame", raw, {"units": unit}),
        "diameter": ("frame", clean, {"units": unit}),
        "filled": ("frame", np.isfinite(clean) & ~good),
    }
    return xr.Dataset(variables, eye["pupil_major"].coords)


def _reject(diameter: Array, good: Array, stretch: Stretch, settings: CleaningSettings) -> Array:
    """Return which samples survive the paper's filters, in its order."""
    time, good = stretch.time, good.copy()
    if good.sum() < 3:
        return np.zeros_like(good)
    scatter = _LEAST_SCATTER * np.median(diameter[good])

    def outlying(values: Array, least: float) -> Array:
        middle = np.median(values)
        return values > middle + settings.max_deviations * max(np.median(abs(values - middle)), least)

    speed = abs(np.diff(diameter[good]) / np.diff(time[good]))
    good[good] = ~outlying(np.maximum(np.append(speed, 0), np.insert(speed, 0, 0)), scatter / stretch.step)

    starts, stops, seconds = inner_gaps(good, time)
    starts, stops, padding = starts[seconds > _PADDED_GAP_S], stops[seconds > _PADDED_GAP_S], settings.padding_ms / 1000
    good &= ~spanned(
        np.searchsorted(time, time[starts] - padding),
        np.searchsorted(time, time[stops - 1] + padding, "right"),
        len(good),
    )

    starts, stops, seconds = inner_gaps(good, time)
    starts, stops = runs(good | spanned(starts[seconds <= _ISLAND_GAP_S], stops[seconds <= _ISLAND_GAP_S], len(good)))
    islands = time[stops - 1] - time[starts] + stretch.step < settings.min_island_ms / 1000
    good &= ~spanned(starts[islands], stops[islands], len(good))

    candidates = good.copy()
    for _ in range(_TREND_PASSES if good.any() else 0):
        before, trend = good.copy(), _low_pass(diameter, good, stretch, _TREND_HZ)
        good[candidates] = ~outlying(abs(diameter - trend)[candidates], scatter)
        if (good == before).all():
            break
    return good


def _low_pass(values: Array, good: Array, stretch: Stretch, cutoff_hz: float) -> Array:
    """Interpolate the good samples onto an even grid, and filter forwards and backwards so that nothing is delayed."""
    time = stretch.time
    step = max(stretch.step, (time[-1] - time[0]) / len(time) / 4)
    grid = np.arange(time[0], time[-1] + step, step)
    even = np.interp(grid, time[good], values[good])
    sections = signal.butter(4, min(cutoff_hz, 0.4 / step), fs=1 / step, output="sos")
    return np.interp(
        time,
        grid,
        signal.sosfiltfilt(sections, even, padtype="even", padlen=min(len(even) - 1, round(3 / cutoff_hz / step))),
    )
