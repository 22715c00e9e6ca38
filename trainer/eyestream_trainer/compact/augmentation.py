"""Random views of examples, at the network's size and with the labels carried along."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from eyestream_selection.layout import PUPIL_DIRECTIONS
from eyestream_trainer.compact.examples import SIZE, Examples
from eyestream_trainer.compact.network import INPUT_SIZE
from eyestream_trainer.rendering.anatomy import Floats

_QUARTER_TURNS = (0.76, 0.04, 0.16, 0.04)  # how often a view has 0 to 3 of them, to teach the `upright` output


@dataclass(frozen=True)
class Batch:
    """Network inputs and targets. NaN means not labelled."""

    frames: Tensor  # (batch, 1, size, size) grey levels
    has_eye: Tensor  # (batch,)
    upright: Tensor  # (batch,) 1 within 45 degrees of upright, else 0
    lids: Tensor  # (batch, lid, point, 2)
    pupil: Tensor  # (batch, point, 2)
    pupil_visible: Tensor  # (batch,)


def random_views(rng: Generator, reach: Floats, turned: bool = False) -> Floats:
    """Return (view, 2, 3) affine maps from example to input pixels; a `reach` of 1 is a mild change."""
    count = len(reach)
    angle = rng.normal(0, 0.1 * reach) + np.pi / 2 * rng.choice(4, count, p=_QUARTER_TURNS) * turned
    zoom = INPUT_SIZE / SIZE * np.exp(0.08 + reach * rng.uniform(-0.14, 0.14, count))
    # Frames are squeezed to a square whatever their shape, and most are wider than tall.
    squeeze = np.exp(rng.triangular(-0.15, 0, 0.28, count))
    mirror = rng.choice([-1, 1], count)
    cos, sin = np.cos(angle), np.sin(angle)
    linear = np.array(
        [[mirror * cos / squeeze**0.5, -sin / squeeze**0.5], [mirror * sin * squeeze**1.5, cos * squeeze**1.5]]
    )
    linear = (linear * zoom).transpose(2, 0, 1)
    centre = (INPUT_SIZE - 1) / 2 + rng.normal(0, 0.05 * INPUT_SIZE * reach[:, None], (count, 2))
    return np.concatenate([linear, (centre - linear.sum(2) * (SIZE - 1) / 2)[..., None]], 2)


def warp_pictures(pictures: Floats, views: Floats, device: torch.device | None = None) -> Tensor:
    """Return the (batch, 1, size, size) grey levels that `views` show."""
    back = np.linalg.inv(views[:, :, :2])
    middle = back @ ((INPUT_SIZE - 1) / 2 - views[:, :, 2:])
    spanning = np.concatenate([back * INPUT_SIZE, 2 * middle + 1 - SIZE], 2) / SIZE  # both pictures from -1 to 1
    grid = functional.affine_grid(_floats(spanning, device), [len(views), 1, INPUT_SIZE, INPUT_SIZE], False)
    sources = torch.from_numpy(pictures.copy()).to(device)[:, None].float()
    return functional.grid_sample(sources, grid, padding_mode="border", align_corners=False)


def warp_points(points: Floats, views: Floats) -> Floats:
    """Apply each view to its own (batch, ..., 2) points."""
    flat = points.reshape(len(views), -1, 2) @ views[:, :, :2].transpose(0, 2, 1) + views[:, None, :, 2]
    return flat.reshape(points.shape)


def augment(examples: Examples, views: Floats, rng: Generator, device: torch.device | None = None) -> Batch:
    """Return each example in its view, with its own tone curve, lighting and sensor noise."""
    linear = views[:, :, :2]
    downward = np.einsum("bij,jb->bi", linear, [-np.sin(examples["tilt"]), np.cos(examples["tilt"])])
    pupil = warp_points(examples["pupil_centre"], views)[:, None] + PUPIL_DIRECTIONS @ _unrotated(
        linear @ examples["pupil_shape"]
    )
    in_frame = (abs(pupil - (INPUT_SIZE - 1) / 2) < INPUT_SIZE / 2).all(2).mean(1)
    targets = {
        "has_eye": examples["has_eye"],
        "upright": np.where(np.isnan(examples["tilt"]), np.nan, downward[:, 1] > abs(downward[:, 0])),
        "lids": _as_seen(warp_points(examples["lids"], views), mirrored=np.linalg.det(linear) < 0),
        "pupil": pupil,
        "pupil_visible": examples["pupil_visible"] * np.where(np.isnan(pupil[:, 0, 0]), 1, in_frame),
    }
    frames = _relight(warp_pictures(examples["picture"], views, device), rng)
    return Batch(frames, **{name: _floats(value, device) for name, value in targets.items()})


def _floats(values: Floats, device: torch.device | None) -> Tensor:
    return torch.tensor(values.astype(np.float32), device=device)


def _unrotated(shapes: Floats) -> Floats:
    """Return the symmetric matrices that draw the same ellipses, so that each point keeps its direction."""
    squared = shapes @ shapes.transpose(0, 2, 1)
    area = abs(shapes[:, 0, 0] * shapes[:, 1, 1] - shapes[:, 0, 1] * shapes[:, 1, 0])[:, None, None]
    return (squared + area * np.eye(2)) / np.sqrt(squared.trace(axis1=1, axis2=2)[:, None, None] + 2 * area)


def _as_seen(lids: Floats, mirrored: Floats) -> Floats:
    """Order the points from left to right, and call the lid that is on top the upper one."""
    backwards = lids[:, 0, 0, 0] > lids[:, 0, -1, 0]
    lids[backwards] = lids[backwards, :, ::-1]
    lids[backwards != mirrored] = lids[backwards != mirrored, ::-1]
    return lids


def _relight(frames: Tensor, rng: Generator) -> Tensor:
    def each(values: Floats) -> Tensor:
        return _floats(values, frames.device).reshape(-1, 1, 1, 1)

    count = len(frames)
    field = _floats(rng.standard_normal((count, 1, 3, 3)), frames.device) * each(rng.uniform(0, 0.25, count))
    light = functional.interpolate(field.exp(), size=INPUT_SIZE, mode="bilinear")
    gamma, gain = each(np.exp(rng.normal(0, 0.22, count))), each(255 * np.exp(rng.normal(0, 0.2, count)))
    frames = frames.div_(255).add_(1e-3).log_().mul_(gamma).exp_().mul_(light).mul_(gain)
    # Shrinking a frame averages its noise away, so the network mostly sees little.
    noise = light.uniform_(-0.5, 0.5, generator=torch.Generator(frames.device).manual_seed(int(rng.integers(2**63))))
    return frames.addcmul_(noise, each(14 * rng.random(count) ** 3)).clamp_(0, 255).round_()
