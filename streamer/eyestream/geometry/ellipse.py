"""Ellipses through weighted points.

An ellipse is (x, y, major, minor, angle): its centre, its full axes, and the major axis's direction in
degrees from +x towards +y, in [0, 180). All five are NaN where there is none.
"""

import math

import numpy as np

from eyestream.compiled import Array, compiled
from eyestream.geometry.least_squares import UNKNOWNS, add_observation, solve

Ellipse = tuple[float, float, float, float, float]
NO_ELLIPSE = (np.nan, np.nan, np.nan, np.nan, np.nan)
MIN_PUPIL_LIKELIHOOD = 0.6  # mean over the pupil's keypoints (Biswas and Lescroart 2023)
LOST_LIKELIHOOD = 0.15  # below this a keypoint's position says nothing

_KEYPOINT_TOLERANCE = 0.08  # of the radius: a keypoint this near the ellipse is never an outlier
_SUBSET_TRIALS = 48
_OUTLIER_MEDIANS = 5.0


@compiled
def fit_ellipse(points: Array, weights: Array) -> Ellipse:
    """Fit (point, 2) points by weighted direct least squares (Halir and Flusser 1998).

    Points of weight 0 are ignored, whatever their position.
    """
    total = mean_x = mean_y = 0.0
    count = 0
    for i in range(len(points)):
        if weights[i] > 0:
            count += 1
            total += weights[i]
            mean_x += weights[i] * points[i, 0]
            mean_y += weights[i] * points[i, 1]
    if count < 5:
        return NO_ELLIPSE
    mean_x, mean_y = mean_x / total, mean_y / total

    # Moments about the centroid, named by their powers of x and y.
    m20 = m11 = m02 = m30 = m21 = m12 = m03 = m40 = m31 = m22 = m13 = m04 = 0.0
    for i in range(len(points)):
        if weights[i] > 0:
            x, y = points[i, 0] - mean_x, points[i, 1] - mean_y
            xx, xy, yy = weights[i] / total * x * x, weights[i] / total * x * y, weights[i] / total * y * y
            m20, m11, m02 = m20 + xx, m11 + xy, m02 + yy
            m30, m21, m12, m03 = m30 + xx * x, m21 + xx * y, m12 + yy * x, m03 + yy * y
            m40, m31, m22 = m40 + xx * x * x, m31 + xx * x * y, m22 + xx * y * y
            m13, m04 = m13 + yy * x * y, m04 + yy * y * y
    spread, determinant = m20 + m02, m20 * m02 - m11 * m11
    if not determinant > 1e-8 * spread * spread:  # the points lie on a line
        return NO_ELLIPSE

    # The best linear terms for each quadratic term, which leaves a 3x3 problem in the quadratic ones.
    ax, ay = (m02 * m30 - m11 * m21) / determinant, (m20 * m21 - m11 * m30) / determinant
    bx, by = (m02 * m21 - m11 * m12) / determinant, (m20 * m12 - m11 * m21) / determinant
    cx, cy = (m02 * m12 - m11 * m03) / determinant, (m20 * m03 - m11 * m12) / determinant
    a, b, c = _elliptic_eigenvector(
        (m40 - ax * m30 - ay * m21 - m20 * m20) / spread**2,
        (m31 - ax * m21 - ay * m12 - m20 * m11) / spread**2,
        (m22 - ax * m12 - ay * m03 - m20 * m02) / spread**2,
        (m22 - bx * m21 - by * m12 - m11 * m11) / spread**2,
        (m13 - bx * m12 - by * m03 - m11 * m02) / spread**2,
        (m04 - cx * m12 - cy * m03 - m02 * m02) / spread**2,
    )
    d, e, f = -(a * ax + b * bx + c * cx), -(a * ay + b * by + c * cy), -(a * m20 + b * m11 + c * m02)
    x, y, major, minor, angle = _conic_to_ellipse(a, b, c, d, e, f)
    return x + mean_x, y + mean_y, major, minor, angle


@compiled
def _elliptic_eigenvector(
    aa: float, ab: float, ac: float, bb: float, bc: float, cc: float
) -> tuple[float, float, float]:
    """Minimise the symmetric form with these entries over (a, b, c), subject to 4ac - b^2 = 1."""
    # The answer belongs to the largest root of det(form - root * constraint), a cubic with three real roots.
    square = bb - ac
    linear = (ac * ac - aa * cc) / 4 + ab * bc - ac * bb
    constant = -(aa * (bb * cc - bc * bc) - ab * (ab * cc - bc * ac) + ac * (ab * bc - bb * ac)) / 4
    radius = math.sqrt(max(square * square - 3 * linear, 0.0)) / 3
    cosine = (9 * square * linear - 2 * square**3 - 27 * constant) / (54 * radius**3)
    root = 2 * radius * math.cos(math.acos(min(max(cosine, -1.0), 1.0)) / 3) - square / 3
    ac, bb = ac - 2 * root, bb + root
    # Any column of the singular matrix's adjugate is its null vector; an ellipse's a and c are never 0.
    if bb * cc - bc * bc > aa * bb - ab * ab:
        return bb * cc - bc * bc, ac * bc - ab * cc, ab * bc - ac * bb
    return ab * bc - ac * bb, ab * ac - aa * bc, aa * bb - ab * ab


@compiled
def _conic_to_ellipse(a: float, b: float, c: float, d: float, e: float, f: float) -> Ellipse:
    """Convert a x^2 + b xy + c y^2 + d x + e y + f = 0."""
    discriminant = 4 * a * c - b * b
    x, y = (b * e - 2 * c * d) / discriminant, (b * d - 2 * a * e) / discriminant
    level = -(f + (d * x + e * y) / 2)
    a, b, c = a / level, b / level, c / level
    difference = math.sqrt((a - c) ** 2 + b * b)
    if not a + c - difference > 1e-6 * (a + c + difference):
        return NO_ELLIPSE
    angle = wrap_angle(math.atan2(-b, c - a) / 2)
    return x, y, math.sqrt(8 / (a + c - difference)), math.sqrt(8 / (a + c + difference)), angle


@compiled
def wrap_angle(radians: float) -> float:
    """Return an axis's direction in degrees, in [0, 180) even as a float32."""
    degrees = math.degrees(radians) % 180
    return degrees if degrees < 179.9999 else 0.0


@compiled
def _distances_to(ellipse: Ellipse, points: Array, distances: Array) -> None:
    """Fill `distances` with each point's distance from the ellipse, to first order."""
    x, y, major, minor, angle = ellipse
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    for i in range(len(points)):
        dx, dy = points[i, 0] - x, points[i, 1] - y
        along, across = (dx * cos + dy * sin) * 2 / major, (dy * cos - dx * sin) * 2 / minor
        reach = math.sqrt(along * along + across * across)
        slope = 2 * math.sqrt((along / major) ** 2 + (across / minor) ** 2)
        distances[i] = abs(reach - 1) * reach / slope if slope != 0 else minor / 2


@compiled
def fit_ellipse_robustly(points: Array, weights: Array) -> Ellipse:
    """Fit as `fit_ellipse` does, leaving out a minority of wrong points.

    Clean points cost one fit. Otherwise the five-point ellipse that most points are near (least median of
    squares) says which to keep.
    """
    ellipse, count = fit_ellipse(points, weights), len(points)
    distances, chosen = np.empty(count), np.empty(count)
    _distances_to(ellipse, points, distances)
    usable, total, pull = 0, 0.0, 0j
    for i in range(count):
        if weights[i] > 0:
            usable, total = usable + 1, total + weights[i]
            pull += weights[i] * complex(points[i, 0] - ellipse[0], points[i, 1] - ellipse[1])
    # A huge ellipse passes near both a pupil and a few far points, but then most points lie to one side.
    centred = abs(pull) < total * ellipse[3] / 4
    if usable < 7 or (centred and _count_within(_KEYPOINT_TOLERANCE * ellipse[3] / 2, distances, weights) == usable):
        return ellipse  # clean, or too few to outvote a wrong one

    majority = (usable + 5) // 2 + 1  # five points fit exactly, so the median is taken among the others
    median, state = np.inf, 1
    for _ in range(_SUBSET_TRIALS):
        chosen[:], picked = 0.0, 0
        while picked < 5:
            state = state * 48271 % 2147483647  # a fixed sequence: the same points always give the same fit
            if weights[state % count] > 0 and chosen[state % count] == 0:
                chosen[state % count], picked = 1.0, picked + 1
        candidate = fit_ellipse(points, chosen)
        _distances_to(candidate, points, distances)
        for distance in distances:
            if distance < median and _count_within(distance, distances, weights) >= majority:
                ellipse, median = candidate, distance
    for _ in range(2):
        _distances_to(ellipse, points, distances)
        limit = max(_OUTLIER_MEDIANS * median, _KEYPOINT_TOLERANCE * ellipse[3] / 2)
        for i in range(count):
            chosen[i] = weights[i] if distances[i] <= limit else 0.0
        ellipse = fit_ellipse(points, chosen)
    return ellipse


@compiled
def _count_within(limit: float, distances: Array, weights: Array) -> int:
    count = 0
    for i in range(len(distances)):
        count += weights[i] > 0 and distances[i] <= limit
    return count


@compiled
def fit_pupils(keypoints: Array, indices: Array) -> tuple[Array, Array]:
    """Fit the pupil in every frame.

    Parameters
    ----------
    keypoints
        (frame, keypoint, 3): x, y and likelihood.
    indices
        Which keypoints lie on the pupil's edge. Three or four give a circle.

    Returns
    -------
    (frame, 5) ellipses, NaN below a mean likelihood of 0.6, and that (frame,) mean likelihood.
    """
    ellipses, confidence = np.full((len(keypoints), 5), np.nan), np.full(len(keypoints), np.nan)
    points, weights = np.empty((len(indices), 2)), np.empty(len(indices))
    for frame in range(len(keypoints) if len(indices) else 0):
        confidence[frame] = gather(keypoints[frame], indices, points, weights)
        if confidence[frame] >= MIN_PUPIL_LIKELIHOOD:
            ellipse = fit_ellipse_robustly(points, weights) if len(indices) >= 5 else _fit_circle(points, weights)
            for i in range(5):
                ellipses[frame, i] = ellipse[i]
    return ellipses, confidence


@compiled
def gather(keypoints: Array, indices: Array, points: Array, weights: Array) -> float:
    """Copy the chosen keypoints into `points` and `weights`, and return their mean likelihood."""
    total = 0.0
    for i in range(len(indices)):
        x, y, likelihood = keypoints[indices[i], 0], keypoints[indices[i], 1], keypoints[indices[i], 2]
        likelihood = likelihood if math.isfinite(x + y + likelihood) else 0.0
        points[i, 0], points[i, 1] = x, y
        weights[i] = likelihood if likelihood >= LOST_LIKELIHOOD else 0.0
        total += likelihood
    return total / len(indices)


@compiled
def _fit_circle(points: Array, weights: Array) -> Ellipse:
    """Fit a circle by weighted algebraic least squares (Kasa 1976)."""
    equations, circle = np.zeros((UNKNOWNS, UNKNOWNS + 1)), np.empty(UNKNOWNS)
    for i in range(len(points)):
        if weights[i] > 0:
            x, y = points[i, 0], points[i, 1]
            add_observation(equations, (1.0, 2 * x, 2 * y, 0.0, 0.0), x * x + y * y, weights[i])
    if solve(equations, 3, circle) < 3:
        return NO_ELLIPSE
    diameter = 2 * math.sqrt(circle[0] + circle[1] ** 2 + circle[2] ** 2)
    return circle[1], circle[2], diameter, diameter, 0.0
