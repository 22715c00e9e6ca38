"""The training loop that every network here uses: seeded, checkpointed and resumable."""

import contextlib
import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import xxhash
from numpy.random import Generator
from torch import Tensor, nn

from eyestream.outputs import writing
from eyestream.progress import OnStep

logger = logging.getLogger(__name__)

CHECKPOINT_STEPS = 250
_WARM_UP_STEPS = 200
_DECAYING_SHARE = 0.8  # of the run, over which the learning rate falls to 0


@dataclass(frozen=True)
class Schedule:
    """How long to train, and where to keep and report progress."""

    steps: int
    seed: int = 0
    checkpoint: Path | None = None
    on_step: OnStep | None = None


def fingerprint(*parts: object) -> str:
    """Return a short digest of what a run depends on, so that only the same run finds its checkpoint."""
    pieces = (part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode() for part in parts)
    return xxhash.xxh32_hexdigest(b"".join(map(xxhash.xxh3_128_digest, pieces)))


def training_device() -> torch.device:
    """Return a GPU if there is one."""
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


@contextlib.contextmanager
def _flushing_denormals() -> Iterator[None]:
    """Treat tiny numbers, which are slow, as 0. numpy shares the setting, so it is put back."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@_flushing_denormals()
def run_steps(
    state: nn.Module,
    optimizers: Sequence[torch.optim.Optimizer],
    losses: Callable[[int, Generator], dict[str, Tensor]],
    schedule: Schedule,
) -> None:
    """Minimise the sum of each step's `losses`, going on from the checkpoint if there is one.

    A step's random numbers depend only on the seed and its number, so a resumed run equals an unbroken one.
    """
    parts, first, steps = [state, *optimizers], 0, schedule.steps
    if schedule.checkpoint and schedule.checkpoint.exists():
        saved = torch.load(schedule.checkpoint, map_location="cpu", weights_only=True)
        first = saved["step"]
        for part, part_state in zip(parts, saved["states"], strict=True):
            part.load_state_dict(part_state)  # type: ignore[attr-defined]
        logger.info("resuming from step %d", first)

    totals, started = Counter[str](), time.perf_counter()
    for step in range(first, steps):
        terms = losses(step, np.random.default_rng([schedule.seed, step]))
        state.zero_grad()
        torch.stack(list(terms.values())).sum().backward()
        share = min((step + 1) / min(_WARM_UP_STEPS, steps / 10), 1, (1 - step / steps) / _DECAYING_SHARE)
        for optimizer in optimizers:
            optimizer.param_groups[0]["lr"] = share * optimizer.defaults["lr"]
            optimizer.step()
        totals.update({name: term.item() / CHECKPOINT_STEPS for name, term in terms.items()})
        if (step + 1) % CHECKPOINT_STEPS == 0:
            if schedule.checkpoint:
                with writing([schedule.checkpoint], overwrite=True) as [scratch]:
                    torch.save({"step": step + 1, "states": [part.state_dict() for part in parts]}, scratch)  # type: ignore[attr-defined]
            summary = ", ".join(f"{name} {total:.3f}" for name, total in totals.items())
            logger.debug("step %d of %d, %.0f s: %s", step + 1, steps, time.perf_counter() - started, summary)
            totals.clear()
        if schedule.on_step:
            schedule.on_step("training", step + 1, steps)
