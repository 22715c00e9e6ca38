"""Blinks from the lid aperture, after Nyström et al. (2024), "What is a blink?"."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from eyestream.analysis.lid_motion import BlinkSettings, LidMotion, lid_motions
from eyestream.analysis.traces import Result, eyes_of, inner_gaps, length_unit, require_times, runs, spanned, stretches
from eyestream.compiled import Array
from eyestream.results.layout import Status

MOMENTS = ("onset", "peak", "offset")
KINEMATICS = [
    f"{phase}_{measure}"
    for phase in ("closing", "opening")
    for measure in ("amplitude", "peak_velocity", "amplitude_velocity_ratio")
]
_EVENT = ["kind", *MOMENTS, "depth", *KINEMATICS]
_EDGE_SHARE = 0.1  # of a phase's peak speed: slower than this, the lid is at rest
_EDGE_NOISES, _PEAK_NOISES = 1.5, 5.0  # the least speeds at a phase's end and at a partial blink's fastest
_FITTED_FROM, _FIT_TOLERANCE = 0.05, 0.04  # of a phase's amplitude
_REOPENED, _REOPENING = 0.6, 0.3  # between two blinks the eye gets this far open, and by this much


def find_blinks(result: Result, **settings: float) -> pd.DataFrame:
    """Return one row per blink and eye, in order of time. docs/analysis.md describes the columns.

    `result` is a result, its path, one of its eyes, or what `read_openness` gives. `settings` are the fields
    of `BlinkSettings`. Lost tracking is never a blink, except from a model with no lids, where spells of
    pupil loss are all that there is to go by; they have the kind `pupil_loss`.
    """
    eyes = eyes_of(result)
    require_times(*eyes.values())
    return blink_table(eyes, BlinkSettings(**settings))


def blink_table(eyes: dict[str, xr.Dataset], settings: BlinkSettings) -> pd.DataFrame:
    """Return what `find_blinks` does. Rows without a time give no events."""
    tables = [_eye_table(name, eye, settings) for name, eye in eyes.items()]
    blinks = pd.concat(tables).sort_values("onset_s", kind="stable", ignore_index=True)
    blinks.insert(0, "event", blinks.index)
    blinks["partner"] = _partners(blinks)
    return blinks


def in_blink(eye: xr.Dataset, blinks: pd.DataFrame) -> Array:
    """Return the mask of an eye's rows from the onset to the offset of each of its `blinks`."""
    frames = eye["frame"].values
    return spanned(
        np.searchsorted(frames, blinks.onset_frame), np.searchsorted(frames, blinks.offset_frame, "right"), len(frames)
    )


def has_lids(eye: xr.Dataset) -> bool:
    """Tell whether the model that made a result looks for both lids."""
    if "lid_confidence" not in eye or np.isfinite(eye["aperture"].values).any():
        return True
    return bool(np.isfinite(eye["lid_confidence"].values).any(0).all())


def _eye_table(name: str, eye: xr.Dataset, settings: BlinkSettings) -> pd.DataFrame:
    time, frames = eye["time"].values, eye["frame"].values
    events = (
        [e for motion in lid_motions(eye, settings) for e in _lid_events(motion, settings)]
        if has_lids(eye)
        else _pupil_losses(eye, settings)
    )
    found = pd.DataFrame(list(events), columns=_EVENT).astype(
        {"kind": str} | dict.fromkeys(MOMENTS, int) | dict.fromkeys(_EVENT[4:], float)
    )
    table = pd.DataFrame({"eye": name, "kind": found.kind})
    table[[f"{moment}_frame" for moment in MOMENTS]] = frames[found[list(MOMENTS)]]
    table[[f"{moment}_s" for moment in MOMENTS]] = time[found[list(MOMENTS)]]
    table["duration_s"] = table.offset_s - table.onset_s
    return table.join(found[_EVENT[4:]]).assign(unit=length_unit(eye)[1])


def _lid_events(motion: LidMotion, settings: BlinkSettings) -> Iterator[tuple[Any, ...]]:
    level = motion.aperture / motion.baseline
    dips = [
        dip
        for start, stop in zip(*runs(level < 1 - settings.min_depth / 2), strict=True)
        if level[start:stop].min() < 1 - settings.min_depth
        for dip in pairwise(_split_at_reopenings(level, start, stop))
    ]
    earliest = 0
    for (start, stop), (latest, _) in zip(dips, [*dips[1:], (len(level) - 1, 0)], strict=False):
        depth = 1 - level[start:stop].min()
        deep = start + np.flatnonzero(level[start:stop] <= 1 - depth / 2)
        width_ms = 1000 * (motion.time[min(deep[-1] + 1, len(level) - 1)] - motion.time[deep[0]])
        shut, slow = depth >= settings.full_depth, width_ms > settings.max_width_ms
        if width_ms < settings.min_width_ms or depth < settings.min_depth or (slow and not shut):
            continue
        bottom = start + np.flatnonzero(level[start:stop] <= 1 - 0.97 * depth)
        peak, lowest = bottom[len(bottom) // 2], motion.aperture[start:stop].min()
        onset, closing = _phase(motion, deep[0], peak, earliest, -1, lowest)
        offset, opening = _phase(motion, deep[-1], peak, latest, 1, lowest)
        # An event that tracking loss cuts into counts only if the eye was seen to shut.
        whole = min(closing[1], opening[1]) > _PEAK_NOISES * motion.noise and np.isfinite(closing + opening).all()
        if whole or (shut and (slow or np.isfinite(closing[1]))):
            kind = "closure" if slow else "full" if shut else "partial"
            yield kind, *(motion.first_row + row for row in (onset, peak, offset)), depth, *closing, *opening
            earliest = offset


def _split_at_reopenings(level: Array, start: int, stop: int) -> list[int]:
    """Return the bounds of the blinks in one dip. A flutter while the eye stays mostly shut splits nothing."""
    bounds, lowest, highest, highest_at = [start], np.inf, -np.inf, start
    for row, value in enumerate(level[start:stop].tolist(), start):
        if highest > max(_REOPENED, lowest + _REOPENING) and value < highest - _REOPENING:
            bounds.append(highest_at)
            lowest = np.inf
        if value < lowest:
            lowest, highest = value, value
        elif value > highest:
            highest, highest_at = value, row
    return [*bounds, stop]


def _phase(
    motion: LidMotion, halfway: int, peak: int, limit: int, direction: int, lowest: float
) -> tuple[int, tuple[float, ...]]:
    """Follow the closing (direction -1) or the opening outwards from half depth until the lid rests.

    Returns that row, and the phase's amplitude, peak speed and their ratio; NaN if it was not seen.
    """
    if direction < 0:
        speed, end = -motion.velocity[limit:peak][::-1], 0
    else:
        speed, end = motion.velocity[peak:limit], len(motion.time) - 1
    crossing = abs(halfway - peak)  # the step that leaves half depth
    if crossing >= len(speed) or speed[crossing] <= 0:
        return halfway, (np.nan,) * 3
    # The movement through half depth, not noise during a long closure, gives the peak speed.
    inner = np.flatnonzero(speed[:crossing] <= 0)[-1:].sum()
    steps, fastest = crossing, speed[inner : crossing + 1].max()
    while steps < len(speed) and (
        steps == crossing or speed[steps] > max(_EDGE_SHARE * fastest, _EDGE_NOISES * motion.noise)
    ):
        steps, fastest = steps + 1, max(fastest, speed[steps])
    row = peak + direction * steps
    if row == end:
        return row, (np.nan,) * 3
    amplitude = motion.aperture[row] - lowest
    rows = peak + direction * np.arange(steps + 1)
    fastest = (
        _fitted_peak_speed(motion.time[rows], (motion.aperture[rows] - lowest) / amplitude, crossing) * amplitude
        or fastest
    )
    return row, (amplitude, fastest, amplitude / fastest)


def _fitted_peak_speed(time: Array, progress: Array, crossing: int) -> float:
    """Return the steepest slope of a cubic through a phase, or 0 if it is too brief or too irregular for one.

    The largest single step would overstate the speed, since it picks out the noise.
    """
    first = np.flatnonzero(progress[: crossing + 1] < _FITTED_FROM)[-1:].sum()
    time, progress = time[first:], progress[first:]
    if len(time) < 7:
        return 0.0
    powers = np.vander((time - time[0]) / (time[-1] - time[0]), 4, increasing=True)
    cubic = np.linalg.solve(powers.T @ powers, powers.T @ progress)
    slopes = powers[1:-1, :3] @ (cubic[1:] * [1, 2, 3]) / (time[-1] - time[0])
    return float(abs(slopes).max()) if np.std(powers @ cubic - progress) < _FIT_TOLERANCE else 0.0


def _pupil_losses(eye: xr.Dataset, settings: BlinkSettings) -> list[tuple[Any, ...]]:
    seen, unread, events = np.isfinite(eye["pupil_x"].values), eye["status"].values >= Status.UNDECODABLE, []
    for stretch in stretches(eye):
        for start, stop, seconds in zip(*inner_gaps(seen[stretch.rows], stretch.time), strict=True):
            first, last = stretch.rows.start + start, stretch.rows.start + stop - 1
            if (
                settings.min_loss_ms <= 1000 * seconds + 1e-3
                and 1000 * seconds <= settings.max_width_ms
                and not unread[first : last + 1].any()
            ):
                events.append(("pupil_loss", first, (first + last) // 2, last, *[np.nan] * (1 + len(KINEMATICS))))
    return events


def _partners(blinks: pd.DataFrame) -> Any:
    """Pair overlapping events of two eyes one to one, the longest overlaps first."""
    partners = pd.array([None] * len(blinks), "Int64")
    if blinks.eye.nunique() != 2:
        return partners
    eyes, onsets, offsets = blinks.eye.to_numpy(), blinks.onset_s.to_numpy(), blinks.offset_s.to_numpy()
    ends = np.searchsorted(onsets, offsets, "right")
    overlaps = [
        (min(offsets[a], offsets[b]) - onsets[b], a, b)
        for a, end in enumerate(ends)
        for b in range(a + 1, end)
        if eyes[a] != eyes[b]
    ]
    paired: dict[int, int] = {}
    for _, first, second in sorted(overlaps, reverse=True):
        if first not in paired and second not in paired:
            paired |= {first: second, second: first}
    partners[np.array(list(paired), int)] = list(paired.values())
    return partners
