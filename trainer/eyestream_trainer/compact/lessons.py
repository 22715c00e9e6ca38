"""A user's labelled frames as examples for the compact network, framed as `track` will frame their video."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from eyestream.compiled import Array
from eyestream.inference.roles import Roles
from eyestream.pipeline.measuring import to_grey
from eyestream.video.view import ROTATIONS, Box, View
from eyestream.video.zoom import EYE_PUPILS, MARGINS, SMALL_EYE, crop_round
from eyestream_selection import layout
from eyestream_selection.project import Labels
from eyestream_selection.shapes import Shapes, Template, as_points
from eyestream_selection.viewing import Viewer, points_through, seen_through, share_inside
from eyestream_trainer.compact.examples import SIZE, Examples, unlabelled

_WIDE_VIEW_EVERY = 3
_HELD_SHARE = 0.9  # of the eye's labelled points must lie in a crop
_LID_SHARE = 0.7  # of a lid's points must be labelled to trust a curve through them


@dataclass(frozen=True)
class Lessons:
    """Pictures with a set of keypoints, in the pictures' pixels."""

    pictures: Array  # (frame, SIZE, SIZE)
    points: Array  # (frame, keypoint, 2); NaN where skipped
    scale: Array  # (frame, 2): stored pixels per picture pixel

    @classmethod
    def of(cls, frames: Iterable[tuple[Array, Array, View]]) -> "Lessons":
        """Gather pictures, each with its points and the view to take of it."""
        pictures, moved, scales = [], [], []
        for picture, points, view in frames:
            pictures.append(seen_through(to_grey(picture), view, (SIZE, SIZE))[..., 0])
            moved.append(points_through(points, picture, view, (SIZE, SIZE)))
            scales.append(view.box(*picture.shape[1::-1])[2:][:: -1 if view.rotation % 180 else 1])
        return cls(np.array(pictures), np.array(moved), np.array(scales) / SIZE)

    @classmethod
    def join(cls, parts: Sequence["Lessons"]) -> "Lessons":
        """Put several together."""
        return cls(*(np.concatenate(arrays) for arrays in zip(*(vars(part).values() for part in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.pictures)

    def __getitem__(self, rows: slice | Array) -> "Lessons":
        return Lessons(*(array[rows] for array in vars(self).values()))

    def shapes(self, roles: Roles) -> Shapes:
        """Fit the labels. Lids count only where both corners and most of their points are labelled."""
        shapes, seen = Shapes.through(self.points, roles), np.isfinite(self.points[..., 0])
        whole = seen[:, roles.indices(roles.corners)].all(1) & np.isfinite(shapes.coefficients).all((1, 2))
        for lid in map(roles.indices, (roles.upper, roles.lower)):
            whole &= seen[:, lid].sum(1) >= (_LID_SHARE if roles.corners else 1) * len(lid)
        return replace(shapes, corners=np.where(np.expand_dims(whole, 1), shapes.corners, np.nan))

    def examples(self, roles: Roles) -> Examples:
        """Return them as labels for the bundled model's own keypoints."""
        examples, shapes = unlabelled(len(self)), self.shapes(roles)
        examples["picture"], examples["has_eye"] = self.pictures, True
        u = np.linspace(-1, 1, layout.LID_POINTS)
        examples["lids"] = as_points(np.stack([shapes.on_lid(lid, u) for lid in range(2)], 1))
        examples["tilt"] = np.nan_to_num(np.angle(shapes.corners[:, 1] - shapes.corners[:, 0]))
        examples["pupil_centre"] = as_points(shapes.centre)
        examples["pupil_shape"] = as_points(shapes.on_pupil(np.array([1, 1j])) - shapes.centre[:, None])
        examples["pupil_visible"][np.isfinite(shapes.centre)] = 1
        if (labelled := np.isfinite(self.points[:, roles.indices(roles.pupil), 0]).any(1)).any():
            examples["pupil_visible"][~labelled] = 0
        return examples


def lessons_of(labels: Labels, roles: Roles, viewer: Viewer, wide_views: bool = True) -> Lessons:
    """Frame one folder's labelled images.

    With `wide_views`, some cropped ones come again whole, so that the model still finds the eye before zooming in.
    """
    pictures = labels.pictures()
    shapes = Shapes.through(labels.points, roles)
    view = viewer.view(pictures, labels.points, _rotations(shapes))
    eye = labels.points[:, roles.indices([name for names in roles.parts.values() for name in names])]
    widths = abs(shapes.corners[:, 1] - shapes.corners[:, 0])
    widths = np.where(np.isfinite(widths), widths, 2 * EYE_PUPILS * shapes.radius)
    if view.zoom_each:
        views = [_round_the_labels(view, eye[[i]], widths[[i]], picture) for i, picture in enumerate(pictures)]
    else:
        views = [_round_the_labels(view, eye, widths, pictures[0])] * len(pictures)
    frames = list(zip(pictures, labels.points, views, strict=True))
    wide = [frame for frame in frames if frame[2].crop and wide_views][::_WIDE_VIEW_EVERY]
    return Lessons.of(frames + [(picture, points, View(None, view.rotation)) for picture, points, _ in wide])


def mixing_for(roles: Roles, lessons: Lessons) -> Array | None:
    """Return each keypoint as a (keypoint, 48 + extra) mixture of the bundled model's; None if they are those.

    A place on an ellipse or a quartic is linear in other places on it. A keypoint on neither is an extra one.
    """
    template, has_lids = (
        Template.of(roles, lessons.points),
        roles.corners or np.isfinite(lessons.shapes(roles).corners).any(),
    )
    if template.is_near(Template.of(layout.ROLES, np.empty(0))):  # pylids' labels have our names in another order
        return None
    mixing = np.zeros((len(roles.keypoints), len(layout.NAMES)))
    for row, (name, direction, u) in enumerate(zip(roles.keypoints, template.direction, template.u, strict=True)):
        if np.isfinite(direction):
            cosines = layout.PUPIL_DIRECTIONS @ [direction.real, direction.imag]
            mixing[row, layout.PUPIL_SLICE] = (1 + 2 * cosines) / len(cosines)
        elif np.isfinite(u) and has_lids:
            lid, nodes = layout.LID_INDICES[int(name in roles.lower)], np.linspace(-1, 1, layout.LID_POINTS)
            mixing[row, lid] = (1 - abs(u.clip(-1, 1) - nodes) / (nodes[1] - nodes[0])).clip(0)
    return np.hstack([mixing, np.eye(len(mixing))[:, ~mixing.any(1)]])


def _rotations(shapes: Shapes) -> Sequence[int]:
    """Return the turn that makes labelled lids upright, or all turns if there are none."""
    axis = np.nansum(np.sign(shapes.corners[:, 1] - shapes.corners[:, 0]))
    return [round(-np.angle(axis, deg=True) / 90) % 4 * 90] if axis else ROTATIONS


def _round_the_labels(view: View, eye: Array, widths: Array, picture: Array) -> View:
    """Keep the starting model's view, unless it missed the (frame, point, 2) labelled eye or left it small."""
    whole, known = Box(0, 0, picture.shape[1], picture.shape[0]), np.isfinite(widths)
    if not known.any() or (view.crop and share_inside(eye, view.crop) > _HELD_SHARE):
        return view
    if np.median(widths[known]) > SMALL_EYE * max(whole[2:]):
        return View(None, view.rotation)
    return View(
        crop_round(np.column_stack([np.nanmean(eye[known], 1), widths[known]]), whole, MARGINS[0]), view.rotation
    )
