"""The pupil's edge, found again in the full-resolution frame along rays across the network's ellipse.

Here an ellipse is an outline (x, y, r, p, q): the points (x, y) + [[r + p, q], [q, r - p]] d for unit
vectors d. Its radii are r + |(p, q)| and r - |(p, q)|. How far a small change moves the edge is linear in
these five, so a refit is one weighted least-squares step, and the shape (p, q) can be held near a prior.
"""

import math

import numpy as np

from eyestream.compiled import Array, compiled, compiled_loosely
from eyestream.geometry.ellipse import wrap_angle
from eyestream.geometry.eyelids import half_width, lid_at, to_eye_axes
from eyestream.geometry.least_squares import UNKNOWNS, add_observation, solve
from eyestream.video.crops import rows_at

# Lengths are in pixels of the network's input, unless they say otherwise.
_COARSE_RAYS, _COARSE_SAMPLES, _COARSE_REACH = 24, 13, 3.5
_FINE_RAYS, _FINE_SAMPLES, _FINE_REACH = 48, 9, 1.4
_DENSE_RAYS, _DENSE_BELOW = 144, 0.7  # a last pass, for an edge of which less than this share shows
_COARSE, _FINE, _DENSE = range(3)
_COARSE_PASSES = 3  # at most; one is enough unless the network was far off
_MIN_STEP = 0.8  # frame pixels between samples
_MIN_RAY_SHARE = 0.3
_LID_MARGIN = 2.5  # rays fade out over this distance from a lid, whose own position is uncertain
_GLINT_CONTRASTS = 1.0  # this far above the brighter of pupil and iris, in steps between the two, is a glint
_SHAPE_WEIGHT = 1.0  # in rays: what the prior shape counts for when every ray is lost
_SHAPE_NOISE = 0.06  # of the radius: the network cannot tell this little elongation from none
_REWEIGHTINGS = 4
_TURNS = np.arange(_DENSE_RAYS) * 2 * np.pi / _DENSE_RAYS
_DIRECTIONS = np.column_stack([np.cos(_TURNS), np.sin(_TURNS)])
# Rows of the table of rays. Sums along them vectorise.
_X, _Y, _NORMAL_X, _NORMAL_Y, _SIZE, _STRETCH, _SHEAR, _WEIGHT, _OFFSET, _RESIDUAL, _ROWS = range(11)


@compiled
def refine_pupils(places: Array, ellipses: Array, corners: Array, coefficients: Array, zoom: float) -> None:
    """Move each ellipse onto the pupil's edge, in place. Dark and bright pupils both work.

    Rays that cross a lid, a glint or the frame's border are ignored. An ellipse with too few good rays
    stays as it was.

    Parameters
    ----------
    places
        Those of grey `Crops`.
    ellipses, corners, coefficients
        The fits, in the pixels of the crops.
    zoom
        Frame pixels per pixel of the network's input, which sets how far to search.
    """
    all_rays, all_profiles = np.empty(_ROWS * _DENSE_RAYS), np.empty((_DENSE_RAYS, _COARSE_SAMPLES))
    outline, equations, change = np.empty(UNKNOWNS), np.empty((UNKNOWNS, UNKNOWNS + 1)), np.empty(UNKNOWNS)
    for frame in range(len(places)):
        if math.isnan(ellipses[frame, 0]):
            continue
        _to_outline(ellipses[frame], outline)
        keep = max(1 - _SHAPE_NOISE * outline[2] / math.hypot(outline[3], outline[4] + 1e-12), 0.0) / outline[2]
        shape = (outline[3] * keep, outline[4] * keep)
        stage, pupil, iris = _COARSE, 0.0, 0.0
        for attempt in range(_COARSE_PASSES + 2):
            count = (_COARSE_RAYS, _FINE_RAYS, _DENSE_RAYS)[stage]
            samples, reach = (_COARSE_SAMPLES, _COARSE_REACH) if stage == _COARSE else (_FINE_SAMPLES, _FINE_REACH)
            step = max(min(reach * zoom, 0.4 * ellipses[frame, 3]) / (samples // 2), _MIN_STEP)
            rays, profiles = all_rays[: _ROWS * count].reshape(_ROWS, count), all_profiles[:count]
            _cast_rays(outline, corners[frame], coefficients[frame], _LID_MARGIN * zoom, rays)
            _sample(*rows_at(places, frame), rays, samples, step, profiles)
            if stage == _COARSE:
                pupil, iris = _median(profiles, 0, rays), _median(profiles, samples - 1, rays)
            _find_edges(profiles, samples, step, pupil, iris, rays)
            moved = _refit(outline, shape, rays, step, equations, change)
            if not moved < step * samples:
                break
            for unknown in range(UNKNOWNS):
                outline[unknown] += change[unknown]
            if not math.hypot(outline[3], outline[4]) < 0.8 * outline[2]:
                break
            _to_ellipse(outline, ellipses[frame])
            if stage == _DENSE or (stage == _FINE and rays[_WEIGHT].mean() > _DENSE_BELOW):
                break
            if stage == _FINE or moved < 2.5 * step or attempt == _COARSE_PASSES - 1:
                stage += 1


@compiled
def _to_outline(ellipse: Array, outline: Array) -> None:
    elongation, doubled = (ellipse[2] - ellipse[3]) / 4, math.radians(2 * ellipse[4])
    outline[0], outline[1], outline[2] = ellipse[0], ellipse[1], (ellipse[2] + ellipse[3]) / 4
    outline[3], outline[4] = elongation * math.cos(doubled), elongation * math.sin(doubled)


@compiled
def _to_ellipse(outline: Array, ellipse: Array) -> None:
    elongation = math.hypot(outline[3], outline[4])
    ellipse[0], ellipse[1], ellipse[4] = outline[0], outline[1], wrap_angle(math.atan2(outline[4], outline[3]) / 2)
    ellipse[2], ellipse[3] = 2 * (outline[2] + elongation), 2 * (outline[2] - elongation)


@compiled
def _cast_rays(outline: Array, ends: Array, lids: Array, margin: float, rays: Array) -> None:
    """Fill `rays` with points round the outline, their normals, how r, p and q move them, and their weights."""
    x, y, r, p, q = outline[0], outline[1], outline[2], outline[3], outline[4]
    margins, spacing = half_width(ends) / margin, _DENSE_RAYS // rays.shape[1]
    for ray in range(rays.shape[1]):
        dx, dy = _DIRECTIONS[ray * spacing, 0], _DIRECTIONS[ray * spacing, 1]
        nx, ny = (r - p) * dx - q * dy, (r + p) * dy - q * dx
        inverse = 1 / math.sqrt(nx * nx + ny * ny)
        nx, ny = nx * inverse, ny * inverse
        rays[_X, ray], rays[_Y, ray] = x + (r + p) * dx + q * dy, y + q * dx + (r - p) * dy
        rays[_NORMAL_X, ray], rays[_NORMAL_Y, ray] = nx, ny
        rays[_SIZE, ray], rays[_STRETCH, ray], rays[_SHEAR, ray] = (
            nx * dx + ny * dy,
            nx * dx - ny * dy,
            nx * dy + ny * dx,
        )

        u, v = to_eye_axes(ends, rays[_X, ray], rays[_Y, ray])
        u, weight = min(max(u, -1.0), 1.0), 1.0
        for clearance in ((v - lid_at(lids, 0, u)) * margins, (lid_at(lids, 1, u) - v) * margins):
            if clearance < 1:  # never for an unknown lid
                weight *= max(clearance, 0.0) ** 2
        rays[_WEIGHT, ray] = weight


@compiled_loosely
def _sample(image: Array, width: int, rays: Array, samples: int, step: float, profiles: Array) -> None:
    """Read the grey levels along each ray, from inside to outside."""
    height, reach = len(image), step * (samples // 2)
    for ray in range(rays.shape[1]):
        x, y, dx, dy = rays[_X, ray], rays[_Y, ray], rays[_NORMAL_X, ray], rays[_NORMAL_Y, ray]
        margin_x, margin_y = reach * abs(dx) + 0.01, reach * abs(dy) + 0.01
        if not (
            rays[_WEIGHT, ray] > 0 and margin_x < x < width - 1 - margin_x and margin_y < y < height - 1 - margin_y
        ):
            rays[_WEIGHT, ray] = 0.0
            continue
        for sample in range(samples):
            at_x, at_y = x + dx * (sample * step - reach), y + dy * (sample * step - reach)
            column, row = np.uint32(at_x), np.uint32(at_y)
            right, down = at_x - column, at_y - row
            above = image[row, column] * (1 - right) + image[row, column + 1] * right
            below = image[row + 1, column] * (1 - right) + image[row + 1, column + 1] * right
            profiles[ray, sample] = above + (below - above) * down


@compiled
def _median(profiles: Array, sample: int, rays: Array) -> float:
    """Return the weighted median of one sample over the rays. Counting ranks beats sorting so few."""
    total = 0.0
    for i in range(rays.shape[1]):
        total += rays[_WEIGHT, i]
    for i in range(rays.shape[1]):
        below = up_to = 0.0
        for j in range(rays.shape[1]):
            below += rays[_WEIGHT, j] * (profiles[j, sample] < profiles[i, sample])
            up_to += rays[_WEIGHT, j] * (profiles[j, sample] <= profiles[i, sample])
        if below < total / 2 <= up_to:
            return profiles[i, sample]
    return np.nan


@compiled
def _find_edges(profiles: Array, samples: int, step: float, pupil: float, iris: float, rays: Array) -> None:
    """Set each ray's offset to its steepest step from pupil to iris, and drop the rays that show none."""
    per_contrast, glint = 1 / (iris - pupil), max(pupil, iris) + _GLINT_CONTRASTS * abs(iris - pupil)
    for ray in range(rays.shape[1]):
        weight, rays[_WEIGHT, ray], rays[_OFFSET, ray] = rays[_WEIGHT, ray], 0.0, 0.0
        peak, steepest = 0, 0.0
        for i in range(1, samples - 1 if weight > 0 else 0):
            slope = (profiles[ray, i + 1] - profiles[ray, i - 1]) * per_contrast
            if slope > steepest:
                peak, steepest = i, slope
        if not 1 < peak < samples - 2:
            continue
        first, last = max(peak - 3, 0), min(peak + 3, samples - 1)
        inner, outer = profiles[ray, first], profiles[ray, last]
        is_edge = (outer - inner) * per_contrast > 0.4 and (inner - pupil) * per_contrast < 0.6
        if is_edge and max(inner, outer, profiles[ray, peak + 1]) < glint:
            # The centroid of the slope's upper part is steadier under noise than its peak.
            moment = mass = 0.0
            for i in range(first + 1, last):
                excess = max((profiles[ray, i + 1] - profiles[ray, i - 1]) * per_contrast - 0.3 * steepest, 0.0)
                moment, mass = moment + excess * i, mass + excess
            rays[_WEIGHT, ray], rays[_OFFSET, ray] = weight, (moment / mass - samples // 2) * step


@compiled
def _refit(
    outline: Array, shape: tuple[float, float], rays: Array, step: float, equations: Array, change: Array
) -> float:
    """Find the `change` of the outline that meets the edge points, and return how far it moves; NaN if too few do.

    Points far from each fit count less in the next (Tukey's biweight). A short arc says little about
    elongation, so the more rays are lost, the more the prior `shape` counts.
    """
    limit = np.inf
    for ray in range(rays.shape[1]):
        rays[_RESIDUAL, ray] = 0.0
    for _ in range(_REWEIGHTINGS + 1):
        total = _sum_equations(rays, limit, equations)
        prior = _SHAPE_WEIGHT * (1 - total / rays.shape[1]) ** 4
        add_observation(equations, (0.0, 0.0, -shape[0], 1.0, 0.0), shape[0] * outline[2] - outline[3], prior)
        add_observation(equations, (0.0, 0.0, -shape[1], 0.0, 1.0), shape[1] * outline[2] - outline[4], prior)
        if total < _MIN_RAY_SHARE * rays.shape[1] or solve(equations, UNKNOWNS, change) < UNKNOWNS:
            return np.nan
        limit = 4.5 * _scatter(rays, change, limit) + 0.3 * step
    return math.hypot(change[0], change[1]) + abs(change[2]) + math.hypot(change[3], change[4])


@compiled_loosely
def _sum_equations(rays: Array, limit: float, equations: Array) -> float:
    """Fill the normal equations for the outline's change, and return the rays' total weight."""
    for row in range(UNKNOWNS):
        total = x = y = size = stretch = shear = offset = 0.0
        for ray in range(rays.shape[1]):
            weight = _biweight(rays[_WEIGHT, ray], rays[_RESIDUAL, ray], limit)
            term, total = weight * rays[_NORMAL_X + row, ray], total + weight
            x += term * rays[_NORMAL_X, ray]
            y += term * rays[_NORMAL_Y, ray]
            size += term * rays[_SIZE, ray]
            stretch += term * rays[_STRETCH, ray]
            shear += term * rays[_SHEAR, ray]
            offset += term * rays[_OFFSET, ray]
        for column, value in enumerate((x, y, size, stretch, shear, offset)):
            equations[row, column] = value
    return total


@compiled_loosely
def _scatter(rays: Array, change: Array, limit: float) -> float:
    """Note how far each edge point lies from the changed outline, and return the weighted mean of that."""
    scatter = total = 0.0
    for ray in range(rays.shape[1]):
        residual = rays[_OFFSET, ray]
        for unknown in range(UNKNOWNS):
            residual -= rays[_NORMAL_X + unknown, ray] * change[unknown]
        weight, rays[_RESIDUAL, ray] = _biweight(rays[_WEIGHT, ray], residual, limit), residual
        scatter, total = scatter + weight * abs(residual), total + weight
    return scatter / total


@compiled_loosely
def _biweight(weight: float, residual: float, limit: float) -> float:
    return weight * max(1 - (residual / limit) ** 2, 0.0) ** 2
