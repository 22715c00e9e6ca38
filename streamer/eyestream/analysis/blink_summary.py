"""Blink rate, intervals, PERCLOS and usable time."""

import numpy as np
import pandas as pd
import xarray as xr

from eyestream.analysis.blinks import find_blinks, has_lids, in_blink
from eyestream.analysis.lid_motion import BlinkSettings, lid_motions
from eyestream.analysis.traces import Result, eyes_of, stretches
from eyestream.compiled import Array

_PERCLOS_SHUT = 0.8


def summarize_blinks(result: Result, blinks: pd.DataFrame | None = None, **settings: float) -> pd.DataFrame:
    """Return one row per eye. docs/analysis.md describes the columns.

    `blinks` is what `find_blinks` gave for the same result and settings; it is found again if None.
    """
    blinks = find_blinks(result, **settings) if blinks is None else blinks
    rows = {
        name: _summary(eye, blinks[blinks.eye == name], BlinkSettings(**settings))
        for name, eye in eyes_of(result).items()
    }
    return pd.DataFrame.from_dict(rows, orient="index").rename_axis("eye")


def _summary(eye: xr.Dataset, events: pd.DataFrame, settings: BlinkSettings) -> dict[str, float]:
    count = eye.sizes["frame"]
    seconds, stretch_of = np.zeros(count), np.full(count, -1)
    for number, stretch in enumerate(stretches(eye)):
        seconds[stretch.rows], stretch_of[stretch.rows] = np.gradient(stretch.time), number
    valid, shut = _valid_and_shut(eye, events, settings)
    valid_s = (seconds * valid).sum()

    blinks = events[events.kind != "closure"]
    onsets = np.searchsorted(eye["frame"].values, blinks.onset_frame)
    # A blink may have been missed wherever the eye was not seen, so such intervals are left out.
    unbroken = (np.diff(np.cumsum(~valid)[onsets]) == 0) & (np.diff(stretch_of[onsets]) == 0)
    intervals = pd.Series(np.diff(blinks.onset_s)[unbroken])

    timed = seconds * valid > 0
    minutes = (
        pd.DataFrame({"valid": seconds * valid, "shut": seconds * shut})[timed]
        .groupby(eye["time"].values[timed] // 60)
        .sum()
    )
    full_minutes = minutes[minutes.valid >= min(30, minutes.valid.max())]
    lids = has_lids(eye) and valid_s > 0
    return {
        "blinks": len(blinks),
        "closures": len(events) - len(blinks),
        "blinks_per_minute": 60 * len(blinks) / valid_s if valid_s else np.nan,
        "median_interval_s": intervals.median(),
        "mean_interval_s": intervals.mean(),
        "median_duration_s": blinks.duration_s.median(),
        "partial_share": (blinks.kind == "partial").mean() if lids else np.nan,
        "perclos": minutes.shut.sum() / valid_s if lids else np.nan,
        "perclos_worst_minute": (full_minutes.shut / full_minutes.valid).max() if lids else np.nan,
        "valid_minutes": valid_s / 60,
        "usable_share": valid_s / seconds.sum() if valid_s else 0.0,
    }


def _valid_and_shut(eye: xr.Dataset, events: pd.DataFrame, settings: BlinkSettings) -> tuple[Array, Array]:
    valid, shut = np.zeros((2, eye.sizes["frame"]), bool)
    if not has_lids(eye):
        return np.isfinite(eye["pupil_x"].values) | in_blink(eye, events), shut
    for motion in lid_motions(eye, settings):
        rows = slice(motion.first_row, motion.first_row + len(motion.time))
        valid[rows], shut[rows] = True, motion.aperture <= (1 - _PERCLOS_SHUT) * motion.baseline
    return valid, shut
