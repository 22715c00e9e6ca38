"""Inference on CPUs, with OpenVINO."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import openvino

from eyestream.compiled import Array
from eyestream.inference.winograd import speed_up_convolutions

_PIXELS_PER_BATCH = 32 * 96 * 96  # larger batches fall out of the cache, and delay Ctrl-C on slow models
_COMPILED_SHAPES = 4
_SMALL_BYTES = 4 * 2**20
_core = openvino.Core()
# OpenVINO sets up its link to numpy at the first use of a tensor's data, and deadlocks if two threads do that at once.
_ = openvino.Tensor(openvino.Type.u8, [1]).data


def processor_name() -> str:
    """Return the CPU's own name for itself."""
    return str(_core.get_property("CPU", "FULL_DEVICE_NAME")).strip()


def is_small(content: bytes) -> bool:
    """Tell whether an ONNX file is light enough for every worker to have its own copy."""
    return len(content) < _SMALL_BYTES


def read_graph(content: bytes) -> Any:
    """Parse an ONNX file's bytes."""
    return _core.read_model(content)


def compile_for_cpu(content: bytes, shape: Sequence[int], threads: int, streams: int) -> Any:
    """Compile for one input shape, so that up to `streams` callers at once share `threads` cores."""
    graph = read_graph(content)
    graph.reshape(list(shape))
    speed_up_convolutions(graph)
    return _core.compile_model(graph, "CPU", _settings(threads, streams))


def _settings(threads: int, streams: int) -> dict[str, Any]:
    return {
        "INFERENCE_PRECISION_HINT": "f32",  # it would pick bfloat16 where the processor has it
        "NUM_STREAMS": streams,
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_CPU_PINNING": False,
    }


class _Request:
    """One caller's buffers. Asking OpenVINO for them at each batch would cost 3% of a small model's time."""

    def __init__(self, model: Any) -> None:
        self._request = model.create_infer_request()
        self._input = self._request.input_tensors[0].data

    def run(self, frames: Array) -> list[Array]:
        self._input[: len(frames)] = frames
        return [output[: len(frames)].copy() for output in self._request.infer(share_outputs=True).values()]


@dataclass
class _Compiled:
    """A model for one input shape."""

    model: Any
    idle: list[_Request]
    exported: Any = None  # a copy loads from this four times as fast as it compiles


class OpenVinoEngine:
    """Runs one ONNX file, on one core for each thread that calls it.

    Callers that share a compiled model have to hand their batches to its threads, which costs a run of the
    bundled model 5%. So each gets its own copy of a small model.
    """

    name = "OpenVINO"
    device = "cpu"

    def __init__(self, content: bytes, precision: str, threads: int) -> None:
        self.precision = precision
        self._content, self._is_small = content, is_small(content)
        self._threads = 1 if self._is_small else threads
        self._compiled: dict[tuple[int, ...], _Compiled] = {}
        self._lock = threading.Lock()

    def batch_size(self, pixels: int) -> int:
        """Return how many frames of this many pixels to run at once."""
        return min(max(_PIXELS_PER_BATCH * (2 if self._is_small else 1) // pixels, 1), 64)

    def infer(self, frames: Array, size: int) -> list[Array]:
        """Return the model's outputs for (frame, height, width, channel) bytes, run `size` at a time."""
        shape = (size, *frames.shape[1:])
        with self._lock:
            compiled = self._compiled.get(shape) or self._compile(shape)
            request = compiled.idle.pop() if compiled.idle else None
        request = request or self._another_request(compiled)
        outputs = [request.run(frames[first : first + size]) for first in range(0, len(frames), size)]
        compiled.idle.append(request)
        return [np.concatenate(output) for output in zip(*outputs, strict=True)]

    def _compile(self, shape: tuple[int, ...]) -> _Compiled:
        if len(self._compiled) == _COMPILED_SHAPES:
            del self._compiled[next(iter(self._compiled))]
        model = compile_for_cpu(self._content, shape, self._threads, self._threads)
        exported = model.export_model().getvalue() if self._is_small else None
        self._compiled[shape] = _Compiled(model, [_Request(model)], exported)
        return self._compiled[shape]

    def _another_request(self, compiled: _Compiled) -> _Request:
        model = _core.import_model(compiled.exported, "CPU", _settings(1, 1)) if self._is_small else compiled.model
        return _Request(model)
