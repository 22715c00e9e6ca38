"""The pipeline's threads in several processes, for machines with more cores than one GIL can keep busy.

Each runs this module as a program. `multiprocessing` would run the user's script again in each instead.
"""

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections import Counter, deque
from typing import IO, Any

from eyestream.errors import EyestreamError
from eyestream.pipeline.chunks import Chunk, ChunkEnd, Measured
from eyestream.pipeline.measuring import Measurer
from eyestream.pipeline.threads import POLL_S, LocalWorkers

THREADS_PER_PROCESS = 4
_Inbox = queue.SimpleQueue[tuple["_Process", Any]]


def _send(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe, pickle.HIGHEST_PROTOCOL)
    pipe.flush()


class _Process:
    """One child. Threads do the talking, so that nothing waits for it to start."""

    def __init__(self, setup: tuple[Any, ...], threads: int, inbox: _Inbox) -> None:
        self.room, self.stage_seconds = threads + 2, Counter[str]()  # room for so many more chunks
        self.outbox: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self.outbox.put((*setup, threads))
        self._child: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,  # Ctrl-C is for the parent
        )
        threading.Thread(target=self._tell, daemon=True).start()
        threading.Thread(target=self._listen, args=(inbox,), daemon=True).start()

    def close(self) -> None:
        self._child.kill()
        self.outbox.put(None)

    def _tell(self) -> None:
        with contextlib.suppress(OSError), self._child.stdin as pipe:  # `_listen` reports a child's end
            for message in iter(self.outbox.get, None):
                _send(message, pipe)

    def _listen(self, inbox: _Inbox) -> None:
        with contextlib.suppress(EOFError, pickle.UnpicklingError), self._child.stdout as pipe:
            while True:
                inbox.put((self, pickle.load(pipe)))
        cause = f"a worker process ended with status {self._child.wait()}"
        inbox.put((self, EyestreamError(f"{cause}; run the same command again to resume, or with fewer --threads")))


class ProcessWorkers:
    """Shares `threads` threads among processes that each load what `measurer` has loaded."""

    longest_chunk: int | None = None

    def __init__(self, measurer: Measurer, threads: int) -> None:
        self.description, self.capacity = measurer.description, 2 * threads
        self._inbox: _Inbox = queue.SimpleQueue()
        self._chunks: deque[Chunk] = deque()
        count, setup = -(-threads // THREADS_PER_PROCESS), (measurer.models, measurer.device)
        self._processes = [_Process(setup, len(range(n, threads, count)), self._inbox) for n in range(count)]

    @property
    def stage_seconds(self) -> dict[str, float]:
        """Summed over the threads of all processes."""
        return dict(sum((process.stage_seconds for process in self._processes), Counter[str]()))

    def submit(self, chunk: Chunk) -> None:
        """Start on a chunk, as soon as a process has room for it."""
        self._chunks.append(chunk)
        self._hand_out()

    def collect(self) -> list[Measured | ChunkEnd]:
        """Return one process's finished rows, and raise its error."""
        try:
            process, message = self._inbox.get(timeout=POLL_S)
        except queue.Empty:
            return []
        if isinstance(message, BaseException):
            raise message
        results, process.stage_seconds = message
        process.room += sum(isinstance(result, ChunkEnd) for result in results)
        self._hand_out()
        return results

    def close(self) -> None:
        """Stop every process at once."""
        for process in self._processes:
            process.close()

    def _hand_out(self) -> None:
        while self._chunks and (process := max(self._processes, key=lambda process: process.room)).room:
            process.room -= 1
            process.outbox.put(self._chunks.popleft())


def _serve() -> None:
    """Measure the chunks that come on standard input, until it closes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a library prints must not get among them

    def take_chunks(workers: LocalWorkers) -> None:
        try:
            with contextlib.suppress(EOFError, pickle.UnpicklingError):
                while True:
                    workers.submit(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(1)  # the parent is gone

    try:
        models, device, threads = pickle.load(sys.stdin.buffer)
        workers = LocalWorkers(Measurer(models, device, threads), threads)
        threading.Thread(target=take_chunks, args=(workers,), daemon=True).start()
        while True:
            if results := workers.collect():
                _send((results, Counter(workers.stage_seconds)), answers)
    except Exception as error:
        with contextlib.suppress(OSError):
            _send(error, answers)
    finally:
        os._exit(1)


if __name__ == "__main__":
    _serve()
