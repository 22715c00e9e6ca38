"""A whole run: recordings in, stores out."""

import contextlib
import ctypes
import errno
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from eyestream.errors import EyestreamError, describe
from eyestream.inference.model import Model, load_model
from eyestream.inference.openvino_engine import is_small
from eyestream.pipeline.chunks import RECORDING_ERRORS, Chunk, ChunkEnd, Measured
from eyestream.pipeline.cluster import ClusterWorkers
from eyestream.pipeline.framing import Framer
from eyestream.pipeline.job import Job, Outcome, Setup
from eyestream.pipeline.measuring import Measurer
from eyestream.pipeline.processes import THREADS_PER_PROCESS, ProcessWorkers
from eyestream.pipeline.settings import Settings
from eyestream.pipeline.threads import LocalWorkers, Workers
from eyestream.recordings.recording import Recording
from eyestream.video.packets import shared_reader

_LONG_ROWS = 100_000
_LONG_BYTES = 100 * 10**6  # of video; less is done before more processes would have started
COMMIT_S = 20  # at most this much finished work is only in memory


@dataclass(frozen=True)
class Progress:
    """How far a run has come."""

    source: Path  # the recording being worked on
    frames: int  # eye images measured so far
    share: float  # of the whole run, 0 to 1


@dataclass(frozen=True)
class Summary:
    """How a run went."""

    outcomes: list[Outcome]
    description: dict[str, str]  # engine, device and precision
    frames: int  # eye images measured
    seconds: float
    stage_seconds: dict[str, float]  # summed over threads


def run(
    targets: list[tuple[Recording, Path]], settings: Settings, on_progress: Callable[[Progress], None] | None = None
) -> Summary:
    """Track each recording into its store. A recording that fails is reported, and the rest go on."""
    started = time.perf_counter()
    models = [load_model(name) for name in settings.model_names]
    sizes = [_size(recording) for recording, _ in targets]
    workers, framer = _start_workers(models, settings, sum(sizes))
    with contextlib.closing(workers), contextlib.closing(shared_reader):
        setup = Setup(settings, models, workers.description, framer)
        with contextlib.closing(_Coordinator(targets, sizes, setup)) as coordinator:
            chunks, under_way = coordinator.plan(lambda: workers.longest_chunk), 0
            while True:
                while under_way < workers.capacity and (chunk := next(chunks, None)):
                    workers.submit(chunk)
                    under_way += 1
                if not under_way and not coordinator.active:
                    break
                results = workers.collect()
                under_way -= sum(isinstance(result, ChunkEnd) for result in results)
                coordinator.store(results)
                if on_progress:
                    on_progress(coordinator.progress())
    stages = {"prepare": coordinator.prepare_s, **workers.stage_seconds, "store": coordinator.store_s}
    return Summary(coordinator.outcomes, workers.description, coordinator.frames, time.perf_counter() - started, stages)


def _start_workers(models: list[Model], settings: Settings, size: int) -> tuple[Workers, Framer | None]:
    threads = settings.cores
    measurer = Measurer(models, "cpu" if settings.scheduler else settings.device, threads)
    if settings.scheduler:
        return ClusterWorkers(settings.scheduler, settings.model_names, models, settings.device), measurer.framer
    # Large models leave the GIL idle, and each process would hold its own copy of them.
    if threads > 1.5 * THREADS_PER_PROCESS and size > _LONG_BYTES and all(is_small(m.content) for m in models):
        return ProcessWorkers(measurer, threads), measurer.framer
    return LocalWorkers(measurer, threads), measurer.framer


class _Coordinator:
    """Opens each recording as the workers near it, and hands finished rows to their stores."""

    def __init__(self, targets: list[tuple[Recording, Path]], sizes: list[int], setup: Setup) -> None:
        self._targets, self._setup = targets, setup
        self._weights = sizes  # for the time left, before frames are counted
        self._committed = time.monotonic()
        self.active: dict[int, Job] = {}
        self.outcomes: list[Outcome] = []
        self.frames, self.prepare_s, self.store_s = 0, 0.0, 0.0

    def plan(self, longest: Callable[[], int | None]) -> Iterator[Chunk]:
        for number, (recording, output) in enumerate(self._targets):
            started = time.perf_counter()
            job = self.active[number] = Job(number, recording, output, self._setup)
            self.outcomes.append(job.outcome)
            with self._isolating(job):
                job.begin()
            if job.total > _LONG_ROWS:
                _return_freed_memory()
            self.prepare_s += time.perf_counter() - started
            yield from job.chunks(longest)

    def store(self, results: list[Measured | ChunkEnd]) -> None:
        started = time.perf_counter()
        for result in results:
            if job := self.active.get(result.job):
                with self._isolating(job):
                    if isinstance(result, Measured):
                        job.put(result)
                        self.frames += len(result.rows)
                    elif result.error:
                        job.flush()
                        raise EyestreamError(result.error)
        if time.monotonic() - self._committed > COMMIT_S:
            self._commit()
        self.store_s += time.perf_counter() - started

    def progress(self) -> Progress:
        left = sum(self._weights[len(self.outcomes) :]) + sum(
            self._weights[n] * job.remaining / job.total for n, job in self.active.items()
        )
        return Progress(self.outcomes[min(self.active, default=-1)].source, self.frames, 1 - left / sum(self._weights))

    def close(self) -> None:
        """Keep what has been measured, so that an interrupted run loses nothing."""
        try:
            self._commit()
        finally:
            for job in self.active.values():
                job.close()

    def _commit(self) -> None:
        for job in list(self.active.values()):
            with self._isolating(job):
                job.flush()
        self._committed = time.monotonic()
        _return_freed_memory()

    @contextlib.contextmanager
    def _isolating(self, job: Job) -> Iterator[None]:
        """Keep a recording's failure to itself."""
        try:
            yield
        except RECORDING_ERRORS as error:
            full = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
            advice = f"{job.outcome.store}: {describe(error)}; free some space and run the same command again to resume"
            job.outcome.error = advice if full else describe(error)
            job.close()
        if not job.remaining:
            del self.active[job.number]


def _return_freed_memory() -> None:
    """Give back what indexing and compressing freed. glibc would keep it: about 80 MB over an hour's video."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def _size(recording: Recording) -> int:
    paths = [part.frames for camera in recording.cameras for part in camera.parts]
    return 1 + sum(path.stat().st_size for path in paths if path.exists())
