"""The pipeline on one machine: decoders and measurers as threads, joined by a bounded queue."""

import contextlib
import queue
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Protocol, TypeVar

from eyestream.errors import EyestreamError, describe
from eyestream.pipeline.chunks import Chunk, ChunkEnd, Measured, Waiting, decode_chunk
from eyestream.pipeline.measuring import Measurer

_Item = TypeVar("_Item")
POLL_S = 0.1  # how soon a waiting thread notices that it should stop


class Workers(Protocol):
    """Whatever turns chunks into rows. Every chunk gives its rows, in any order, and one `ChunkEnd`."""

    description: dict[str, str]  # engine, device and precision
    stage_seconds: dict[str, float]  # summed over threads
    capacity: int  # how many chunks may be under way
    longest_chunk: int | None  # in frames, if rows come back only when their chunk ends

    def submit(self, chunk: Chunk) -> None:
        """Start on a chunk."""

    def collect(self) -> list[Measured | ChunkEnd]:
        """Return what has been finished, after a short wait if there is nothing yet."""

    def close(self) -> None:
        """Stop at once."""


class _StoppedError(Exception):
    pass


class LocalWorkers:
    """Decoding threads feed inference-and-fit threads.

    There are `threads` of each, but only `threads` of them work at any moment. So cores go to whichever
    stage is behind, and no more are used than were asked for.
    """

    longest_chunk: int | None = None

    def __init__(self, measurer: Measurer, threads: int) -> None:
        self.description, self.capacity = measurer.description, 4 * threads
        self.stage_seconds: dict[str, float] = defaultdict(float)
        self._measurer, self._warm = measurer, False
        # Chunks and results are bounded by `capacity`; batches hold pixels, so they get a tight bound.
        self._chunks: queue.Queue[Chunk] = queue.Queue()
        self._batches: queue.Queue[Waiting] = queue.Queue(threads)
        self._results: queue.SimpleQueue[Measured | ChunkEnd] = queue.SimpleQueue()
        self._cores, self._timing, self._stop = threading.Semaphore(threads), threading.Lock(), threading.Event()
        self._error: BaseException | None = None
        stages = [self._decode] * threads + [self._measure] * (threads if measurer.device == "cpu" else 2)
        self._threads = [
            threading.Thread(target=self._run, args=[stage], name="eyestream", daemon=True) for stage in stages
        ]
        for thread in self._threads:
            thread.start()

    def submit(self, chunk: Chunk) -> None:
        """Start on a chunk."""
        if not self._warm:
            self._measurer.warm_up()
            self._warm = True
        self._chunks.put(chunk)

    def collect(self) -> list[Measured | ChunkEnd]:
        """Return what has been finished, and raise any thread's error."""
        results = []
        with contextlib.suppress(queue.Empty):
            results.append(self._results.get(timeout=POLL_S))
            self._stop.wait(POLL_S / 10)  # fewer, larger collections leave the GIL to the workers
            results += [self._results.get() for _ in range(self._results.qsize())]
        if self._error:
            raise self._error
        return results

    def close(self) -> None:
        """Stop every thread after its current batch."""
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def _run(self, stage: Callable[[], None]) -> None:
        try:
            while True:
                stage()
        except _StoppedError:
            pass
        except BaseException as error:
            self._error = self._error or error
            self._stop.set()

    def _decode(self) -> None:
        chunk = self._take(self._chunks)
        pieces = decode_chunk(chunk, self._measurer)
        try:
            while True:
                with self._core(), self._timed("decode"):
                    piece = next(pieces, None)
                if piece is None:
                    break
                if isinstance(piece, Measured):
                    self._results.put(piece)
                else:
                    self._offer(piece)
        except (EyestreamError, OSError) as error:
            self._results.put(ChunkEnd(chunk.job, describe(error)))
        else:
            self._results.put(ChunkEnd(chunk.job))

    def _measure(self) -> None:
        waiting = self._take(self._batches)
        with self._core() if self._measurer.device == "cpu" else contextlib.nullcontext():
            with self._timed("infer"):
                keypoints = self._measurer.infer(waiting.batch)
            with self._timed("fit"):
                records = self._measurer.fit(waiting.batch, keypoints)
        self._results.put(Measured(waiting.job, waiting.eye, waiting.rows, records))

    def _take(self, source: queue.Queue[_Item]) -> _Item:
        while not self._stop.is_set():
            with contextlib.suppress(queue.Empty):
                return source.get(timeout=POLL_S)
        raise _StoppedError

    def _offer(self, waiting: Waiting) -> None:
        while not self._stop.is_set():
            with contextlib.suppress(queue.Full):
                return self._batches.put(waiting, timeout=POLL_S)
        raise _StoppedError

    @contextlib.contextmanager
    def _core(self) -> Iterator[None]:
        with self._cores:
            if self._stop.is_set():
                raise _StoppedError
            yield

    @contextlib.contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        with self._timing:
            self.stage_seconds[stage] += time.perf_counter() - started
