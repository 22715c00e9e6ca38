"""A project's images as the editor shows and saves them."""

import threading
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock
from natsort import natsorted

from eyestream.compiled import Array
from eyestream.errors import EyestreamError
from eyestream.inference.roles import Naming
from eyestream.pipeline.settings import Settings
from eyestream.video.images import IMAGE_SUFFIXES
from eyestream.video.view import View
from eyestream_selection.drafts import guess_shapes
from eyestream_selection.project import DRAFTS, Project, read_picture
from eyestream_selection.shapes import Shapes, Template, as_points
from eyestream_selection.viewing import Viewer

_LID_HANDLES = np.array([-0.5, 0, 0.5])  # u


class Frames:
    """Every image of a project, by number. Tables are read anew for each request, as others may write them too."""

    def __init__(self, project: Project, naming: Naming | None) -> None:
        self._project, labels, self._lock = project, project.labels(), threading.Lock()
        self._template = Template.of(project.roles(naming, labels), labels[0].points if labels else np.empty(0))
        self._views: dict[Path, View] = {}
        files = (file for folder in project.folders() for file in natsorted(folder.glob("[!.]*")))
        root = project.path.resolve()  # a link may lead out of it
        self.images = [f for f in files if f.suffix.lower() in IMAGE_SUFFIXES and f.resolve().is_relative_to(root)]
        if not self.images:
            raise EyestreamError(f"{project.path}: it has no images to label; add some with `eyestream select`")

    def overview(self) -> dict[str, Any]:
        """Return the keypoints, each with its place on a shape, and which frames are accepted."""
        roles, folders = self._template.roles, dict.fromkeys(image.parent for image in self.images)
        accepted = {image for folder in folders for image in self._rows(folder, self._project.collected)}
        parts = {name: role for role, names in roles.parts.items() for name in names}
        places = zip(roles.keypoints, as_points(self._template.direction), self._template.u, strict=True)
        return {
            "keypoints": [
                {
                    "name": name,
                    "part": parts.get(name, "other" if np.isnan(d[0]) else "centre"),
                    "direction": _plain(d),
                    "u": _plain(u),
                }
                for name, d, u in places
            ],
            "frames": [{"name": f"{i.parent.name}/{i.name}", "accepted": i in accepted} for i in self.images],
        }

    def frame(self, number: int) -> dict[str, Any]:
        """Return an image's points, if it has any, and the handles of the shapes through them."""
        image, roles = self.images[number], self._template.roles
        label, draft = (self._rows(image.parent, name).get(image) for name in (self._project.collected, DRAFTS))
        known = label[1] if label else draft[1] if draft else np.full((len(roles.keypoints), 3), np.nan)
        shapes = Shapes.through(known[None, :, :2], roles)
        if (roles.pupil and np.isnan(shapes.centre[0])) or (
            roles.upper + roles.lower and np.isnan(shapes.coefficients).any()
        ):
            shapes = shapes.or_else(self._guess(image))
        heading = np.exp(0.5j * np.angle(shapes.stretch[0]))
        return {
            "accepted": label is not None,
            "points": _plain(known[:, :2]),
            "pupil": _plain(as_points(shapes.on_pupil(np.array([0, heading, 1j * heading]))[0])),
            "corners": _plain(as_points(shapes.corners[0])),
            "upper": _plain(as_points(shapes.on_lid(0, _LID_HANDLES)[0])),
            "lower": _plain(as_points(shapes.on_lid(1, _LID_HANDLES)[0])),
        }

    def accept(self, number: int, points: Array) -> None:
        """Make (keypoint, 2) points an image's label, NaN where hidden, and drop its draft."""
        project, image = self._project, self.images[number]
        if points.shape != (len(project.keypoints), 2) or np.isinf(points).any():
            raise ValueError(f"a label needs x and y for each of {len(project.keypoints)} keypoints")
        with self._lock, FileLock(project.path / ".eyestream-labels.lock"):
            labels, drafts = (self._rows(image.parent, name) for name in (project.collected, DRAFTS))
            labels[image] = (labels[image][0] if image in labels else image.name, points)
            project.write_table(image.parent, project.collected, dict(labels.values()))
            if drafts.pop(image, None):
                project.write_table(image.parent, DRAFTS, dict(drafts.values()))

    def _rows(self, folder: Path, table: str) -> dict[Path, tuple[str, Array]]:
        """Return a table's rows with their names, by the image that each is of."""
        rows = self._project.read_table(folder, table)
        return {self._project.image_path(folder, name, must_exist=False): (name, row) for name, row in rows.items()}

    @cached_property
    def _viewer(self) -> Viewer:
        return Viewer(Settings(device="cpu"))

    def _guess(self, image: Path) -> Shapes:
        if image.parent not in self._views:
            alike = [other for other in self.images if other.parent == image.parent]
            pictures = [read_picture(other) for other in alike[:: len(alike) // 12 + 1]]
            self._views[image.parent] = self._viewer.view(pictures, np.empty((0, 2)))
        return guess_shapes(self._viewer, [read_picture(image)], self._views[image.parent])[0]


def _plain(values: Array) -> Any:
    """Return numbers as JSON can hold them."""
    return np.where(np.isfinite(values), values, None).tolist()  # type: ignore[call-overload]
