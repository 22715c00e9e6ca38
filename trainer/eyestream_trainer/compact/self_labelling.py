"""Model-labelled lids for real pictures, which have none of their own."""

import numpy as np
import torch
from numpy.random import Generator

from eyestream_selection.layout import LID_INDICES
from eyestream_trainer.compact.augmentation import random_views, warp_pictures, warp_points
from eyestream_trainer.compact.examples import Examples
from eyestream_trainer.compact.network import CompactNetwork
from eyestream_trainer.rendering.anatomy import Floats

_VIEWS, _BATCH = 8, 128
_MAX_DISAGREEMENT = 0.04  # of the eye's width, between views


@torch.no_grad()
def label_lids(network: CompactNetwork, examples: Examples, rng: Generator) -> Floats:
    """Return the median lids over several views of each example; NaN where the views disagree.

    The median is steadier than any one answer, so training on it under stronger augmentation teaches a
    new network more than this one knows. Lids that leave a labelled pupil's centre outside the eye are dropped too.
    """
    lids = np.stack([_lids_in_one_view(network, examples, rng) for _ in range(_VIEWS)])
    median = np.median(lids, 0)
    axis = median[:, 0, -1] - median[:, 0, 0]
    width = np.linalg.norm(axis, axis=1)
    downward = axis[:, ::-1] * [-1, 1] / width[:, None]
    disagreement = abs(np.einsum("vblpx,bx->vblp", lids - median, downward)).mean((0, 2, 3)) / width

    from_pupil = median - examples["pupil_centre"][:, None, None]
    nearest = abs(np.einsum("blpx,bx->blp", from_pupil, axis)).argmin(2)[..., None]
    depth = np.take_along_axis(np.einsum("blpx,bx->blp", from_pupil, downward), nearest, 2)[..., 0]
    pupil_outside = (depth[:, 0] > 0) | (depth[:, 1] < 0)
    median[(disagreement > _MAX_DISAGREEMENT) | pupil_outside | ~examples["has_eye"]] = np.nan
    return median


def _lids_in_one_view(network: CompactNetwork, examples: Examples, rng: Generator) -> Floats:
    views = random_views(rng, np.ones(len(examples)))
    batches = (slice(first, first + _BATCH) for first in range(0, len(views), _BATCH))
    points = torch.cat([network.predict(warp_pictures(examples["picture"][b], views[b])).points for b in batches])
    inverse = np.linalg.inv(views[:, :, :2])
    lids = warp_points(points.numpy()[:, LID_INDICES], np.concatenate([inverse, -inverse @ views[:, :, 2:]], 2))
    mirrored = np.linalg.det(inverse) < 0
    lids[mirrored] = lids[mirrored, :, ::-1]
    return lids
