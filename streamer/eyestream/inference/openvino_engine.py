"""Inference on CPUs, with OpenVINO."""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import openvino

from eyestream.compiled import Array
from eyestream.inference.winograd import speed_up_convolutions

_PIXELS_PER_BATCH = 32 * 96 * 96  # larger batches fall out of the cache, and delay Ctrl-C on slow models
_COMPILED_SHAPES = 4
_core = openvino.Core()
# OpenVINO sets up its link to numpy at the first use of a tensor's data, and deadlocks if two threads do that at once.
_ = openvino.Tensor(openvino.Type.u8, [1]).data


def processor_name() -> str:
    """Return the CPU's own name for itself."""
    return str(_core.get_property("CPU", "FULL_DEVICE_NAME")).strip()


def read_graph(content: bytes) -> Any:
    """Parse an ONNX file's bytes."""
    return _core.read_model(content)


def compile_for_cpu(content: bytes, shape: Sequence[int], threads: int, streams: int) -> Any:
    """Compile for one input shape, so that up to `streams` callers at once share `threads` cores."""
    graph = read_graph(content)
    graph.reshape(list(shape))
    speed_up_convolutions(graph)
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",  # it would pick bfloat16 where the processor has it
        "NUM_STREAMS": streams,
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_CPU_PINNING": False,
    }
    return _core.compile_model(graph, "CPU", settings)


class OpenVinoEngine:
    """Runs one ONNX file on the calling thread's core."""

    name = "OpenVINO"
    device = "cpu"

    def __init__(self, content: bytes, precision: str, threads: int) -> None:
        self.precision = precision
        self._content, self._threads = content, threads
        self._compiled: dict[tuple[int, ...], tuple[Any, list[Any]]] = {}  # with its idle requests
        self._lock = threading.Lock()

    def batch_size(self, pixels: int) -> int:
        """Return how many frames of this many pixels to run at once."""
        return min(max(_PIXELS_PER_BATCH // pixels, 1), 32)

    def infer(self, frames: Array, size: int) -> list[Array]:
        """Return the model's outputs for (frame, height, width, channel) bytes, run `size` at a time."""
        shape = (size, *frames.shape[1:])
        with self._lock:
            if shape not in self._compiled:
                if len(self._compiled) == _COMPILED_SHAPES:
                    del self._compiled[next(iter(self._compiled))]
                self._compiled[shape] = compile_for_cpu(self._content, shape, self._threads, self._threads), []
            compiled, idle = self._compiled[shape]
            request = idle.pop() if idle else compiled.create_infer_request()
        outputs = []
        for first in range(0, len(frames), size):
            batch = frames[first : first + size]
            request.input_tensors[0].data[: len(batch)] = batch
            outputs.append([output[: len(batch)] for output in request.infer().to_tuple()])
        idle.append(request)
        return [np.concatenate(output) for output in zip(*outputs, strict=True)]
