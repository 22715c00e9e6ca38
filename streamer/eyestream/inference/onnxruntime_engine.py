"""Inference on NVIDIA cards, with ONNX Runtime."""

import hashlib
import os
from typing import Any

import numpy as np
import platformdirs

from eyestream.compiled import Array
from eyestream.errors import EyestreamError, missing_extra

PROVIDERS = {"cuda": "CUDAExecutionProvider", "tensorrt": "TensorrtExecutionProvider", "cpu": "CPUExecutionProvider"}
_PIXELS_PER_BATCH = 256 * 96 * 96


def _import_runtime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, on import
    try:
        import onnxruntime
    except ModuleNotFoundError as error:
        raise missing_extra("Running on a GPU", "gpu") from error
    onnxruntime.disable_telemetry_events()
    return onnxruntime


class OnnxRuntimeEngine:
    """Runs one ONNX file on the provider that `device` names, and on no other."""

    name = "ONNX Runtime"

    def __init__(self, content: bytes, device: str) -> None:
        runtime = _import_runtime()
        kind, _, number = device.partition(":")
        provider = PROVIDERS[kind]
        if provider not in runtime.get_available_providers():
            raise missing_extra(f"--device {device}: the installed onnxruntime has no {provider}. It", "gpu")
        card = {"device_id": int(number or 0)}
        providers: list[tuple[str, dict[str, Any]]] = [(PROVIDERS["cpu"], {})]
        if kind != "cpu":
            runtime.preload_dlls()
            providers = [(PROVIDERS["cuda"], {**card, "use_tf32": 0})]
        if kind == "tensorrt":
            cache = platformdirs.user_cache_path("eyestream") / "tensorrt" / hashlib.sha256(content).hexdigest()
            cache.mkdir(parents=True, exist_ok=True)
            options = {"trt_fp16_enable": True, "trt_engine_cache_enable": True, "trt_engine_cache_path": str(cache)}
            providers.insert(0, (provider, {**card, **options, "trt_layer_norm_fp32_fallback": True}))
        advice = "Check that nvidia-smi lists the card and that its driver suits the installed CUDA libraries"
        try:
            self._session = runtime.InferenceSession(content, providers=providers, enable_fallback=False)
        except Exception as error:  # ONNX Runtime's errors share no other base class
            raise EyestreamError(f"--device {device} could not start: {str(error).strip()}. {advice}") from error
        # When a provider's libraries do not load, ONNX Runtime carries on without it.
        if self._session.get_providers()[0] != provider:
            raise EyestreamError(f"--device {device}: {provider} or its libraries did not load. {advice}")
        self.device, self.precision = device, "float16" if kind == "tensorrt" else "float32"

    def batch_size(self, pixels: int) -> int:
        """Return how many frames of this many pixels to run at once."""
        return min(max(_PIXELS_PER_BATCH // pixels, 1), 256)

    def infer(self, frames: Array, size: int) -> list[Array]:
        """Return the model's outputs for (frame, height, width, channel) bytes, run `size` at a time."""
        # One shape for all batches: each new one makes cuDNN and TensorRT plan again.
        padded = np.pad(frames, [(0, -len(frames) % size), (0, 0), (0, 0), (0, 0)])
        name = self._session.get_inputs()[0].name
        outputs = [self._session.run(None, {name: batch}) for batch in np.split(padded, len(padded) // size)]
        return [np.concatenate(output)[: len(frames)] for output in zip(*outputs, strict=True)]
