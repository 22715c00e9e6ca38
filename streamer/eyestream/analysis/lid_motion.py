"""An aperture trace made ready for finding blinks: gaps bridged, smoothed, and set against a rolling baseline."""

import warnings
from dataclasses import dataclass

import numpy as np
import xarray as xr
from scipy import ndimage

from eyestream.analysis.traces import Stretch, inner_gaps, length_unit, runs, spanned, stretches
from eyestream.compiled import Array
from eyestream.errors import EyestreamError

_BIN_S = 0.05  # the baseline is worked out at this resolution
_OPEN_WINDOW_S, _OPEN_PERCENTILE = 30, 90
_LOW_SHARE, _LOW_S = 0.25, 0.3  # of the wide-open level, for this long: shut, rather than looking down
_FLANK_S = 0.4


@dataclass(frozen=True, kw_only=True)
class BlinkSettings:
    """Thresholds for blinks. Shares are of the baseline, the aperture that the eye rests at around that time."""

    min_depth: float = 0.2  # how far the lids must close for an event
    full_depth: float = 0.8  # and for it to count as shut
    min_width_ms: float = 20  # at half of an event's depth
    max_width_ms: float = 500  # a wider event is a closure if the eye shuts, and otherwise no event
    smoothing_ms: float = 7  # standard deviation of a Gaussian
    max_gap_ms: float = 40  # lost samples are interpolated up to this long
    max_shut_gap_ms: float = 2000  # or this long, if the eye is at least half shut on both sides
    baseline_ms: float = 1000  # a change of aperture that lasts longer is gaze or slip
    min_loss_ms: float = 50  # without lids, pupil loss from this long up to `max_width_ms` is an event

    def __post_init__(self) -> None:
        if not 0 < self.min_depth <= self.full_depth <= 1:
            raise EyestreamError("depths are shares: 0 < min_depth <= full_depth <= 1")
        if not all(0 <= value < np.inf for value in vars(self).values()) or self.max_width_ms <= self.min_width_ms:
            raise EyestreamError("durations must be 0 or more, and max_width_ms above min_width_ms")


@dataclass(frozen=True)
class LidMotion:
    """The aperture over rows in which it is never lost for long."""

    first_row: int
    time: Array
    aperture: Array
    baseline: Array
    velocity: Array  # per second, from each sample to the next
    noise: float  # median absolute velocity


def lid_motions(eye: xr.Dataset, settings: BlinkSettings) -> list[LidMotion]:
    """Return the pieces of an eye's aperture trace in which events can be sought."""
    aperture = eye["aperture"].values.astype(float) * length_unit(eye)[0]
    aperture[np.isinf(aperture)] = np.nan
    if not (aperture > 0).any():
        return []
    wide_open = np.nanpercentile(aperture[aperture > 0], _OPEN_PERCENTILE)
    return [m for stretch in stretches(eye) for m in _motions(aperture[stretch.rows], stretch, wide_open, settings)]


def _motions(aperture: Array, stretch: Stretch, wide_open: float, settings: BlinkSettings) -> list[LidMotion]:
    time, known = stretch.time, np.isfinite(aperture)
    if known.sum() < 3:
        return []
    baseline = _baseline(aperture, stretch, wide_open, settings)
    filled = np.interp(time, time[known], aperture[known])
    starts, stops, seconds = inner_gaps(known, time)
    edges = ndimage.minimum_filter1d(filled, 5)  # the samples next to a loss are the least reliable
    shut = np.maximum(edges[(starts - 3).clip(0)], edges[(stops + 2).clip(0, len(edges) - 1)]) < baseline[starts] / 2
    bridged = seconds <= np.where(shut, settings.max_shut_gap_ms, settings.max_gap_ms) / 1000 + 1e-6
    usable = known | spanned(starts[bridged], stops[bridged], len(known))

    if stretch.step < 0.01:  # no lid moves there and back within one such sample, so a lone spike is an error
        filled = ndimage.median_filter(filled, 3)
    smooth = ndimage.gaussian_filter1d(filled, max(settings.smoothing_ms / 1000 / stretch.step, 0.01), mode="nearest")
    velocity = np.diff(smooth) / np.diff(time)
    noise = float(np.median(abs(velocity[known[:-1]])))
    return [
        LidMotion(stretch.rows.start + a, time[a:b], smooth[a:b], baseline[a:b], velocity[a : b - 1], noise)
        for a, b in zip(*runs(usable), strict=True)
        if b - a > 2
    ]


def _baseline(aperture: Array, stretch: Stretch, wide_open: float, settings: BlinkSettings) -> Array:
    """Return the resting aperture. It follows gaze and slip, passes over blinks, and stays up through closures."""
    per_bin = max(round(_BIN_S / stretch.step), 1)
    with warnings.catch_warnings(action="ignore"):  # bins in which everything was lost
        level = np.nanmedian(np.pad(aperture, (0, -len(aperture) % per_bin), "edge").reshape(-1, per_bin), 1)
    bins = np.arange(len(level))
    level = np.interp(bins, bins[np.isfinite(level)], level[np.isfinite(level)])

    def width(seconds: float) -> int:
        return round(seconds / stretch.step / per_bin) | 1

    # A morphological closing fills dips narrower than its window, however many, and keeps steps sharp.
    resting = ndimage.grey_closing(level, width(settings.baseline_ms / 1000), mode="reflect")
    nearby_open = ndimage.percentile_filter(level, _OPEN_PERCENTILE, min(width(_OPEN_WINDOW_S), len(level)))
    low = ndimage.median_filter(level, width(2 * _LOW_S)) < _LOW_SHARE * np.maximum(nearby_open, wide_open / 2)
    if low.all():
        resting[:] = wide_open
    elif low.any():
        peaks = np.maximum(ndimage.maximum_filter1d(resting, width(4 * _FLANK_S)), wide_open * _LOW_SHARE)
        closure = ndimage.maximum_filter1d(low, width(2 * _FLANK_S))
        resting[closure] = np.interp(bins, bins[~low], peaks[~low])[closure]
    return np.interp(np.arange(len(aperture)), bins * per_bin + (per_bin - 1) / 2, np.maximum(resting, wide_open / 100))
