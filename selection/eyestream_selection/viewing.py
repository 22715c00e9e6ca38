"""Looking at stills as `track` looks at video: through the same crop and rotation, with the same model."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from eyestream.compiled import Array
from eyestream.inference.model import DEFAULT_MODEL, load_model
from eyestream.pipeline.measuring import Measurer, to_grey
from eyestream.pipeline.settings import Settings
from eyestream.video.view import ROTATIONS, Box, View, model_input

_FRAMING_STILLS = 24
_Item = TypeVar("_Item")
_Answer = TypeVar("_Answer")


class Viewer:
    """A model, or a pair, and the framer that goes with it."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.measurer = Measurer([load_model(n) for n in settings.model_names], settings.device, settings.cores)
        self.framer = self.measurer.framer

    @cached_property
    def quick(self) -> "Viewer":
        """The same viewer if its model is a compact one, or else the bundled model's: fast, and able to frame."""
        return self if self.framer else Viewer(replace(self.settings, model=DEFAULT_MODEL))

    def own_view(self, quick_view: View) -> View:
        """Return what this model sees of a video that `quick` has framed."""
        crop = self.settings.crop and Box(*self.settings.crop)
        return quick_view if self.framer else View(crop, self.settings.rotation or 0)

    def view(self, pictures: Sequence[Array], points: Array, rotations: Sequence[int] = ROTATIONS) -> View:
        """Return the view of one camera's stills. Of two eyes, it is the one nearer to the (..., 2) `points`."""
        if self.framer is None:
            return View()
        sample = [to_grey(picture) for picture in pictures[:: len(pictures) // _FRAMING_STILLS + 1]]
        height, width = np.min([picture.shape[:2] for picture in pictures], 0).tolist()
        one_size = len({picture.shape for picture in pictures}) == 1
        views = self.framer.choose(sample, Box(0, 0, width, height), rotations, 0, search=one_size)
        view = max(views, key=lambda view: share_inside(points, view.box(width, height)))
        return View(None, view.rotation, not one_size) if view.crop == (0, 0, width, height) else view

    def measure(self, pictures: Sequence[Array], view: View) -> Array:
        """Return a result's records for the pictures, on every core."""
        records = on_every_core(lambda share: self.measurer.measure(share, view), pictures, self.settings.cores)
        return np.concatenate(records, dtype=records[0].dtype)


def on_every_core(function: Callable[[Sequence[_Item]], _Answer], items: Sequence[_Item], cores: int) -> list[_Answer]:
    """Give each core an equal run of `items`, and return their answers in order."""
    size = max(-(-len(items) // cores), 2)
    with ThreadPoolExecutor(cores) as pool:
        return list(pool.map(function, [items[first : first + size] for first in range(0, len(items), size)]))


def share_inside(points: Array, box: Box) -> float:
    """Return the share of the labelled (..., 2) points that lie in `box`."""
    offsets = points[np.isfinite(points[..., 0])] - box[:2] + 0.5
    return float(((offsets >= 0) & (offsets <= box[2:])).all(1).mean()) if len(offsets) else 0.0


def seen_through(picture: Array, view: View, size: tuple[int, int] | None) -> Array:
    """Return a picture as a model of this input size sees it."""
    crop = view.box(picture.shape[1], picture.shape[0]).cut(picture)
    return model_input(crop[None], view.rotation, size)[0]


def points_through(points: Array, picture: Array, view: View, size: tuple[int, int] | None) -> Array:
    """Return where (..., 2) points of `picture` are in what `seen_through` gives."""
    box = view.box(picture.shape[1], picture.shape[0])
    x, y = np.moveaxis((points - box[:2] + 0.5) / box[2:], -1, 0)
    for _ in range(view.rotation // 90):
        x, y = 1 - y, x
    return np.stack([x, y], -1) * (size or box[2:][:: -1 if view.rotation % 180 else 1]) - 0.5
