"""Teaching a trained compact network from a few labelled frames, without its forgetting other cameras."""

import copy
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from eyestream.compiled import Array
from eyestream.errors import EyestreamError
from eyestream.inference.model import Model
from eyestream.inference.roles import Roles
from eyestream.video.view import model_input, to_crop_pixels
from eyestream_selection import layout
from eyestream_selection.perturbations import KINDS, STRENGTHS, perturb
from eyestream_trainer.compact.augmentation import augment, random_views, warp_points
from eyestream_trainer.compact.examples import Examples, render_examples
from eyestream_trainer.compact.export import as_onnx, read_network
from eyestream_trainer.compact.lessons import Lessons, mixing_for
from eyestream_trainer.compact.loss import cross_entropy, drift, length, losses, map_entropy
from eyestream_trainer.compact.network import INPUT_SIZE, MAPS, CompactNetwork, Prediction
from eyestream_trainer.loop import Schedule, run_steps, training_device
from eyestream_trainer.quantization import to_int8

_REHEARSAL_PICTURES = 1200
_CALIBRATION_VIEWS = 256
_EXTRA_HASTE = 8  # times the learning rate, for read-outs of which some start from nothing
_STILL_KINDS = [kind for kind in KINDS if kind != "rotation"]  # every view is turned anyway


@dataclass(frozen=True)
class Tuning:
    """How to fine-tune."""

    learning_rate: float = 6e-4
    lessons_per_batch: int = 16
    rehearsed_per_batch: int = 12  # rendered eyes, on which the network must keep its old answers
    rehearsal_weight: float = 1.0
    reach: float = 1.5  # how far views stray from the tracked one
    perturbed_share: float = 0.25


def starting_network(start: Model, roles: Roles, lessons: Lessons, source: object) -> CompactNetwork:
    """Return the network of `start`, set to give the keypoints of the project `source`."""
    network, own = read_network(start), start.contract.roles.keypoints
    if network.mixing is None:
        mixing = mixing_for(roles, lessons)
        return network if mixing is None else network.with_outputs(torch.tensor(mixing, dtype=torch.float32))
    if own != roles.keypoints:
        raise EyestreamError(
            f"{source}: its keypoints are {', '.join(roles.keypoints)}, but {start.name} was trained on "
            f"{', '.join(own)}; start from the bundled model instead"
        )
    return network


def fine_tune(
    network: CompactNetwork,
    lessons: Lessons,
    roles: Roles,
    tuning: Tuning,
    schedule: Schedule,
    anchor: CompactNetwork | None = None,
) -> None:
    """Train `network` in place on `lessons`, keeping its answers elsewhere near those of `anchor`, or its own."""
    device, examples = training_device(), lessons.examples(roles)
    teacher = copy.deepcopy(anchor or network).to(device).requires_grad_(False)
    network.to(device)
    haste = _EXTRA_HASTE if len(network.readout) > len(layout.NAMES) else 1
    optimizers = [
        torch.optim.Adam([p for p in network.parameters() if (p.ndim == 4) == is_filter], rate, fused=True)
        for is_filter, rate in ((True, tuning.learning_rate), (False, haste * tuning.learning_rate))
    ]

    def step_losses(_: int, rng: Generator) -> dict[str, Tensor]:
        rows = rng.integers(len(lessons), size=tuning.lessons_per_batch)
        views = random_views(rng, np.full(len(rows), tuning.reach), turned=True)
        batch = augment(_perturbed(examples[rows], tuning.perturbed_share, rng), views, rng, device)
        old = _rehearsal_views(tuning.rehearsed_per_batch, rng).to(device)
        found = network.predict(torch.cat([batch.frames, old]))
        taught = found[: len(rows)]
        terms = losses(taught, batch) | _point_losses(network, taught, lessons.points[rows], examples[rows], views)
        if len(old):
            terms["rehearsal"] = tuning.rehearsal_weight * drift(found[len(rows) :], teacher.predict(old))
        return terms

    run_steps(network, optimizers, step_losses, schedule)
    network.cpu()


def tuned_files(
    network: CompactNetwork, roles: Roles, lessons: Lessons | None, refine_pupil: bool
) -> tuple[bytes, bytes]:
    """Return the float file, and an int8 file calibrated on rendered eyes and on any lessons."""
    rng, content = np.random.default_rng(0), as_onnx(network, roles, refine_pupil).SerializeToString()
    frames = _rehearsal_views(_CALIBRATION_VIEWS, rng)
    if lessons is not None:
        examples = lessons[rng.integers(len(lessons), size=_CALIBRATION_VIEWS)].examples(roles)
        frames = torch.stack([frames, augment(examples, random_views(rng, np.ones(len(examples))), rng).frames], 1)
    return content, to_int8(content, list(frames.reshape(-1, INPUT_SIZE, INPUT_SIZE, 1).byte().numpy()))


@torch.no_grad()
def pixel_errors(network: CompactNetwork, lessons: Lessons) -> Array:
    """Return each lesson's mean keypoint error, in the pixels of the stored image."""
    frames = torch.from_numpy(model_input(lessons.pictures[..., None], 0, (INPUT_SIZE, INPUT_SIZE)))
    found = torch.cat([network(batch)[0] for batch in frames.split(64)]).numpy()
    to_crop_pixels(found, 0, frames.shape, lessons.pictures.shape)
    return np.nanmean(np.linalg.norm((found[..., :2] - lessons.points) * lessons.scale[:, None], axis=2), 1)


@cache
def _rendered(index: int) -> Examples:
    return render_examples(range(index, index + 1))


def _rehearsal_views(count: int, rng: Generator) -> Tensor:
    if not count:
        return torch.empty(0, 1, INPUT_SIZE, INPUT_SIZE)
    examples = np.concatenate([_rendered(index) for index in rng.integers(_REHEARSAL_PICTURES, size=count).tolist()])
    return augment(examples, random_views(rng, np.ones(count), turned=True), rng).frames


def _perturbed(examples: Examples, share: float, rng: Generator) -> Examples:
    for row in np.flatnonzero(rng.random(len(examples)) < share):
        kind, strength = rng.choice(_STILL_KINDS), int(rng.choice(STRENGTHS[:2]))
        examples["picture"][row] = perturb(examples["picture"][row], np.empty((0, 2)), kind, strength, rng)[0]
    return examples


def _point_losses(
    network: CompactNetwork, found: Prediction, points: Array, examples: Examples, views: Array
) -> dict[str, Tensor]:
    """Learn from single points where the labels give no whole shape: extra keypoints, and partly labelled lids.

    Which point is which is known only in views that are neither mirrored nor turned.
    """
    count, device = len(layout.NAMES), found.points.device
    mixing = torch.eye(count, device=device) if network.mixing is None else network.mixing
    is_extra, on_lid = mixing[:, count:].any(1), mixing[:, : layout.PUPIL_SLICE.start].any(1)
    plain = torch.tensor((views[:, 0, 0] > abs(views[:, 1, 0])) & (views[:, 1, 1] > 0), device=device)[:, None]
    no_lids = torch.tensor(np.isnan(examples["lids"][:, 0, 0, 0]), device=device)[:, None]
    wanted = torch.tensor(warp_points(points, views), dtype=torch.float32, device=device)
    shows = ((wanted - (INPUT_SIZE - 1) / 2).abs() < INPUT_SIZE / 2).all(2)
    taught = plain & shows & (is_extra | (on_lid & no_lids))
    error = length(mixing @ found.points - wanted.nan_to_num())
    logits = found.likelihood_logits @ functional.normalize(mixing.square(), 1).T
    target = (shows / (1 + (error.detach() / 4) ** 2)).masked_fill(~(taught | (plain & is_extra)), torch.nan)
    weight = 2 / (is_extra | on_lid).sum().clamp(min=1)
    terms = {
        "points": weight * (taught * error.log1p()).sum(1).mean(),
        "point likelihood": 2 * cross_entropy(logits, target),
    }
    if mixing.shape[1] > count:
        entropy = map_entropy(found.map_logits[:, max(MAPS) + 1 :], wanted[:, is_extra].nan_to_num())
        terms["extra maps"] = 0.3 * (taught[:, is_extra] * entropy).mean()
    return terms
