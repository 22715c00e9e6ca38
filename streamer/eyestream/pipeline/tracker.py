"""Tracking frames that are already in memory."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from eyestream.compiled import Array
from eyestream.errors import EyestreamError
from eyestream.inference.model import DEFAULT_MODEL, load_model
from eyestream.pipeline.measuring import Measurer
from eyestream.pipeline.settings import PathLike, Settings
from eyestream.results.reading import as_dataset
from eyestream.video.source import narrow
from eyestream.video.view import Box, View


class Tracker:
    """Measures frames one call at a time, for example from a live camera.

    It looks at the whole frame, taken as upright, unless given `crop` and `rotate`. `eyestream.track` finds
    both from a recording and keeps them in each eye's attributes. Several threads may share a tracker.
    """

    def __init__(
        self,
        model: PathLike | Sequence[PathLike] = DEFAULT_MODEL,
        *,
        device: str = "auto",
        crop: tuple[int, int, int, int] | None = None,
        rotate: int = 0,
    ) -> None:
        settings = Settings(model=model, crop=crop, rotate=rotate)
        self._measurer = Measurer([load_model(name) for name in settings.model_names], device, threads=1)
        self._crop, self._rotation = crop and Box(*map(int, crop)), settings.rotation or 0

    def process(self, frames: ArrayLike) -> xr.Dataset:
        """Return the measured variables of a result, with one row per frame.

        `frames` is one frame or a stack, grey or RGB, 8 or 16 bits: (height, width), (height, width, 3),
        (frame, height, width) or (frame, height, width, 3).
        """
        stack, measurer = _as_stack(np.asarray(frames)), self._measurer
        box = self._crop or Box(0, 0, stack.shape[2], stack.shape[1])
        if not box.fits(stack.shape[2], stack.shape[1]):
            raise EyestreamError(
                f"the crop {tuple(box)} does not lie inside the {stack.shape[2]}x{stack.shape[1]} frame"
            )
        narrowed = stack if stack.dtype == np.uint8 else map(narrow, stack)
        records = measurer.measure(list(narrowed), View(box, self._rotation))
        return as_dataset(records, measurer.roles.keypoints)


def _as_stack(frames: Array) -> Array:
    """Return (frame, height, width, channel)."""
    stack = frames if frames.ndim > 2 and frames.shape[-1] in (1, 3) else frames[..., None]
    stack = stack[None] if stack.ndim == 3 else stack
    if frames.dtype not in (np.uint8, np.uint16) or stack.ndim != 4 or min(stack.shape[1:3]) <= 4:
        raise EyestreamError(
            f"frames must be grey or RGB pictures of uint8 or uint16, not {frames.dtype} of shape {frames.shape}"
        )
    return stack
