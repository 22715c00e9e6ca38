"""The pipeline on one machine: decoders and measurers as threads, joined by a bounded queue."""

import queue
import threading
from collections import defaultdict, deque
from typing import Protocol

from eyestream.errors import describe
from eyestream.pipeline.chunks import RECORDING_ERRORS, Chunk, ChunkEnd, Measured, Waiting, decode_chunk, measure_batch
from eyestream.pipeline.measuring import Measurer

POLL_S = 0.1  # the longest wait for results; Ctrl-C cannot interrupt every kind of wait


class Workers(Protocol):
    """Whatever turns chunks into rows. Every chunk gives its rows, in any order, and one `ChunkEnd`."""

    description: dict[str, str]  # engine, device and precision
    capacity: int  # how many chunks may be under way
    longest_chunk: int | None  # in frames, if rows come back only when their chunk ends

    @property
    def stage_seconds(self) -> dict[str, float]:
        """Summed over threads."""

    def submit(self, chunk: Chunk) -> None:
        """Start on a chunk."""

    def collect(self) -> list[Measured | ChunkEnd]:
        """Return what has been finished, after a short wait if there is nothing yet."""

    def close(self) -> None:
        """Stop at once."""


class LocalWorkers:
    """Each of `threads` threads decodes a chunk, and batches pass through a bounded queue to inference and fits.

    With a GPU, two more threads serve that queue. On a CPU the decoders serve it themselves, and while
    every core has a chunk they skip it: handing a batch to another core costs a few percent.
    """

    longest_chunk: int | None = None

    def __init__(self, measurer: Measurer, threads: int) -> None:
        self.description, self.capacity = measurer.description, 4 * threads
        self.stage_seconds: dict[str, float] = defaultdict(float)
        self._measurer, self._warm, self._on_cpu = measurer, False, measurer.device == "cpu"
        # Chunks and results are bounded by `capacity`; batches hold pixels, so they get a tight bound.
        self._chunks: deque[Chunk] = deque()
        self._batches: deque[Waiting] = deque()
        self._most_batches = threads
        self._results: queue.SimpleQueue[Measured | ChunkEnd] = queue.SimpleQueue()
        self._changed, self._stopped, self._worth_collecting = threading.Condition(), False, threading.Event()
        self._error: BaseException | None = None
        roles = [(True, self._on_cpu)] * threads + [(False, True)] * (0 if self._on_cpu else 2)
        self._threads = [
            threading.Thread(target=self._work, args=role, name="eyestream", daemon=True) for role in roles
        ]
        for thread in self._threads:
            thread.start()

    def submit(self, chunk: Chunk) -> None:
        """Start on a chunk."""
        if not self._warm:
            self._measurer.warm_fits()
            self._warm = True
        with self._changed:
            self._chunks.append(chunk)
            self._changed.notify_all()

    def collect(self) -> list[Measured | ChunkEnd]:
        """Return what has been finished, and raise any thread's error."""
        self._worth_collecting.wait(POLL_S)  # fewer, larger collections leave the GIL to the workers
        self._worth_collecting.clear()
        if self._error:
            raise self._error
        return [self._results.get() for _ in range(self._results.qsize())]

    def close(self) -> None:
        """Stop every thread after its current batch."""
        self._stop()
        for thread in self._threads:
            thread.join()

    def _stop(self) -> None:
        with self._changed:
            self._stopped = True
            self._changed.notify_all()

    def _work(self, decodes: bool, measures: bool) -> None:
        try:
            if measures:
                self._measurer.warm_engines()
            while True:
                with self._changed:
                    self._changed.wait_for(
                        lambda: self._stopped or (measures and self._batches) or (decodes and self._chunks)
                    )
                    if self._stopped:
                        return
                    task = self._batches.popleft() if measures and self._batches else self._chunks.popleft()
                    self._changed.notify_all()
                if isinstance(task, Chunk):
                    self._decode(task)
                else:
                    self._measure(task)
                if isinstance(task, Chunk) or not self._chunks:
                    self._worth_collecting.set()
        except BaseException as error:
            self._error = self._error or error
            self._stop()

    def _decode(self, chunk: Chunk) -> None:
        try:
            for piece in decode_chunk(chunk, self._measurer, self._spent):
                if self._stopped:
                    return
                if isinstance(piece, Measured):
                    self._results.put(piece)
                elif not self._hand_over(piece):
                    self._measure(piece)
                del piece  # its frames' memory serves the next batch
        except RECORDING_ERRORS as error:
            self._results.put(ChunkEnd(chunk.job, describe(error)))
        else:
            self._results.put(ChunkEnd(chunk.job))

    def _hand_over(self, waiting: Waiting) -> bool:
        with self._changed:
            if self._on_cpu and (self._chunks or len(self._batches) >= self._most_batches):
                return False
            self._changed.wait_for(lambda: self._stopped or len(self._batches) < self._most_batches)
            self._batches.append(waiting)
            self._changed.notify_all()
            return True

    def _measure(self, waiting: Waiting) -> None:
        self._results.put(measure_batch(waiting, self._measurer, self._spent))

    def _spent(self, stage: str, seconds: float) -> None:
        with self._changed:
            self.stage_seconds[stage] += seconds
