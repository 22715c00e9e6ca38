"""The numbers behind an eye's charts, cut down to a budget without hiding any blink."""

import base64
import warnings
import zlib
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from eyestream.analysis.traces import length_unit
from eyestream.compiled import Array

_LEVELS = 4095  # a trace's resolution; 0 stands for missing
_TICKS = 2**28  # the time axis's resolution
_SHAPE_S = np.linspace(-0.2, 0.5, 57)  # from a blink's onset


def chart_data(eye: xr.Dataset, clean: Array, blinks: pd.DataFrame, bins: int, shapes: int) -> dict[str, Any]:
    """Return what report.js draws: at most `bins` bins of each trace, every blink, and `shapes` of their shapes."""
    scale, unit = length_unit(eye)
    time, frames, aperture = eye["time"].values, eye["frame"].values, eye["aperture"].values * scale
    in_seconds = bool((np.diff(time) > -0.01).all() and time[-1] > time[0])
    axis = np.maximum.accumulate(time) if in_seconds else frames.astype(float)
    per_bin = -(-len(axis) // bins)
    tick = max(axis[-1] - axis[0], 1) / _TICKS if not in_seconds else max((axis[-1] - axis[0]) / _TICKS, 1e-4)
    onsets, offsets = (np.searchsorted(frames, blinks[f"{moment}_frame"]) for moment in ("onset", "offset"))

    raw = eye["pupil_major"].values * scale
    pupil = [*_extremes(raw, per_bin), _extremes(clean, per_bin).mean(0)]
    kinematics = blinks[["closing_amplitude", "closing_peak_velocity", "opening_amplitude", "opening_peak_velocity"]]
    shown = np.flatnonzero(blinks.kind.isin(["full", "partial"]))
    shown = shown[:: -(-len(shown) // shapes) or 1]
    return {
        "unit": unit,
        "axisUnit": "s" if in_seconds else "frame",
        "start": axis[0],
        "end": axis[-1],
        "tick": tick,
        "axis": _pack(np.round((axis[::per_bin] - axis[0]) / tick)),
        "pupil": _quantize(np.array(pupil)),
        "aperture": _quantize(_extremes(aperture, per_bin), floor=0),
        "blinkSpans": _pack(np.round((np.column_stack([axis[onsets], axis[offsets]]) - axis[0]) / tick)),
        "kinds": "".join(kind[0] if kind != "pupil_loss" else "l" for kind in blinks.kind),
        "kinematics": [_quantize(kinematics.iloc[:, i::2].to_numpy().T, floor=0) for i in range(2)],
        "shapeSpan": [1000 * _SHAPE_S[0], 1000 * _SHAPE_S[-1]],
        "shapeKinds": "".join(kind[0] for kind in blinks.kind.iloc[shown]),
        "shapes": _quantize(
            np.array([_shape(time, aperture, onsets[i]) for i in shown]).reshape(-1, len(_SHAPE_S)), floor=0
        ),
    }


def _shape(time: Array, aperture: Array, onset: int) -> Array:
    nearby = slice(max(onset - 600, 0), onset + 1500)  # enough at 3,000 Hz
    known = np.isfinite(time[nearby])
    return np.interp(time[onset] + _SHAPE_S, time[nearby][known], aperture[nearby][known], np.nan, np.nan)


def _extremes(values: Array, per_bin: int) -> Array:
    """Return each bin's least and greatest value. A mean would flatten blinks."""
    starts = np.arange(0, len(values), per_bin)
    return np.array([np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)])


def _quantize(series: Array, floor: float | None = None) -> dict[str, Any]:
    with warnings.catch_warnings(action="ignore"):  # nothing but NaN
        low, high = np.nan_to_num([np.nanmin(series), np.nanmax(series)]).tolist() if series.size else (0, 0)
    low = low if floor is None else floor
    step = (high - low or 1) / (_LEVELS - 1)
    return {
        "low": low,
        "step": step,
        "rows": len(series),
        "data": _pack(np.nan_to_num(np.round((series - low) / step) + 1)),
    }


def _pack(whole_numbers: Array) -> str:
    """Return the differences between neighbours as deflated int32, grouped by byte, in base 64."""
    differences = np.diff(whole_numbers.ravel().astype("<i4"), prepend=np.int32(0))
    zigzag = (differences << 1) ^ (differences >> 31)  # small negative numbers then have zero high bytes too
    return base64.b64encode(zlib.compress(zigzag.view(np.uint8).reshape(-1, 4).T.tobytes(), 3)).decode()
