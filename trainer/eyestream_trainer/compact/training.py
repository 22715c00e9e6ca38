"""The training loop of the bundled model: seeded, checkpointed and resumable."""

import logging
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator

from eyestream_trainer.compact.augmentation import Batch, augment
from eyestream_trainer.compact.examples import Examples
from eyestream_trainer.compact.layout import MAPS
from eyestream_trainer.compact.loss import losses
from eyestream_trainer.compact.muon import Muon
from eyestream_trainer.compact.network import CompactNetwork
from eyestream_trainer.compact.self_labelling import label_lids

logger = logging.getLogger(__name__)

_CHECKPOINT_STEPS = 500
_WARM_UP_STEPS = 200
_REAL_REACH = 2.2  # real pictures are few and framed alike, so their views vary more


@dataclass(frozen=True)
class Recipe:
    """How long and on what mixture to train."""

    steps: int = 52_000
    rendered_per_batch: int = 52
    real_per_batch: int = 12
    filter_rate: float = 0.012
    other_rate: float = 0.003
    self_label_at: tuple[float, ...] = (0.4, 0.6, 0.8)  # shares of the run
    seed: int = 0


def draw_batch(rendered: Examples, real: Examples, recipe: Recipe, rng: Generator) -> Batch:
    """Mix and augment one batch."""
    counts = [recipe.rendered_per_batch, recipe.real_per_batch]
    drawn = [pool[rng.integers(len(pool), size=count)] for pool, count in zip((rendered, real), counts, strict=True)]
    return augment(np.concatenate(drawn), np.repeat([1, _REAL_REACH], counts), rng)


def train(rendered: Examples, real: Examples, recipe: Recipe, checkpoint: Path) -> CompactNetwork:
    """Train a network from scratch, or go on from `checkpoint` if it exists."""
    torch.manual_seed(recipe.seed)
    torch.set_flush_denormal(True)
    network = CompactNetwork(MAPS).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    filters = [weights for weights in network.parameters() if weights.ndim == 4]
    others = [weights for weights in network.parameters() if weights.ndim != 4]
    optimizers = [Muon(filters, recipe.filter_rate, 0.02), torch.optim.AdamW(others, recipe.other_rate, fused=True)]
    parts = [network, *optimizers]
    real, first = real.copy(), 0
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        first, real["lids"] = saved["step"], saved["lids"].numpy()
        for part, state in zip(parts, saved["states"], strict=True):
            part.load_state_dict(state)

    totals, started = Counter[str](), time.perf_counter()
    for step in range(first, recipe.steps):
        rng = np.random.default_rng([recipe.seed, step])
        if step in {round(share * recipe.steps) for share in recipe.self_label_at}:
            real["lids"] = label_lids(network, real, rng)
            logger.info("model-labelled the lids of %d real pictures", np.isfinite(real["lids"][:, 0, 0, 0]).sum())
        batch = draw_batch(rendered, real, recipe, rng)
        terms = losses(network.predict(batch.frames), batch)
        network.zero_grad()
        torch.stack(list(terms.values())).sum().backward()
        share = min((step + 1) / _WARM_UP_STEPS, 1, (1 - step / recipe.steps) / 0.8)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = share * optimizer.defaults["lr"]
            optimizer.step()

        totals.update({name: term.item() / _CHECKPOINT_STEPS for name, term in terms.items()})
        if (step + 1) % _CHECKPOINT_STEPS == 0:
            saved = {
                "step": step + 1,
                "lids": torch.tensor(real["lids"].copy()),
                "states": [p.state_dict() for p in parts],
            }
            torch.save(saved, checkpoint.with_suffix(".partial"))
            checkpoint.with_suffix(".partial").replace(checkpoint)
            summary = ", ".join(f"{name} {total:.3f}" for name, total in totals.items())
            logger.info("step %d of %d, %.0f s: %s", step + 1, recipe.steps, time.perf_counter() - started, summary)
            totals.clear()
    return network
