"""Calibrate a float model file's convolutions to int8."""

import hashlib
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from eyestream.inference.model import FLOAT_HASH_KEY, int8_path
from eyestream.inference.openvino_engine import compile_for_cpu

# Processors without VNNI add pairs of byte products in 16 bits; seven-bit weights cannot overflow that.
_WEIGHT_LIMIT = 63
_KEPT_PERCENT = 99.99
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
    ranges = _activation_ranges(model, sorted({node.input[0] for node in convolutions}), frames)

    weights = {tensor.name: tensor for tensor in graph.initializer}
    nodes = []
    for convolution in convolutions:
        tensor = weights[convolution.input[1]]
        graph.initializer.remove(tensor)
        nodes.append(_quantize_weights(graph, tensor))
    for node in graph.node:
        nodes.append(node)
        if node.output[0] in ranges:
            nodes += _quantize_activation(graph, node, *ranges[node.output[0]])
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer))

    model.metadata_props.add(key=FLOAT_HASH_KEY, value=hashlib.sha256(float_path.read_bytes()).hexdigest())
    onnx.checker.check_model(model)
    onnx.save(model, int8_path(float_path))
    return int8_path(float_path)


def _activation_ranges(
    model: onnx.ModelProto, names: list[str], frames: NDArray[np.uint8]
) -> dict[str, tuple[float, float]]:
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    probe.graph.output.extend(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in names)
    batches = frames[: len(frames) // _CALIBRATION_BATCH * _CALIBRATION_BATCH]
    batches = batches.reshape(-1, _CALIBRATION_BATCH, *frames.shape[1:])
    compiled = compile_for_cpu(probe.SerializeToString(), batches.shape[1:], threads=1)
    tails = [100 - _KEPT_PERCENT, _KEPT_PERCENT]
    limits = [[np.percentile(outputs[name], tails) for name in names] for outputs in map(compiled, batches)]
    return {name: (min(low, 0.0), high) for name, (low, high) in zip(names, np.mean(limits, 0), strict=True)}


def _constant(graph: onnx.GraphProto, name: str, value: NDArray[np.generic]) -> str:
    graph.initializer.append(numpy_helper.from_array(value, name))
    return name


def _quantize_weights(graph: onnx.GraphProto, tensor: onnx.TensorProto) -> onnx.NodeProto:
    weights = numpy_helper.to_array(tensor)
    scale = np.maximum(np.abs(weights).max((1, 2, 3)), 1e-8) / _WEIGHT_LIMIT
    inputs = [
        _constant(graph, f"{tensor.name}.int8", np.round(weights / scale[:, None, None, None]).astype(np.int8)),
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
