"""A model's guess at a project's keypoints, for a person to correct."""

from collections.abc import Sequence

import numpy as np

from eyestream.compiled import Array
from eyestream.video.view import Box, View
from eyestream_selection.shapes import Shapes, Template
from eyestream_selection.viewing import Viewer

_USUAL_LIDS = np.array([[-0.5, 0, 0.5, 0, 0], [0.3, 0, -0.3, 0, 0]])
_USUAL_WIDTH, _USUAL_PUPIL = 0.7, 0.07  # of the view's shorter side: the eye's width and the pupil's radius


def guess_shapes(viewer: Viewer, pictures: Sequence[Array], view: View) -> tuple[Shapes, Array]:
    """Return a pupil and lids for every picture, however unsure the model is, and the model's records."""
    records = viewer.measure(pictures, view)
    forced = Shapes.through(records["keypoints"], viewer.measurer.roles)
    boxes = [view.box(*picture.shape[1::-1]) for picture in pictures]
    return Shapes.of_records(records).or_else(forced).or_else(_usual_shapes(boxes, view.rotation)), records


def draft(viewer: Viewer, pictures: Sequence[Array], view: View, template: Template) -> Array:
    """Return (picture, keypoint, 3) x, y and likelihood, for the keypoints of `template`."""
    shapes, records = guess_shapes(viewer, pictures, view)
    likelihood = np.zeros((len(pictures), len(template.roles.keypoints)))
    likelihood[:, np.isfinite(template.direction)] = records["pupil_confidence"][:, None]
    likelihood[:, np.isfinite(template.u)] = records["lid_confidence"].mean(1, keepdims=True)
    drafts = np.dstack([template.place(shapes), np.nan_to_num(likelihood)])
    own = viewer.measurer.roles
    for column, name in enumerate(template.roles.keypoints):
        if name in own.keypoints and np.isnan(drafts[:, column, 0]).all():  # on neither shape
            found = own.keypoints.index(name)
            drafts[:, column] = np.column_stack([records["keypoints"][:, found], records["likelihood"][:, found]])
    return drafts


def _usual_shapes(boxes: Sequence[Box], rotation: int) -> Shapes:
    x, y, width, height = np.array(boxes).T
    middle, side = x + width / 2 + 1j * (y + height / 2), np.minimum(width, height)
    corners = middle[:, None] + np.outer(side * _USUAL_WIDTH / 2, [-1, 1]) * np.exp(-1j * np.radians(rotation))
    return Shapes(middle, _USUAL_PUPIL * side, 0 * middle, corners, np.tile(_USUAL_LIDS, (len(boxes), 1, 1)))
