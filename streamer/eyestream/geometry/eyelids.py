"""Eyelids as polynomials on the eye's own axis (after Biswas and Lescroart 2023).

u runs from -1 at the left corner to 1 at the right, and v is at right angles to it, towards the lower lid.
Both are in half-widths. A lid is v as a polynomial in rising powers of u.
"""

import math

import numpy as np

from eyestream.compiled import Array, compiled
from eyestream.geometry.ellipse import gather
from eyestream.geometry.least_squares import add_observation, solve

MIN_LID_LIKELIHOOD = 0.4  # mean over a lid's keypoints
TERMS = 5
_MEETING_GAP = 0.1  # half-widths: lids this near each other at a corner meet there
_SHUT_GAP = 0.03  # half-widths: lids never further apart than this touch
_GAP_SAMPLES = 41
_PUPIL_STRIPS = 16


@compiled
def fit_lids(keypoints: Array, upper: Array, lower: Array, corner_indices: Array) -> tuple[Array, Array, Array, Array]:
    """Fit both lids in every frame: likelihood-weighted quartics, or cubics where those miss each other.

    Parameters
    ----------
    keypoints
        (frame, keypoint, 3): x, y and likelihood.
    upper, lower, corner_indices
        Which keypoints are which. There are two corners, left then right, or none.

    Returns
    -------
    corners (frame, 2, 2), coefficients (frame, lid, 5), confidence (frame, lid) and aperture (frame,).
    A lid is NaN below a mean likelihood of 0.4. Where a corner is not seen, the axis ends between the
    outermost lid points that are.
    """
    count = len(keypoints)
    corners, coefficients = np.full((count, 2, 2), np.nan), np.full((count, 2, TERMS), np.nan)
    confidence, aperture = np.full((count, 2), np.nan), np.full(count, np.nan)
    # Per lid: the two corners, then its own points.
    points = np.zeros((2, 2 + max(len(upper), len(lower)), 2))
    weights = np.zeros((2, points.shape[1]))
    equations = np.empty((TERMS, TERMS + 1))
    for frame in range(count if len(upper) + len(lower) else 0):
        for lid in range(2):
            indices = lower if lid else upper
            gather(keypoints[frame], corner_indices, points[lid], weights[lid])
            confidence[frame, lid] = gather(keypoints[frame], indices, points[lid, 2:], weights[lid, 2:])
        if not (confidence[frame, 0] >= MIN_LID_LIKELIHOOD or confidence[frame, 1] >= MIN_LID_LIKELIHOOD):
            continue
        ends, lids = corners[frame], coefficients[frame]
        _find_axis(points, weights, ends)
        for terms in (TERMS, TERMS - 1):
            for lid in range(2):
                if confidence[frame, lid] >= MIN_LID_LIKELIHOOD:
                    _fit_lid(points[lid], weights[lid], ends, terms, equations, lids[lid])
            if not ((weights[0, 0] > 0 and _miss(lids, -1.0)) or (weights[0, 1] > 0 and _miss(lids, 1.0))):
                break
        if math.isnan(lids[0, 0]) and math.isnan(lids[1, 0]):
            ends[:] = np.nan
        if _gap(lids, 0.0) < -2 * _MEETING_GAP:
            _swap_corners(ends, lids)
        aperture[frame] = _aperture(ends, lids)
    return corners, coefficients, confidence, aperture


@compiled
def to_eye_axes(ends: Array, x: float, y: float) -> tuple[float, float]:
    """Return u and v of a pixel position, given the (2, 2) corners."""
    half_x, half_y = (ends[1, 0] - ends[0, 0]) / 2, (ends[1, 1] - ends[0, 1]) / 2
    dx, dy = x - ends[0, 0] - half_x, y - ends[0, 1] - half_y
    inverse = 1 / (half_x * half_x + half_y * half_y)
    return (dx * half_x + dy * half_y) * inverse, (dy * half_x - dx * half_y) * inverse


@compiled
def lid_at(lids: Array, lid: int, u: float) -> float:
    """Return v of one of the (2, 5) lids at `u`."""
    return lids[lid, 0] + u * (lids[lid, 1] + u * (lids[lid, 2] + u * (lids[lid, 3] + u * lids[lid, 4])))


@compiled
def half_width(ends: Array) -> float:
    """Return half of the distance between the (2, 2) corners."""
    return math.sqrt((ends[1, 0] - ends[0, 0]) ** 2 + (ends[1, 1] - ends[0, 1]) ** 2) / 2


@compiled
def _find_axis(points: Array, weights: Array, ends: Array) -> None:
    """Set `ends` to the corners. For one that is lost, take the middle of each lid's outermost point."""
    for side in range(2):
        ends[side, 0], ends[side, 1] = points[0, side, 0], points[0, side, 1]
    if weights[0, 0] > 0 and weights[0, 1] > 0:
        return
    # As complex numbers, the mean of the points' squares points along twice their longest direction.
    count, total, squares = 0, 0j, 0j
    for lid in range(2):
        for i in range(points.shape[1]):
            if weights[lid, i] > 0:
                point = complex(points[lid, i, 0], points[lid, i, 1])
                count, total, squares = count + 1, total + point, squares + point * point
    spread = squares - total * total * (1 / count)
    angle = math.atan2(spread.imag, spread.real) / 2
    for side in range(2):
        if weights[0, side] > 0:  # a seen corner says more: the axis runs from it through the points' middle
            inward = (total * (1 / count) - complex(ends[side, 0], ends[side, 1])) * (1 - 2 * side)
            angle = math.atan2(inward.imag, inward.real)
    for side in range(2):
        if weights[0, side] == 0:
            outward = (2 * side - 1) * math.cos(angle), (2 * side - 1) * math.sin(angle)
            upper, lower = _outermost(points[0], weights[0], outward), _outermost(points[1], weights[1], outward)
            end = lower if math.isnan(upper.real) else upper if math.isnan(lower.real) else (upper + lower) * 0.5
            ends[side, 0], ends[side, 1] = end.real, end.imag


@compiled
def _outermost(points: Array, weights: Array, outward: tuple[float, float]) -> complex:
    """Return the lid's own point that lies furthest in a direction; NaN if it has none."""
    found, furthest = complex(np.nan, np.nan), -np.inf
    for i in range(2, len(points)):
        reach = points[i, 0] * outward[0] + points[i, 1] * outward[1]
        if weights[i] > 0 and reach > furthest:
            found, furthest = complex(points[i, 0], points[i, 1]), reach
    return found


@compiled
def _fit_lid(points: Array, weights: Array, ends: Array, terms: int, equations: Array, lid: Array) -> None:
    """Solve the weighted normal equations, with fewer terms if the points cannot settle them all."""
    equations[:] = 0
    for i in range(len(points)):
        if weights[i] > 0:
            u, v = to_eye_axes(ends, points[i, 0], points[i, 1])
            add_observation(equations, (1.0, u, u * u, u * u * u, u * u * u * u), v, weights[i])
    if solve(equations, terms, lid) < 2:
        lid[:] = np.nan


@compiled
def _gap(lids: Array, u: float) -> float:
    return lid_at(lids, 1, u) - lid_at(lids, 0, u)


@compiled
def _miss(lids: Array, corner: float) -> bool:
    """Tell whether the lids neither touch nor cross near the corner at u = `corner`."""
    inner, outer = _gap(lids, 0.8 * corner), _gap(lids, 1.2 * corner)
    return abs(_gap(lids, corner)) > _MEETING_GAP and inner * outer > 0


@compiled
def _swap_corners(ends: Array, lids: Array) -> None:
    """Describe the same curves from the other corner, for models whose left corner is the eye's right."""
    for axis in range(2):
        ends[0, axis], ends[1, axis] = ends[1, axis], ends[0, axis]
    for lid in range(2):
        for power in range(0, TERMS, 2):
            lids[lid, power] *= -1


@compiled
def _aperture(ends: Array, lids: Array) -> float:
    if math.isnan(_gap(lids, 0.0)):
        return np.nan
    widest = 0.0
    for step in range(_GAP_SAMPLES):
        widest = max(widest, _gap(lids, 2 * step / (_GAP_SAMPLES - 1) - 1))
    return widest * half_width(ends) if widest > _SHUT_GAP else 0.0


@compiled
def visible_shares(ellipses: Array, corners: Array, coefficients: Array) -> Array:
    """Return the share of each frame's ellipse that lies between the lids; NaN without all three."""
    shares = np.full(len(ellipses), np.nan)
    for frame in range(len(ellipses)):
        ends, lids = corners[frame], coefficients[frame]
        if math.isnan(ellipses[frame, 0] + _gap(lids, 0.0)):
            continue
        centre_u, centre_v = to_eye_axes(ends, ellipses[frame, 0], ellipses[frame, 1])
        major, minor = ellipses[frame, 2] / 2 / half_width(ends), ellipses[frame, 3] / 2 / half_width(ends)
        angle = math.radians(ellipses[frame, 4]) - math.atan2(ends[1, 1] - ends[0, 1], ends[1, 0] - ends[0, 0])
        cos, sin = math.cos(angle), math.sin(angle)
        reach = math.sqrt((major * cos) ** 2 + (minor * sin) ** 2)  # along u
        shear = (major * major - minor * minor) * sin * cos / reach
        seen = whole = 0.0
        for strip in range(_PUPIL_STRIPS):
            share = (2 * strip + 1) / _PUPIL_STRIPS - 1
            u, v = min(max(centre_u + share * reach, -1.0), 1.0), centre_v + share * shear
            half_height = major * minor / reach * math.sqrt(1 - share * share)
            seen += max(min(v + half_height, lid_at(lids, 1, u)) - max(v - half_height, lid_at(lids, 0, u)), 0.0)
            whole += 2 * half_height
        shares[frame] = min(seen / whole, 1.0)
    return shares
