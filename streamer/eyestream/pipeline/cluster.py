"""The pipeline on a Dask cluster. Workers read the videos and return arrays; only the coordinator writes."""

import os
import queue
import time
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from eyestream import __version__
from eyestream.errors import EyestreamError, describe, missing_extra
from eyestream.inference.model import Model, load_model
from eyestream.pipeline.chunks import RECORDING_ERRORS, Chunk, ChunkEnd, Measured, decode_chunk, measure_batch
from eyestream.pipeline.measuring import Measurer
from eyestream.pipeline.threads import POLL_S

_CHUNK_S = 15  # of one worker thread's time: what a killed worker or coordinator loses
_FIRST_CHUNK_FRAMES = 64
_CONNECT_S = 10
_RECOUNT_S = 2  # workers come and go as a batch system starts and kills them


@dataclass(frozen=True)
class _Setup:
    """What a worker must load. Models travel by path, as videos do."""

    models: tuple[str, ...]
    hashes: tuple[str, ...]
    device: str
    version: str = __version__


class ClusterWorkers:
    """Sends chunks to the workers of a Dask scheduler, which redoes those of a worker that dies."""

    def __init__(self, address: str, names: tuple[str, ...], models: list[Model], device: str) -> None:
        try:
            from distributed import Client
        except ModuleNotFoundError as error:
            raise missing_extra("--scheduler", "cluster") from error
        try:
            self._client = Client(address, timeout=_CONNECT_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise EyestreamError(
                f"--scheduler {address}: no Dask scheduler answers there ({describe(error)})"
            ) from error
        self.stage_seconds: dict[str, float] = defaultdict(float)
        self.longest_chunk: int | None = _FIRST_CHUNK_FRAMES
        self.capacity, self._counted = 2, 0.0
        self._jobs: dict[Any, int] = {}  # by future
        self._done: queue.SimpleQueue[Any] = queue.SimpleQueue()
        paths = tuple(os.path.abspath(name) if os.path.isfile(name) else name for name in names)  # noqa: PTH100, PTH113
        hashes = tuple(model.sha256 for model in models)
        try:
            # The first worker settles what `auto` means, so that one result never mixes precisions.
            self.description: dict[str, str] = self._client.submit(
                _describe, _Setup(paths, hashes, device), pure=False
            ).result()
        except BaseException:
            self._client.close()
            raise
        self._setup = _Setup(paths, hashes, self.description["device"])

    def submit(self, chunk: Chunk) -> None:
        """Start on a chunk."""
        future = self._client.submit(_measure_chunk, self._setup, chunk, pure=False)
        self._jobs[future] = chunk.job
        future.add_done_callback(self._done.put)

    def collect(self) -> list[Measured | ChunkEnd]:
        """Return a finished chunk's rows, if there is one."""
        from distributed import KilledWorker
        from distributed.client import FutureCancelledError

        if time.monotonic() - self._counted > _RECOUNT_S and self._client.status == "running":
            self.capacity, self._counted = 2 * sum(self._client.nthreads().values()) + 2, time.monotonic()
        try:
            future = self._done.get(timeout=POLL_S)
        except queue.Empty:
            return []
        job = self._jobs.pop(future)
        try:
            measured, seconds = future.result()
        except (*RECORDING_ERRORS, KilledWorker) as error:
            return [ChunkEnd(job, f"on a worker: {describe(error)}")]
        except FutureCancelledError as error:
            raise EyestreamError("the Dask scheduler went away; run the same command again to resume") from error
        for stage, spent in seconds.items():
            self.stage_seconds[stage] += spent
        frames = sum(len(piece.rows) for piece in measured) / len({piece.eye for piece in measured})
        if seconds:  # none if every frame was damaged
            self.longest_chunk = max(int(_CHUNK_S * frames / sum(seconds.values())), 1)
        return [*measured, ChunkEnd(job)]

    def close(self) -> None:
        """Withdraw the chunks that are under way."""
        self._client.close()


@lru_cache(maxsize=1)
def _load(setup: _Setup) -> Measurer:
    from distributed import get_worker

    if setup.version != __version__:
        raise EyestreamError(f"a worker has eyestream {__version__}, not {setup.version}; install the same on all")
    models = [load_model(name) for name in setup.models]
    if tuple(model.sha256 for model in models) != setup.hashes:
        raise EyestreamError(f"a worker's copy of {' or '.join(setup.models)} differs from this machine's")
    return Measurer(models, setup.device, get_worker().state.nthreads)


def _describe(setup: _Setup) -> dict[str, str]:
    return _load(setup).description


def _measure_chunk(setup: _Setup, chunk: Chunk) -> tuple[list[Measured], dict[str, float]]:
    measurer, seconds = _load(setup), defaultdict[str, float](float)

    def spent(stage: str, taken: float) -> None:
        seconds[stage] += taken

    pieces = decode_chunk(chunk, measurer, spent)
    return [p if isinstance(p, Measured) else measure_batch(p, measurer, spent) for p in pieces], seconds
