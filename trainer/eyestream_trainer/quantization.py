"""Calibrate a float model file's convolutions to int8."""

import hashlib
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from eyestream.inference.model import FLOAT_HASH_KEY, int8_path
from eyestream.inference.openvino_engine import compile_for_cpu

# Processors without VNNI add pairs of byte products in 16 bits; seven-bit weights cannot overflow that.
_WEIGHT_LIMIT = 63
_KEPT_PERCENT = 99.999
_DAMPING = 0.01  # of the mean second moment
_CALIBRATION_BATCH = 32


def write_int8(float_path: Path, frames: NDArray[np.uint8]) -> Path:
    """Write NAME.int8.onnx beside NAME.onnx, calibrated on (frame, height, width, channel) model inputs.

    Convolutions that end in a ReLU are quantized, except on the picture itself. The layers that give
    positions stay float, because their precision is the result's.
    """
    model = onnx.load(float_path)
    graph = model.graph
    rectified = {node.input[0]: node.output[0] for node in graph.node if node.op_type == "Relu"}
    convolutions = [node for node in graph.node if node.op_type == "Conv" and node.output[0] in rectified][1:]
    weights = {tensor.name: tensor for tensor in graph.initializer}
    ranges, moments = _observe(
        model, {node.input[1]: (node.input[0], weights[node.input[1]].dims[2]) for node in convolutions}, frames
    )

    nodes = []
    for convolution in convolutions:
        tensor = weights[convolution.input[1]]
        graph.initializer.remove(tensor)
        nodes.append(_quantize_weights(graph, tensor, moments[tensor.name]))
    for node in graph.node:
        nodes.append(node)
        if node.output[0] in ranges:
            nodes += _quantize_activation(graph, node, *ranges[node.output[0]])
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer))

    model.metadata_props.add(key=FLOAT_HASH_KEY, value=hashlib.sha256(float_path.read_bytes()).hexdigest())
    onnx.checker.check_model(model)
    onnx.save(model, int8_path(float_path))
    return int8_path(float_path)


def _observe(
    model: onnx.ModelProto, layers: dict[str, tuple[str, int]], frames: NDArray[np.uint8]
) -> tuple[dict[str, tuple[float, float]], dict[str, NDArray[Any]]]:
    """Return the range of each layer's input, and the second moments of the patches that its filters see.

    `layers` gives each layer's input and kernel size, by the name of its weights.
    """
    names = sorted({name for name, _ in layers.values()})
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    probe.graph.output.extend(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in names)
    batches = frames[: len(frames) // _CALIBRATION_BATCH * _CALIBRATION_BATCH]
    batches = batches.reshape(-1, _CALIBRATION_BATCH, *frames.shape[1:])
    compiled = compile_for_cpu(probe.SerializeToString(), batches.shape[1:], threads=1)
    limits, moments = [], defaultdict[str, Any](float)
    for outputs in map(compiled, batches):
        limits.append([np.percentile(outputs[name], [100 - _KEPT_PERCENT, _KEPT_PERCENT]) for name in names])
        for layer, (name, kernel) in layers.items():
            padded = np.pad(outputs[name], [(0, 0), (0, 0), *[(kernel // 2, kernel // 2)] * 2])
            patches = sliding_window_view(padded, (kernel, kernel), (2, 3)).transpose(0, 2, 3, 1, 4, 5)
            flat = patches.reshape(-1, padded.shape[1] * kernel**2)
            moments[layer] += (flat.T @ flat).astype(np.float64)
    ranges = {name: (min(low, 0.0), high) for name, (low, high) in zip(names, np.mean(limits, 0), strict=True)}
    return ranges, moments


def _round_with_feedback(weights: NDArray[Any], moments: NDArray[Any]) -> NDArray[np.int8]:
    """Round (filter, weight) one weight at a time, letting later ones make up the error (Frantar et al. 2022)."""
    damped = moments + np.eye(len(moments)) * (_DAMPING * moments.diagonal().mean() + 1e-9)
    feedback = np.linalg.cholesky(np.linalg.inv(damped)).T
    weights = weights.astype(np.float64)
    for i in range(weights.shape[1]):
        rounded = weights[:, i].round().clip(-_WEIGHT_LIMIT, _WEIGHT_LIMIT)
        weights[:, i:] -= np.outer((weights[:, i] - rounded) / feedback[i, i], feedback[i, i:])
    return weights.round().astype(np.int8)


def _constant(graph: onnx.GraphProto, name: str, value: NDArray[np.generic]) -> str:
    graph.initializer.append(numpy_helper.from_array(value, name))
    return name


def _quantize_weights(graph: onnx.GraphProto, tensor: onnx.TensorProto, moments: NDArray[Any]) -> onnx.NodeProto:
    weights = numpy_helper.to_array(tensor)
    scale = np.maximum(np.abs(weights).max((1, 2, 3)), 1e-8) / _WEIGHT_LIMIT
    rounded = _round_with_feedback(weights.reshape(len(weights), -1) / scale[:, None], moments)
    inputs = [
        _constant(graph, f"{tensor.name}.int8", rounded.reshape(weights.shape)),
        _constant(graph, f"{tensor.name}.scale", scale.astype(np.float32)),
        _constant(graph, f"{tensor.name}.zero", np.zeros(len(scale), np.int8)),
    ]
    return helper.make_node("DequantizeLinear", inputs, [tensor.name], axis=0)


def _quantize_activation(
    graph: onnx.GraphProto, producer: onnx.NodeProto, low: float, high: float
) -> list[onnx.NodeProto]:
    """Route `producer`'s output through bytes, for all of its readers."""
    name = producer.output[0]
    producer.output[0] = f"{name}.float"
    scale = max(high - low, 1e-8) / 255
    grid = [
        _constant(graph, f"{name}.scale", np.array(scale, np.float32)),
        _constant(graph, f"{name}.zero", np.array(round(-low / scale), np.uint8)),
    ]
    return [
        helper.make_node("QuantizeLinear", [producer.output[0], *grid], [f"{name}.uint8"]),
        helper.make_node("DequantizeLinear", [f"{name}.uint8", *grid], [name]),
    ]
