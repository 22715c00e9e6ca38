"""Inference on NVIDIA cards, with ONNX Runtime."""

import hashlib
import logging
import os
import re
import threading
from functools import cached_property
from typing import Any

import numpy as np
import platformdirs

from eyestream.compiled import Array
from eyestream.errors import EyestreamError, missing_extra, needing

logger = logging.getLogger(__name__)

PROVIDERS = {"cuda": "CUDAExecutionProvider", "tensorrt": "TensorrtExecutionProvider", "cpu": "CPUExecutionProvider"}
_PIXELS_PER_BATCH = 256 * 96 * 96
_OUT_OF_MEMORY = re.compile(r"out of memory|failed to allocate|alloc_failed", re.IGNORECASE)


def _import_runtime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, on import
    with needing("Running on a GPU", "gpu"):
        import onnxruntime
    onnxruntime.disable_telemetry_events()
    onnxruntime.set_default_logger_severity(3)  # errors only: its warnings are about which nodes it keeps on the CPU
    return onnxruntime


class _Lane:
    """One thread's input buffer on the device, bound to the session once."""

    def __init__(self, runtime: Any, session: Any, shape: tuple[int, ...], place: tuple[str, int]) -> None:
        self.shape, self._session, self._binding = shape, session, session.io_binding()
        self._staged = np.zeros(shape, np.uint8)
        self._frames = runtime.OrtValue.ortvalue_from_shape_and_type(shape, np.uint8, *place)
        self._binding.bind_ortvalue_input(session.get_inputs()[0].name, self._frames)
        for output in session.get_outputs():
            self._binding.bind_output(output.name)

    def run(self, frames: Array) -> list[Array]:
        self._staged[: len(frames)] = frames  # one shape for all batches: each new one makes cuDNN and TensorRT plan
        self._frames.update_inplace(self._staged)
        self._session.run_with_iobinding(self._binding)
        return [output[: len(frames)].copy() for output in self._binding.copy_outputs_to_cpu()]


class OnnxRuntimeEngine:
    """Runs one ONNX file on the provider that `device` names, and on no other.

    Each calling thread has its own buffer on the card, so one can upload while another's batch runs.
    With `half`, convolutions run in float16, and a batch that overflows it runs again in float32.
    """

    name = "ONNX Runtime"

    def __init__(self, content: bytes, device: str, half: bool = True) -> None:
        self._runtime = runtime = _import_runtime()
        kind, _, number = device.partition(":")
        provider = PROVIDERS[kind]
        if provider not in runtime.get_available_providers():
            raise missing_extra(f"--device {device}: the installed onnxruntime has no {provider}. It", "gpu")
        if kind != "cpu":
            runtime.preload_dlls()
        advice = "Check that nvidia-smi lists the card and that its driver suits the installed CUDA libraries"
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1  # its idle threads would spin on the decoders' cores
        self._content = content
        if half and kind != "tensorrt":  # which chooses its own float16 layers
            with needing("Running on a GPU", "gpu"):
                from eyestream.inference.half_precision import to_half
            content = to_half(content)
        try:
            providers = _providers(kind, int(number or 0), content)
            self._session = runtime.InferenceSession(content, options, providers, enable_fallback=False)
        except Exception as error:  # ONNX Runtime's errors share no other base class
            raise EyestreamError(f"--device {device} could not start: {str(error).strip()}. {advice}") from error
        # When a provider's libraries do not load, ONNX Runtime carries on without it.
        if self._session.get_providers()[0] != provider:
            raise EyestreamError(f"--device {device}: {provider} or its libraries did not load. {advice}")
        # From here on failures are raised, and it would log an error for each cuDNN plan that it tries and drops.
        runtime.set_default_logger_severity(4)
        self.device, self.precision = device, "float16" if half else "float32"
        self._place = ("cpu" if kind == "cpu" else "cuda", int(number or 0))
        self._own, self._largest_batch = threading.local(), 256

    def batch_size(self, pixels: int) -> int:
        """Return how many frames of this many pixels to run at once."""
        return min(max(_PIXELS_PER_BATCH // pixels, 1), 256)

    def infer(self, frames: Array, size: int) -> list[Array]:
        """Return the model's outputs for (frame, height, width, channel) bytes, run `size` at a time.

        When the card's memory runs out, it goes on with batches of half the size.
        """
        size = min(size, self._largest_batch)
        try:
            lane = self._lane((size, *frames.shape[1:]))
            outputs = [lane.run(frames[first : first + size]) for first in range(0, len(frames), size)]
        except Exception as error:
            if not _OUT_OF_MEMORY.search(str(error)):
                raise
            if size == 1:
                raise EyestreamError(f"--device {self.device} lacks the memory for one frame; try a --crop") from error
            logger.warning("The GPU's memory ran out; going on with %d frames at a time", size // 2)
            self._own.lane, self._largest_batch = None, size // 2
            return self.infer(frames, size)
        joined = [np.concatenate(output) for output in zip(*outputs, strict=True)]
        if self.precision == "float16" and not np.isfinite(joined[0]).all():
            return self._in_float32.infer(frames, size)
        return joined

    @cached_property
    def _in_float32(self) -> "OnnxRuntimeEngine":
        return OnnxRuntimeEngine(self._content, self.device.replace("tensorrt", "cuda"), half=False)

    def _lane(self, shape: tuple[int, ...]) -> _Lane:
        lane: _Lane | None = getattr(self._own, "lane", None)
        if lane is None or lane.shape != shape:
            lane = self._own.lane = _Lane(self._runtime, self._session, shape, self._place)
        return lane


def _providers(kind: str, card: int, content: bytes) -> list[tuple[str, dict[str, Any]]]:
    if kind == "cpu":
        return [(PROVIDERS["cpu"], {})]
    # The default, an exhaustive search, leaves a float16 ResNet a third as fast.
    cuda = (PROVIDERS["cuda"], {"device_id": card, "use_tf32": 0, "cudnn_conv_algo_search": "HEURISTIC"})
    if kind == "cuda":
        return [cuda]
    cache = platformdirs.user_cache_path("eyestream") / "tensorrt" / hashlib.sha256(content).hexdigest()
    cache.mkdir(parents=True, exist_ok=True)
    options = {"trt_fp16_enable": True, "trt_engine_cache_enable": True, "trt_engine_cache_path": str(cache)}
    return [(PROVIDERS[kind], {"device_id": card, **options, "trt_layer_norm_fp32_fallback": True}), cuda]
