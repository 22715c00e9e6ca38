"""One round's weights into the next: Flower's FedAvg, with its clipping and noise if they are asked for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from flwr.app import Array, ArrayRecord, Message, MetricRecord, RecordDict
from flwr.serverapp.strategy import DifferentialPrivacyServerSideFixedClipping, FedAvg
from flwr.supercore.task_identity import TaskIdentity

from eyestream.errors import EyestreamError
from eyestream_trainer.federation.sites import Weights

_NUDGE = np.float32(1e-6)
_LARGEST_WEIGHT = 1e6  # far beyond any trained one, and far from overflowing a sum


@dataclass(frozen=True)
class Privacy:
    """Differential privacy at the server: each update's largest norm, and Flower's noise multiplier."""

    clip: float
    noise: float = 0.0

    def __post_init__(self) -> None:
        if not (0 < self.clip < math.inf and 0 <= self.noise < math.inf):
            raise EyestreamError("--noise needs a --clip above 0")


def to_record(weights: Weights) -> ArrayRecord:
    """Return weights as Flower sends them."""
    return ArrayRecord({name: Array(array) for name, array in weights.items()})


def from_record(record: ArrayRecord, like: Weights | None = None) -> Weights:
    """Return weights that were received. Raise a ValueError unless they are finite and shaped `like` these."""
    weights = {name: array.numpy() for name, array in record.items()}
    if like is not None and {n: a.shape for n, a in weights.items()} != {n: a.shape for n, a in like.items()}:
        raise ValueError("its weights have the wrong shapes")
    if not all(array.dtype.kind == "f" and (abs(array) < _LARGEST_WEIGHT).all() for array in weights.values()):
        raise ValueError("its weights are not finite, or are absurdly large")
    return {name: weights[name].astype(np.float32) for name in like or weights}


def average(current: Weights, updates: Sequence[tuple[Weights, int]], privacy: Privacy | None = None) -> Weights:
    """Return the mean of the sites' weights, each counted by its examples.

    With `privacy` all count alike, because the noise is scaled for one site in so many.
    """
    if TaskIdentity._run_id is None:  # Flower's messages need an identity, even outside a run
        TaskIdentity.run_id = TaskIdentity.task_id = TaskIdentity.node_id = 0
    if privacy:  # Flower divides by an update's norm, which must not be 0
        updates = [({n: np.where(a == current[n], a + _NUDGE, a) for n, a in w.items()}, count) for w, count in updates]
    replies = [
        Message(
            RecordDict(
                {"arrays": to_record(weights), "metrics": MetricRecord({"num-examples": 1 if privacy else count})}
            ),
            dst_node_id=0,
            message_type="train",
        )
        for weights, count in updates
    ]
    strategy: FedAvg | DifferentialPrivacyServerSideFixedClipping = FedAvg()
    if privacy:
        strategy = DifferentialPrivacyServerSideFixedClipping(strategy, privacy.noise, privacy.clip, len(replies))
        strategy.current_arrays = to_record(current)
    mean, _ = strategy.aggregate_train(0, replies)
    assert mean is not None
    return {name: mean[name].numpy().astype(np.float32) for name in current}
