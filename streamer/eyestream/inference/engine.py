"""The interface that both engines share, and the choice between them."""

import importlib.metadata
import logging
import re
from typing import Protocol

from eyestream.compiled import Array
from eyestream.errors import EyestreamError
from eyestream.inference.model import Graph
from eyestream.inference.onnxruntime_engine import OnnxRuntimeEngine
from eyestream.inference.openvino_engine import OpenVinoEngine

logger = logging.getLogger(__name__)


class Engine(Protocol):
    """Runs one model. Several threads may call it at once."""

    name: str
    device: str
    precision: str

    def batch_size(self, pixels: int) -> int:
        """Return how many frames of this many pixels are best run at once."""

    def infer(self, frames: Array, size: int) -> list[Array]:
        """Return the model's outputs for (frame, height, width, channel) bytes, run `size` at a time."""


def start_engine(model: Graph, device: str, threads: int) -> Engine:
    """Load `model` on `device`: auto, cpu, cuda, cuda:N, tensorrt or tensorrt:N.

    `auto` takes a GPU when the `gpu` extra is installed and works, and otherwise the CPU.
    """
    if not re.fullmatch(r"auto|cpu|(cuda|tensorrt)(:\d+)?", device):
        raise EyestreamError(f"--device {device} is unknown: use auto, cpu, cuda, cuda:N or tensorrt")
    if device not in ("auto", "cpu"):
        return OnnxRuntimeEngine(model.content, device)
    if device == "auto" and any(importlib.metadata.distributions(name="onnxruntime-gpu")):
        try:
            return OnnxRuntimeEngine(model.content, "cuda")
        except EyestreamError as error:
            logger.warning("Using the CPU. %s", error)
    if model.int8_content:
        return OpenVinoEngine(model.int8_content, "int8", threads)
    return OpenVinoEngine(model.content, "float32", threads)
