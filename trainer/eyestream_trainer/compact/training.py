"""Training the bundled model from scratch."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from eyestream_trainer.compact.augmentation import Batch, augment, random_views
from eyestream_trainer.compact.examples import Examples
from eyestream_trainer.compact.loss import losses
from eyestream_trainer.compact.muon import Muon
from eyestream_trainer.compact.network import CompactNetwork
from eyestream_trainer.compact.self_labelling import label_lids
from eyestream_trainer.loop import Schedule, run_steps

logger = logging.getLogger(__name__)

_REAL_REACH = 2.2  # real pictures are few and framed alike, so their views vary more


@dataclass(frozen=True)
class Recipe:
    """How long and on what mixture to train."""

    steps: int = 80_000
    rendered_per_batch: int = 52
    real_per_batch: int = 12
    filter_rate: float = 0.012
    other_rate: float = 0.003
    self_label_at: tuple[float, ...] = (0.4, 0.72, 0.85)  # shares of the run
    seed: int = 0


def draw_batch(rendered: Examples, real: Examples, recipe: Recipe, rng: Generator) -> Batch:
    """Mix and augment one batch."""
    counts = [recipe.rendered_per_batch, recipe.real_per_batch]
    drawn = [pool[rng.integers(len(pool), size=count)] for pool, count in zip((rendered, real), counts, strict=True)]
    return augment(np.concatenate(drawn), random_views(rng, np.repeat([1, _REAL_REACH], counts), turned=True), rng)


def train(rendered: Examples, real: Examples, recipe: Recipe, checkpoint: Path) -> CompactNetwork:
    """Train a network from scratch, or go on from `checkpoint` if it exists."""
    torch.manual_seed(recipe.seed)
    network = CompactNetwork().to(memory_format=torch.channels_last)
    filters = [weights for weights in network.parameters() if weights.ndim == 4]
    others = [weights for weights in network.parameters() if weights.ndim != 4]
    optimizers = [Muon(filters, recipe.filter_rate, 0.02), torch.optim.AdamW(others, recipe.other_rate, fused=True)]
    real, state = real.copy(), nn.ModuleList([network])
    state.register_buffer("lids", torch.from_numpy(lids := real["lids"].copy()))  # a checkpoint restores them too

    def step_losses(step: int, rng: Generator) -> dict[str, Tensor]:
        if step in {round(share * recipe.steps) for share in recipe.self_label_at}:
            lids[:] = label_lids(network, real, rng)
            logger.info("model-labelled the lids of %d real pictures", np.isfinite(lids[:, 0, 0, 0]).sum())
        real["lids"] = lids
        batch = draw_batch(rendered, real, recipe, rng)
        return losses(network.predict(batch.frames), batch)

    run_steps(state, optimizers, step_losses, Schedule(recipe.steps, recipe.seed, checkpoint))
    return network
