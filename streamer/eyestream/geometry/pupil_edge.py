"""The pupil's edge, found again in the full-resolution frame along rays across the network's ellipse."""

import math

import numpy as np

from eyestream.compiled import Array, compiled
from eyestream.geometry.ellipse import NO_ELLIPSE, Ellipse, distances_to, fit_ellipse
from eyestream.geometry.eyelids import half_width, lid_at, to_eye_axes

_RAYS = 32
_SAMPLES = 13  # along each ray, centred on the ellipse
_COSINES, _SINES = np.cos(np.arange(_RAYS) * 2 * np.pi / _RAYS), np.sin(np.arange(_RAYS) * 2 * np.pi / _RAYS)
_MIN_RAYS = 10
_SEARCHES = (3.0, 1.8)  # each pass's reach to either side, in pixels of the network's input
_MIN_STEP = 0.5  # frame pixels
_LID_MARGIN = 0.5  # pixels of the network's input
_GLINT_CONTRASTS = 1.0  # this far above the brighter of pupil and iris, in steps between the two, is a glint
_PRIOR_WEIGHT = 0.02  # of the network's ellipse where a ray is lost; it steadies a fit to a short arc
_TRIMMING_PASSES = 3


@compiled
def refine_pupils(frames: Array, ellipses: Array, corners: Array, coefficients: Array, zoom: float) -> None:
    """Move each ellipse onto the pupil's edge, in place. Dark and bright pupils both work.

    Rays that cross a lid, a glint or the frame's border are ignored. An ellipse with too few good rays
    stays as it was.

    Parameters
    ----------
    frames
        (frame, height, width) grey levels.
    ellipses, corners, coefficients
        The fits, in the pixels of `frames`.
    zoom
        Frame pixels per pixel of the network's input, which sets how far to search.
    """
    profiles, rays = np.empty((_RAYS, _SAMPLES)), np.empty((_RAYS, 4))
    points, weights, scratch = np.empty((2 * _RAYS, 2)), np.empty(2 * _RAYS), np.empty((2, 2 * _RAYS))
    for frame in range(len(frames)):
        row = ellipses[frame]
        ellipse = (row[0], row[1], row[2], row[3], row[4])
        if math.isnan(ellipse[0]):
            continue
        _cast_rays(ellipse, rays)
        points[_RAYS:] = rays[:, :2]
        for search in _SEARCHES:
            step = max(min(search * zoom, 0.4 * ellipse[3]) / (_SAMPLES // 2), _MIN_STEP)
            _cast_rays(ellipse, rays)
            _mask_lids(rays, corners[frame], coefficients[frame], _LID_MARGIN * zoom, weights)
            _sample(frames[frame], rays, step, profiles, weights)
            _find_edges(profiles, rays, step, points, weights, scratch)
            refined = _trimmed_fit(ellipse, points, weights, step, scratch)
            moved = max(abs(refined[0] - ellipse[0]), abs(refined[1] - ellipse[1]), abs(refined[2] - ellipse[2]) / 2)
            if not moved < step * _SAMPLES / 2:
                break
            ellipse = refined
        for i in range(5):
            row[i] = ellipse[i]


@compiled
def _cast_rays(ellipse: Ellipse, rays: Array) -> None:
    """Fill `rays` with points round the ellipse and the outward normal at each."""
    x, y, major, minor, angle = ellipse
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    for ray in range(_RAYS):
        # Fixed directions in the frame, since a round pupil's angle is mostly noise.
        forward, sideways = _COSINES[ray] * cos + _SINES[ray] * sin, _SINES[ray] * cos - _COSINES[ray] * sin
        along, across = major / 2 * forward, minor / 2 * sideways
        rays[ray, 0], rays[ray, 1] = x + along * cos - across * sin, y + along * sin + across * cos
        along, across = minor * forward, major * sideways
        inverse = 1 / math.sqrt(along * along + across * across)
        rays[ray, 2], rays[ray, 3] = (along * cos - across * sin) * inverse, (along * sin + across * cos) * inverse


@compiled
def _mask_lids(rays: Array, ends: Array, lids: Array, margin: float, weights: Array) -> None:
    margin /= half_width(ends)
    for ray in range(_RAYS):
        u, v = to_eye_axes(ends, rays[ray, 0], rays[ray, 1])
        u = min(max(u, -1.0), 1.0)
        covered = v < lid_at(lids, 0, u) + margin or v > lid_at(lids, 1, u) - margin  # false for unknown lids
        weights[ray] = 0.0 if covered else 1.0


@compiled
def _sample(image: Array, rays: Array, step: float, profiles: Array, weights: Array) -> None:
    """Read the grey levels along each ray, from inside to outside."""
    height, width = image.shape
    reach = step * (_SAMPLES // 2)
    for ray in range(_RAYS):
        x, y, dx, dy = rays[ray, 0], rays[ray, 1], rays[ray, 2], rays[ray, 3]
        margin_x, margin_y = reach * abs(dx) + 0.01, reach * abs(dy) + 0.01
        if not (weights[ray] > 0 and margin_x < x < width - 1 - margin_x and margin_y < y < height - 1 - margin_y):
            weights[ray] = 0.0
            continue
        for sample in range(_SAMPLES):
            at_x, at_y = x + dx * (sample * step - reach), y + dy * (sample * step - reach)
            column, row = int(at_x), int(at_y)
            right, down = at_x - column, at_y - row
            above = image[row, column] * (1 - right) + image[row, column + 1] * right
            below = image[row + 1, column] * (1 - right) + image[row + 1, column + 1] * right
            profiles[ray, sample] = above + (below - above) * down


@compiled
def _median(values: Array, weights: Array, scratch: Array) -> float:
    """Return the median over the rays that are still in use, or NaN if too few are."""
    count = 0
    for ray in range(_RAYS):
        if weights[ray] > 0:
            scratch[count] = values[ray]
            count += 1
    # Counting ranks has no branches to mispredict, so for this few values it beats sorting.
    for i in range(count if count >= _MIN_RAYS else 0):
        below = up_to = 0
        for j in range(count):
            below += scratch[j] < scratch[i]
            up_to += scratch[j] <= scratch[i]
        if below <= count // 2 < up_to:
            return scratch[i]
    return np.nan


@compiled
def _find_edges(profiles: Array, rays: Array, step: float, points: Array, weights: Array, scratch: Array) -> None:
    """Put each ray's point at its steepest step from pupil to iris, and drop the rays that show none."""
    levels, slopes = scratch[0], scratch[1]
    levels[:_RAYS] = profiles[:, 0]
    pupil = _median(levels, weights, scratch[1])
    levels[:_RAYS] = profiles[:, _SAMPLES - 1]
    iris = _median(levels, weights, scratch[1])
    contrast = iris - pupil
    glint = max(pupil, iris) + _GLINT_CONTRASTS * abs(contrast)
    for ray in range(_RAYS):
        if weights[ray] == 0:
            continue
        weights[ray], peak = 0.0, 1
        for i in range(1, _SAMPLES - 1):
            slopes[i] = (profiles[ray, i + 1] - profiles[ray, i - 1]) / contrast
            peak = i if slopes[i] > slopes[peak] else peak
        if not 1 < peak < _SAMPLES - 2:
            continue
        first, last = max(peak - 3, 0), min(peak + 3, _SAMPLES - 1)
        inner, outer = profiles[ray, first], profiles[ray, last]
        if not (
            (outer - inner) / contrast > 0.3
            and (inner - pupil) / contrast < 0.6
            and max(inner, outer, profiles[ray, peak + 1]) < glint
        ):
            continue
        # The centroid of the slope's upper part is steadier under noise than its peak.
        moment = mass = 0.0
        for i in range(first + 1, last):
            excess = max(slopes[i] - 0.3 * slopes[peak], 0.0)
            moment, mass = moment + excess * i, mass + excess
        offset = (moment / mass - _SAMPLES // 2) * step
        points[ray, 0], points[ray, 1] = rays[ray, 0] + offset * rays[ray, 2], rays[ray, 1] + offset * rays[ray, 3]
        weights[ray] = 1.0


@compiled
def _trimmed_fit(ellipse: Ellipse, points: Array, weights: Array, step: float, scratch: Array) -> Ellipse:
    """Fit the edge points, each time giving less weight to those far from the last fit (Tukey's biweight)."""
    distances, found = scratch[0], weights[:_RAYS].copy()
    for _ in range(_TRIMMING_PASSES):
        distances_to(ellipse, points[:_RAYS], distances)
        limit = 4 * _median(distances, found, scratch[1]) + 0.5 * step
        if math.isnan(limit):
            return NO_ELLIPSE
        for ray in range(_RAYS):
            weights[ray] = (
                (1 - (distances[ray] / limit) ** 2) ** 2 if found[ray] > 0 and distances[ray] < limit else 0.0
            )
            weights[_RAYS + ray] = _PRIOR_WEIGHT if weights[ray] == 0 else 0.0
        ellipse = fit_ellipse(points, weights)
    return ellipse
