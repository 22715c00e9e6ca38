"""What the bundled model is trained to minimise. Lengths are in input pixels."""

import torch
from torch import Tensor
from torch.nn import functional

from eyestream_selection.layout import LID_INDICES, NAMES, PUPIL_SLICE
from eyestream_trainer.compact.augmentation import Batch
from eyestream_trainer.compact.network import INPUT_SIZE, MAPS, STRIDE, Prediction, cell_centres

_MEMBERS = functional.one_hot(torch.tensor(MAPS)).T.float()
_CELLS = cell_centres()


def losses(found: Prediction, batch: Batch) -> dict[str, Tensor]:
    """Return the weighted terms of the loss.

    A likelihood is trained towards how near its point really came, and towards 0 where there is nothing
    to find, so that a threshold on it separates answers that can be used from those that cannot.
    """
    has_lids = batch.lids[:, 0, 0, 0].isfinite().float()
    pupil_shows = ((batch.pupil_visible - 0.12) / 0.25).clamp(0, 1)
    has_pupil = batch.pupil[:, 0, 0].isfinite() * pupil_shows.nan_to_num()
    lids, pupil = batch.lids.nan_to_num(), batch.pupil.nan_to_num()

    pupil_error = length(found.points[:, PUPIL_SLICE] - pupil).mean(1)
    pupil_radius = length(pupil - pupil.mean(1, keepdim=True)).mean(1)
    pupil_target = pupil_shows / (1 + (pupil_error.detach() / (2 + 0.3 * pupil_radius)) ** 4)

    # Where a point lies along a lid matters far less than how far it is from the lid.
    miss = found.points[:, LID_INDICES] - lids
    tangent = functional.normalize(torch.gradient(lids, dim=2)[0], dim=3)
    across = miss[..., 1] * tangent[..., 0] - miss[..., 0] * tangent[..., 1]
    in_frame = ((lids - (INPUT_SIZE - 1) / 2).abs() < INPUT_SIZE / 2).all(3)
    lid_weight = has_lids[:, None, None] * (0.25 + 0.75 * in_frame)
    gap_error = (across[:, 0] - across[:, 1]).abs()
    tolerance = 2 + 0.04 * length(lids[:, 0, 0] - lids[:, 0, -1])[:, None, None]
    lid_target = batch.has_eye[:, None, None] / (1 + ((across.abs() + 0.1 * length(miss)).detach() / tolerance) ** 2)
    lid_target = lid_target.masked_fill(((has_lids == 0) & (batch.has_eye == 1))[:, None, None], torch.nan)

    return {
        "pupil": 1.5 * (has_pupil * pupil_error.log1p()).mean(),
        "lids": (lid_weight * (across.abs().log1p() + 0.3 * length(miss).log1p())).mean(),
        "gap": 0.4 * (lid_weight.amin(1) * gap_error.log1p()).mean(),
        "maps": 0.1 * _map_loss(found.map_logits, lids, pupil, has_lids, has_pupil),
        "pupil likelihood": 0.8 * cross_entropy(found.likelihood_logits[:, PUPIL_SLICE], pupil_target[:, None]),
        "lid likelihood": 0.8 * cross_entropy(found.likelihood_logits[:, LID_INDICES], lid_target),
        "upright": 0.8 * cross_entropy(found.upright_logit, batch.upright),
    }


def drift(found: Prediction, old: Prediction) -> Tensor:
    """Return how far the answers have moved. A point matters as much as the old network was sure of it."""
    count = len(NAMES)
    sure = old.likelihood_logits[:, :count].sigmoid()
    moved = (sure * length(found.points - old.points)[:, :count].log1p()).mean()
    doubted = cross_entropy(found.likelihood_logits[:, :count], sure)
    return 2 * moved + 2 * doubted + cross_entropy(found.upright_logit, old.upright_logit.sigmoid())


def length(vectors: Tensor) -> Tensor:
    """Return the length of (..., 2) vectors, with a gradient at 0."""
    return (vectors.square().sum(-1) + 1e-4).sqrt()


def cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """Return the mean binary cross-entropy, to which a target of NaN adds nothing."""
    targets = targets.expand_as(logits)
    return functional.binary_cross_entropy_with_logits(logits, targets.nan_to_num(), targets.isfinite().float())


def _map_loss(map_logits: Tensor, lids: Tensor, pupil: Tensor, has_lids: Tensor, has_pupil: Tensor) -> Tensor:
    """Pull each attention map towards the middle of its keypoints."""
    points = torch.cat([lids[:, 0, [0, -1]], lids[:, :, 1:-1].flatten(1, 2), pupil], 1)
    members = _MEMBERS.to(points.device)
    entropy = map_entropy(map_logits[:, : len(members)], members @ points / members.sum(1, keepdim=True))
    return (has_lids * entropy[:, :-1].mean(1) + has_pupil * entropy[:, -1]).mean()


def map_entropy(map_logits: Tensor, places: Tensor) -> Tensor:
    """Return the (batch, map) cross-entropy of attention maps against bells at (batch, map, 2) places."""
    distances = torch.cdist(places.clamp(0, INPUT_SIZE - 1), _CELLS[None].to(places.device))
    wanted = (-(distances / (0.9 * STRIDE)).square()).clamp(min=-30).softmax(2)
    return -(wanted * map_logits.log_softmax(2)).sum(2)
