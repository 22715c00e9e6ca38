"""Training the bundled model from scratch."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from eyestream_trainer.compact.augmentation import Batch, augment, random_views
from eyestream_trainer.compact.examples import Examples
from eyestream_trainer.compact.loss import drift, losses
from eyestream_trainer.compact.muon import Muon
from eyestream_trainer.compact.network import WIDTH, CompactNetwork
from eyestream_trainer.loop import Schedule, run_steps, training_device

_REAL_REACH = 2.2  # real pictures are few and framed alike, so their views vary more
_TEACHER_WEIGHT = 0.7


@dataclass(frozen=True)
class Recipe:
    """How long and on what mixture to train."""

    steps: int = 80_000
    batch: int = 64
    width: int = WIDTH
    real_share: float = 3 / 16
    filter_rate: float = 0.012
    other_rate: float = 0.003
    seed: int = 0


def draw_batch(
    rendered: Examples, real: Examples, recipe: Recipe, rng: Generator, device: torch.device | None = None
) -> Batch:
    """Mix and augment one batch."""
    real_count = round(recipe.real_share * recipe.batch) if len(real) else 0
    counts = [recipe.batch - real_count, real_count]
    drawn = [pool[rng.integers(len(pool), size=count)] for pool, count in zip((rendered, real), counts, strict=True)]
    views = random_views(rng, np.repeat([1, _REAL_REACH], counts), turned=True)
    return augment(np.concatenate(drawn), views, rng, device)


def train(rendered: Examples, real: Examples, recipe: Recipe, checkpoint: Path) -> CompactNetwork:
    """Train a network from scratch, on a GPU if there is one, or go on from `checkpoint` if it exists."""
    torch.manual_seed(recipe.seed)
    return _teach(CompactNetwork(width=recipe.width), None, (rendered, real), recipe, checkpoint)


def finish(
    network: CompactNetwork, teacher: CompactNetwork, pools: tuple[Examples, Examples], recipe: Recipe, checkpoint: Path
) -> CompactNetwork:
    """Train on briefly and gently, with more real pictures and towards `teacher`'s answers too. This helps mice."""
    gentle = replace(
        recipe,
        steps=recipe.steps // 8,
        real_share=0.3,
        filter_rate=recipe.filter_rate / 6,
        other_rate=recipe.other_rate / 6,
        seed=recipe.seed + 1,
    )
    return _teach(network, teacher.to(training_device()).requires_grad_(False), pools, gentle, checkpoint)


def _teach(
    network: CompactNetwork,
    teacher: CompactNetwork | None,
    pools: tuple[Examples, Examples],
    recipe: Recipe,
    checkpoint: Path,
) -> CompactNetwork:
    device = training_device()
    network.to(device).to(memory_format=torch.channels_last)
    filters = [weights for weights in network.parameters() if weights.ndim == 4]
    others = [weights for weights in network.parameters() if weights.ndim != 4]
    optimizers = [Muon(filters, recipe.filter_rate, 0.02), torch.optim.AdamW(others, recipe.other_rate, fused=True)]

    def step_losses(_: int, rng: Generator) -> dict[str, Tensor]:
        batch = draw_batch(*pools, recipe, rng, device)
        found = network.predict(batch.frames)
        guided = {"teacher": _TEACHER_WEIGHT * drift(found, teacher.predict(batch.frames))} if teacher else {}
        return losses(found, batch) | guided

    run_steps(network, optimizers, step_losses, Schedule(recipe.steps, recipe.seed, checkpoint))
    return network.cpu()
