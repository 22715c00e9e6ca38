"""From keypoints to the rows of a result."""

from functools import cache

import numpy as np

from eyestream.compiled import Array
from eyestream.geometry.ellipse import fit_pupils
from eyestream.geometry.eyelids import fit_lids, visible_shares
from eyestream.geometry.pupil_edge import refine_pupils
from eyestream.inference.roles import Roles
from eyestream.results.layout import ELLIPSE, Status, blank_rows
from eyestream.video.crops import Crops

_LIDS_FOR_A_PUPIL, _LIDS_WITHOUT_A_PUPIL = 0.3, 0.5  # mean likelihoods; below them it is a lookalike


@cache
def role_indices(roles: Roles) -> tuple[Array, ...]:
    """Return the indices of the pupil's, the upper lid's, the lower lid's and the corners' keypoints."""
    return tuple(map(roles.indices, (roles.pupil, roles.upper, roles.lower, roles.corners)))


def fit_keypoints(
    keypoints: Array, roles: Roles, crops: Crops | None = None, zoom: float = 1.0, origin: tuple[int, int] = (0, 0)
) -> Array:
    """Fit the pupil and the lids of every frame, and return the result's records.

    Parameters
    ----------
    keypoints
        (frame, keypoint, 3): x and y from `origin`, and likelihood.
    crops, zoom
        If given, the grey pixels from `origin` on which to refine the pupil, and how many of them the network
        saw as one.
    """
    pupil, upper, lower, corner_indices = role_indices(roles)
    ellipses, pupil_confidence = fit_pupils(keypoints, pupil)
    corners, coefficients, lid_confidence, aperture = fit_lids(keypoints, upper, lower, corner_indices)
    ellipses[aperture == 0] = np.nan  # a shut eye shows no pupil
    if crops is not None:
        # Our network sees the eye as a whole, so each part is evidence for the other.
        lids_seen = lid_confidence.mean(1)
        ellipses[lids_seen < _LIDS_FOR_A_PUPIL] = np.nan
        doubtful = np.isnan(ellipses[:, 0]) & ((lids_seen < _LIDS_WITHOUT_A_PUPIL) | np.isnan(aperture))
        corners[doubtful] = coefficients[doubtful] = aperture[doubtful] = np.nan
        refine_pupils(crops.places, ellipses, corners, coefficients, zoom)

    rows = blank_rows(len(keypoints), roles.keypoints, Status.TRACKED)
    rows["status"][np.isnan(ellipses[:, 0]) & np.isnan(corners[:, 0, 0])] = Status.NO_EYE
    rows["pupil_confidence"], rows["pupil_visible"] = pupil_confidence, visible_shares(ellipses, corners, coefficients)
    ellipses[:, :2] += origin
    for name, values in zip(ELLIPSE, ellipses.T, strict=True):
        rows[name] = values
    rows["corners"], rows["lid_coefficients"] = corners + origin, coefficients
    rows["lid_confidence"], rows["aperture"] = lid_confidence, aperture
    rows["keypoints"], rows["likelihood"] = keypoints[..., :2] + np.array(origin, np.float32), keypoints[..., 2]
    return rows
