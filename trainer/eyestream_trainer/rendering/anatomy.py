"""The geometry of a rendered eye, which is also its label."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Floats = NDArray[Any]
Arch = tuple[float, float, float]


def rotation(angle: float) -> Floats:
    """Return the matrix that turns +x towards +y by `angle` radians."""
    return np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])


def log_uniform(rng: Generator, low: float, high: float) -> float:
    """Draw a number for which every order of magnitude between the limits is as likely."""
    return float(low * (high / low) ** rng.random())


@dataclass(frozen=True)
class Eye:
    """One eye in a square frame.

    `centre` and `half_width` are shares of the frame's side. All other lengths are in half-widths, on the
    eye's own axes: u runs from -1 to 1 between the corners, and v points towards the cheek. An arch
    (height, skew, roundness) is the quartic height * (1 - u^2) * (1 + skew * u + roundness * u^2).
    """

    centre: tuple[float, float] = (0.5, 0.5)
    half_width: float = 0.36
    tilt: float = 0.0  # radians
    lower_arch: Arch = (0.3, 0.0, 0.1)
    opening_arch: Arch = (0.85, 0.1, 0.2)  # the gap between the lids when wide open
    margins: tuple[float, float] = (0.02, 0.05)  # the visible thickness of the open upper and lower lid's edge
    closure: float = 0.0  # 0 wide open, 1 shut
    lower_share: float = 0.1  # of the closing, done by the lower lid
    gaze: tuple[float, float] = (0.0, -0.1)  # the iris's centre
    iris_radius: float = 0.45
    pupil_radius: float = 0.17
    pupil_shift: tuple[float, float] = (0.0, 0.0)
    foreshortening: float = 0.95  # minor over major axis
    slant: float = 0.0  # radians, the direction of the minor axis
    rodent: bool = False

    def lids(self, u: Floats) -> tuple[Floats, Floats]:
        """Return v of the upper and the lower lid; both are 0 beyond the corners."""
        u = u.clip(-1, 1)
        lower, gap = (h * (1 - u * u) * (1 + u * (s + r * u)) for h, s, r in (self.lower_arch, self.opening_arch))
        lower = lower - gap * self.closure * self.lower_share
        return lower - gap * (1 - self.closure), lower

    def margin_widths(self, u: Floats) -> tuple[Floats, Floats]:
        """Return how much shows of each lid's edge, between the eyeball and the lashes or fur."""
        share = (1 - u.clip(-1, 1) ** 4) * (1 - self.closure)
        return self.margins[0] * share, self.margins[1] * share

    def disc_shape(self) -> Floats:
        """Return the matrix that foreshortens a circle on the eyeball."""
        return rotation(self.slant) @ np.diag([self.foreshortening, 1]) @ rotation(-self.slant)

    def to_pixels(self, points: Floats, size: int) -> Floats:
        """Map (..., 2) points of u and v into a frame of `size` pixels."""
        return (self.half_width * points @ rotation(self.tilt).T + self.centre) * size - 0.5

    def lid_points(self, size: int, count: int) -> Floats:
        """Return (lid, count, 2) pixels, evenly spaced along the axis from corner to corner.

        They follow what a labeller would: the upper lash line, and the middle of the lower lid's margin.
        """
        u = np.linspace(-1, 1, count)
        (upper, lower), (above, below) = self.lids(u), self.margin_widths(u)
        return self.to_pixels(np.array([np.column_stack([u, v]) for v in (upper - above, lower + below / 2)]), size)

    def pupil(self, size: int) -> tuple[Floats, Floats]:
        """Return the pupil's centre, and the matrix that maps the unit circle to its edge, in pixels."""
        radius = self.pupil_radius * self.half_width * size
        return self.to_pixels(np.add(self.gaze, self.pupil_shift), size), radius * rotation(
            self.tilt
        ) @ self.disc_shape()

    def pupil_between_lids(self) -> float:
        """Return the share of the pupil's area that no lid covers."""
        u, v = (self.pupil_radius * _DISC @ self.disc_shape() + self.gaze + self.pupil_shift).T
        upper, lower = self.lids(u)
        return float(np.mean((upper < v) & (v < lower)))


# Points spread evenly over the unit disc, along a sunflower spiral.
_DISC = np.array([rotation(k * np.pi * (3 - np.sqrt(5)))[0] * np.sqrt((k + 0.5) / 200) for k in range(200)])


def random_eye(rng: Generator, rodent: bool) -> Eye:
    """Draw an eye as any camera might see it, from a tenth of the frame to overflowing it."""
    uniform = rng.uniform
    if rodent:
        half_width = log_uniform(rng, 0.05, 0.18) if rng.random() < 0.4 else uniform(0.17, 0.5)
        gap = uniform(0.9, 1.9)
        lower_height, roundness = gap * uniform(0.35, 0.62), uniform(0.1, 0.6) * gap
        iris_radius = uniform(0.7, 1.0)
        pupil_radius = log_uniform(rng, 0.1, 0.6)
        rim = uniform(0.02, 0.16)
        margins = (rim, 2 * rim)
    else:
        half_width = log_uniform(rng, 0.08, 0.25) if rng.random() < 0.1 else log_uniform(rng, 0.25, 0.72)
        gap = uniform(0.55, 1.25)
        lower_height, roundness = gap * uniform(-0.2, 0.65), uniform(-0.15, 0.5)
        iris_radius = uniform(0.33, 0.52) + 0.18 * (gap - 0.55) * rng.random() * 2
        pupil_radius = iris_radius * log_uniform(rng, 0.17, 0.7)
        margins = (uniform(0, 0.14) * (rng.random() < 0.5), uniform(0.01, 0.12))
    # From the side, the far corner turns away behind the eyeball, and that end of the eye looks blunt.
    skew = uniform(-0.4, 0.4) if rng.random() < 0.7 else rng.choice([-1, 1]) * uniform(0.4, 0.85)
    lower_arch = (lower_height, uniform(-0.4, 0.4) + skew / 2, roundness + uniform(-0.2, 0.2))
    opening_arch = (gap, float(skew), roundness + float(abs(skew)) / 4)
    closure = rng.choice([uniform(0, 0.15), uniform(0.15, 0.95), 1.0], p=[0.55, 0.33, 0.12])

    reach = 0.35 if rodent else 0.68
    gaze_u = rng.triangular(-reach * 1.15, skew * reach / 2, reach * 1.15)
    upper, lower = Eye(lower_arch=lower_arch, opening_arch=opening_arch).lids(np.array([gaze_u]))
    depth = rng.normal(0.5, 0.1 if rodent else 0.17) + 0.15 * closure * rng.random()
    gaze = (gaze_u, float(upper[0] + (lower[0] - upper[0]) * depth))
    squash = min(abs(rng.normal(0, 0.1 if rodent else 0.16)) + 0.9 * gaze_u**2 * rng.random(), 0.66)
    slant = rng.normal(0, 0.5) if abs(gaze_u) > 0.3 else uniform(0, np.pi)

    tilt = float(np.clip(rng.normal(0, 0.42 if rodent else 0.27), -0.9, 0.9))
    # Place the iris, not the eye: a camera is aimed so that the pupil is in view, wherever the corners are.
    iris_at = uniform(0.1, 0.9, 2) if rng.random() < 0.4 else rng.normal(0.5, 0.11, 2)
    centre = iris_at - half_width * rotation(tilt) @ gaze
    return Eye(
        centre=tuple(centre.tolist()),
        half_width=half_width,
        tilt=tilt,
        lower_arch=lower_arch,
        opening_arch=opening_arch,
        margins=margins,
        closure=float(closure),
        lower_share=uniform(0.3, 0.55) if rodent else uniform(0, 0.2),
        gaze=gaze,
        iris_radius=iris_radius,
        pupil_radius=pupil_radius,
        pupil_shift=tuple((rng.normal(0, 0.08, 2) * (iris_radius - pupil_radius)).tolist()),
        foreshortening=1 - squash,
        slant=slant,
        rodent=rodent,
    )
