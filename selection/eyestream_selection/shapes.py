"""Keypoints as places on a pupil and two lids, so that any set of them can be turned into any other."""

from dataclasses import dataclass

import numpy as np

from eyestream.compiled import Array
from eyestream.inference.roles import CENTRE_WORDS, Roles, name_words
from eyestream.pipeline.fitting import fit_keypoints
from eyestream_selection import layout

_SAME_PLACE = 0.05  # half-widths along a lid, or a fifth of a radian round the pupil


@dataclass(frozen=True)
class Shapes:
    """The pupil and lids of some frames, as complex pixels x + iy. NaN where there is none."""

    centre: Array  # (frame,)
    radius: Array  # the mean of the two semi-axes
    stretch: Array  # half their difference, at twice the major axis's angle
    corners: Array  # (frame, 2)
    coefficients: Array  # (frame, lid, power), as in a result

    @classmethod
    def of_records(cls, records: Array) -> "Shapes":
        """Take the fits of a result's rows."""
        major, minor = records["pupil_major"], records["pupil_minor"]
        stretch = (major - minor) / 4 * np.exp(2j * np.radians(records["pupil_angle"]))
        centre, corners = records["pupil_x"] + 1j * records["pupil_y"], records["corners"] @ [1, 1j]
        return cls(centre, (major + minor) / 4, stretch, corners, records["lid_coefficients"])

    @classmethod
    def through(cls, points: Array, roles: Roles) -> "Shapes":
        """Fit (frame, keypoint, 2) labels, however many of them are skipped."""
        return cls.of_records(fit_labels(points, roles))

    def or_else(self, other: "Shapes") -> "Shapes":
        """Take the pupil, or the lids, from `other` in the frames that lack them."""
        pupil, lids = np.isfinite(self.centre), np.isfinite(self.coefficients).all((1, 2))
        pairs = zip((pupil, pupil, pupil, lids, lids), vars(self).values(), vars(other).values(), strict=True)
        return Shapes(*(np.where(has, own.T, theirs.T).T for has, own, theirs in pairs))

    def on_pupil(self, directions: Array) -> Array:
        """Return (frame, point) places for points of the unit circle; 0 gives the centre."""
        return self.centre[:, None] + self.radius[:, None] * directions + self.stretch[:, None] * directions.conj()

    def on_lid(self, lid: int, u: Array) -> Array:
        """Return (frame, point) places along the upper (0) or lower (1) lid."""
        left, right = self.corners[:, :1], self.corners[:, 1:]
        v = self.coefficients[:, lid] @ u ** np.arange(5)[:, None]
        return (left + right) / 2 + (right - left) / 2 * (u + 1j * v)


def fit_labels(points: Array, roles: Roles) -> Array:
    """Return a result's records for (frame, keypoint, 2) labels. Skipping points does not make the rest less sure."""
    seen = np.isfinite(points[..., 0])
    likelihood = seen.astype(np.float32)
    for part in map(roles.indices, (roles.pupil, roles.upper, roles.lower)):
        likelihood[:, part] *= len(part) / np.maximum(seen[:, part].sum(1, keepdims=True), 1)
    return fit_keypoints(np.dstack([np.nan_to_num(points), likelihood]).astype(np.float32), roles)


def as_points(places: Array) -> Array:
    """Turn complex places into (..., 2) x and y."""
    return np.stack([places.real, places.imag], -1)


@dataclass(frozen=True)
class Template:
    """Where each keypoint of a set usually lies. NaN for keypoints that are not on that shape."""

    roles: Roles
    direction: Array  # on the pupil: a complex point of the unit circle, or 0 for the centre
    u: Array  # on a lid: -1 to 1

    @classmethod
    def of(cls, roles: Roles, points: Array) -> "Template":
        """Learn it from (frame, keypoint, 2) labels of one camera. Without any, points are spread evenly."""
        direction, u = np.full(len(roles.keypoints), np.nan, complex), np.full(len(roles.keypoints), np.nan)
        pupil, upper, lower, corners = map(roles.indices, (roles.pupil, roles.upper, roles.lower, roles.corners))
        direction[pupil] = np.exp(2j * np.pi * np.arange(len(pupil)) / max(len(pupil), 1))
        for part in (upper, lower):
            u[part] = np.linspace(-1, 1, len(part) + 2)[1:-1]
        if roles == layout.ROLES:
            direction[pupil] = layout.PUPIL_DIRECTIONS @ [1, 1j]
        if len(points):
            shapes, places = Shapes.through(points, roles), points @ [1, 1j]
            offset, left, right = places - shapes.centre[:, None], shapes.corners[:, :1], shapes.corners[:, 1:]
            left = left + 0 * places[:, corners].sum(1, keepdims=True)  # NaN without both corners, which fix the axis
            on_circle = shapes.radius[:, None] * offset - shapes.stretch[:, None] * offset.conj()
            with np.errstate(invalid="ignore"):
                direction[pupil] = np.exp(1j * np.angle(_mean(np.sign(on_circle), direction)[pupil]))
                u = np.where(np.isnan(u), u, _mean(((2 * places - left - right) / (right - left)).real, u))
        u[corners] = [-1, 1][: len(corners)]
        for i, words in enumerate(map(name_words, roles.keypoints)):
            if roles.pupil and words & CENTRE_WORDS and words - CENTRE_WORDS <= {"pupil", "p"}:
                direction[i] = 0
        return cls(roles, direction, u)

    def is_near(self, other: "Template") -> bool:
        """Tell whether two sets have the same keypoints in about the same places."""
        own, theirs = [np.nan_to_num([template.direction / 4, template.u]) for template in (self, other)]
        return self.roles == other.roles and np.allclose(own, theirs, atol=_SAME_PLACE)

    def place(self, shapes: Shapes) -> Array:
        """Return the (frame, keypoint, 2) points of this set on `shapes`."""
        places = shapes.on_pupil(self.direction)
        for lid, names in enumerate((self.roles.upper, self.roles.lower)):
            places[:, self.roles.indices(names)] = shapes.on_lid(lid, self.u[self.roles.indices(names)])
        places[:, self.roles.indices(self.roles.corners)] = shapes.corners[:, : len(self.roles.corners)]
        return as_points(places)


def _mean(values: Array, default: Array) -> Array:
    counts = np.isfinite(values).sum(0)
    return np.where(counts, np.nansum(values, 0) / np.maximum(counts, 1), default)
