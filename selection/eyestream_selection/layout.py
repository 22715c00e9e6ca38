"""The bundled model's 48 keypoints: those of Biswas and Lescroart (2023), under pylids' names."""

import numpy as np

from eyestream.inference.roles import Roles

LID_POINTS = 17  # per lid, with both corners
UPPER = [f"upper{number}" for number in range(1, 16)]
LOWER = [f"lower{number}" for number in range(1, 16)]
PUPIL = ["pLeft", "pRight", *(f"p{half}{number}" for half in "UL" for number in range(1, 8))]
NAMES = ["Lcorner", "Rcorner", *UPPER, *LOWER, *PUPIL]
ROLES = Roles(tuple(NAMES), tuple(NAMES[:2]), tuple(UPPER), tuple(LOWER), tuple(PUPIL))

# Indices into NAMES: each lid from its left corner to its right, and the pupil.
LID_INDICES = np.array([[0, *range(2, 17), 1], [0, *range(17, 32), 1]])
PUPIL_SLICE = slice(32, 48)

# Where each pupil point lies on the unit circle; both halves run from left to right.
_ANGLES = np.pi / 8 * np.array([8, 0, *range(9, 16), *range(7, 0, -1)])
PUPIL_DIRECTIONS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
