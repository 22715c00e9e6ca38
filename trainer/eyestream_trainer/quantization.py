"""Calibrate a float model's convolutions to int8."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import scipy.linalg
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper, numpy_helper

from eyestream.compiled import Array
from eyestream.inference.model import FLOAT_HASH_KEY
from eyestream.inference.openvino_engine import compile_for_cpu
from eyestream.pipeline.settings import Settings

# Processors without VNNI add pairs of byte products in 16 bits; seven-bit weights cannot overflow that.
_WEIGHT_LIMIT = 63
_CLIPPED_SHARE = 1e-5  # of a layer's inputs, at either end
_EVENING, _WEAKEST = 0.5, 256  # a channel this many times weaker than the strongest gets that ratio to this power
_DAMPING = 0.01  # of the mean second moment
_PIXELS_PER_BATCH = 32 * 96 * 96
_PATCHES_PER_BATCH = 1024
_FEEDBACK_BLOCK = 64


def to_int8(content: bytes, frames: Sequence[Array]) -> bytes:
    """Return the int8 companion of a float model, calibrated on (height, width, channel) inputs of one size.

    The convolution on the picture itself and the layers that give positions stay float, because their
    precision is the result's.
    """
    model = onnx.load_from_string(content)
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer}
    convolutions = [node for node in _inner_convolutions(graph) if node.input[1] in weights]
    ranges, peaks, moments = _observe(model, convolutions, frames)
    gains = _channel_gains(graph, convolutions, peaks)

    nodes = []
    for node in convolutions:
        tensor = weights[node.input[1]]
        gain = np.repeat(gains.get(node.input[0], np.ones(tensor.dims[1])), np.prod(tensor.dims[2:]))
        nodes.append(_quantize_weights(graph, tensor, gain, moments.pop(tensor.name, None)))
    for node in graph.node:
        nodes.append(node)
        if (name := node.output[0]) in ranges:
            low, high = ranges[name]
            headroom = peaks[name].max() / max(high, -low, 1e-9) if name in gains else 1  # amplified peaks must fit
            nodes += _quantize_activation(graph, node, low * headroom, high * headroom, gains.get(name))
    replaced = {node.input[1] for node in convolutions}
    kept = [tensor for tensor in graph.initializer if tensor.name not in replaced]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, graph.input, graph.output, kept))
    model.metadata_props.add(key=FLOAT_HASH_KEY, value=hashlib.sha256(content).hexdigest())
    onnx.checker.check_model(model)
    return bytes(model.SerializeToString())


def _inner_convolutions(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """Return the convolutions, after the first, whose output goes on to another layer with weights."""
    feeds_a_layer, found = set[str](), []
    for node in reversed(graph.node):
        feeds = not feeds_a_layer.isdisjoint(node.output)
        if node.op_type == "Conv" and feeds:
            found.append(node)
        if feeds or node.op_type in ("Conv", "ConvTranspose", "MatMul", "Gemm"):
            feeds_a_layer.update(node.input)
    return found[::-1][1:]


def _channel_gains(
    graph: onnx.GraphProto, convolutions: list[onnx.NodeProto], peaks: dict[str, Array]
) -> dict[str, Array]:
    """Return by how much to amplify each weak channel, so that it uses more of a byte (after Xiao et al. 2023).

    Its readers' weights shrink to match, so this is only for inputs that ungrouped convolutions alone read.
    """
    plain = {node.output[0] for node in convolutions if all(a.i == 1 for a in node.attribute if a.name == "group")}
    shared = {
        name for node in graph.node if node.output[0] not in plain and node.op_type != "Shape" for name in node.input
    }
    weakness = {name: (peak.max() + 1e-9) / (peak + 1e-9) for name, peak in peaks.items() if name not in shared}
    return {name: np.minimum(ratio, _WEAKEST) ** _EVENING for name, ratio in weakness.items()}


def _observe(
    model: onnx.ModelProto, convolutions: list[onnx.NodeProto], frames: Sequence[Array]
) -> tuple[dict[str, tuple[float, float]], dict[str, Array], dict[str, Array]]:
    """Return the range and channel peaks of each layer's input, and by its weights its patches' second moments."""
    names = sorted({node.input[0] for node in convolutions})
    shapes = {tensor.name: tuple(tensor.dims) for tensor in model.graph.initializer}
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    probe.graph.output.extend(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in names)
    size = int(np.clip(_PIXELS_PER_BATCH // frames[0][..., 0].size, 1, len(frames)))
    compiled = compile_for_cpu(probe.SerializeToString(), (size, *frames[0].shape), Settings().cores, streams=1)
    limits, moments, rng = [], defaultdict[str, Any](float), np.random.default_rng(0)
    peaks = defaultdict[str, Any](float)
    for first in range(0, len(frames) - size + 1, size):
        outputs = compiled(np.array(frames[first : first + size]))
        limits.append([_limits(outputs[name]) for name in names])
        for name in names:
            peaks[name] += abs(outputs[name]).max((0, 2, 3)) / (len(frames) // size)
        for node in convolutions:
            if outputs[node.input[0]].shape[1] == shapes[node.input[1]][1]:  # not grouped
                patches = _patches(outputs[node.input[0]], node, shapes[node.input[1]][2:], rng)
                moments[node.input[1]] += patches.T @ patches
    low, high = np.minimum(np.mean(limits, 0)[:, 0], 0), np.maximum(np.mean(limits, 0)[:, 1], 0)
    return dict(zip(names, zip(low, high, strict=True), strict=True)), peaks, moments


def _limits(values: Array) -> tuple[float, float]:
    rank = int(values.size * _CLIPPED_SHARE)
    ordered = np.sort(values, None)
    return ordered[rank], ordered[-1 - rank]


def _patches(inputs: Array, node: onnx.NodeProto, kernel: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Return a sample of what the convolution's filters see, as (patch, weight)."""
    rows, columns = next((list(a.ints) for a in node.attribute if a.name == "dilations"), [1, 1])
    reach = ((kernel[0] - 1) * rows + 1, (kernel[1] - 1) * columns + 1)
    padded = np.pad(inputs, [(0, 0), (0, 0), *[(length // 2, length // 2) for length in reach]])
    windows = sliding_window_view(padded, reach, (2, 3))[..., ::rows, ::columns].transpose(0, 2, 3, 1, 4, 5)
    places = rng.permutation(int(np.prod(windows.shape[:3])))[:_PATCHES_PER_BATCH]
    return windows[np.unravel_index(places, windows.shape[:3])].reshape(len(places), -1)


def _round_with_feedback(weights: Array, moments: Array) -> Array:
    """Round (filter, weight) one weight at a time, letting later ones make up the error (Frantar et al. 2022)."""
    damped = moments.astype(np.float64)
    damped[np.diag_indices_from(damped)] += _DAMPING * moments.diagonal().mean() + 1e-9
    # The upper Cholesky factor of the inverse, from the factor of the matrix reversed.
    feedback = scipy.linalg.lapack.dtrtri(np.linalg.cholesky(damped[::-1, ::-1]), lower=True)[0][::-1, ::-1]
    feedback = (feedback / feedback.diagonal()[:, None]).astype(np.float32)
    columns = np.array(weights.T, np.float32, order="C")
    errors = np.empty_like(columns)
    for first in range(0, len(columns), _FEEDBACK_BLOCK):
        stop = min(first + _FEEDBACK_BLOCK, len(columns))
        columns[first:stop] -= feedback[:first, first:stop].T @ errors[:first]
        for i in range(first, stop):
            wanted = columns[i] - feedback[first:i, i] @ errors[first:i]
            columns[i] = wanted.round().clip(-_WEIGHT_LIMIT, _WEIGHT_LIMIT)
            errors[i] = wanted - columns[i]
    return columns.T


def _constant(graph: onnx.GraphProto, name: str, value: Array) -> str:
    graph.initializer.append(numpy_helper.from_array(value, name))
    return name


def _quantize_weights(
    graph: onnx.GraphProto, tensor: onnx.TensorProto, gain: Array, moments: Array | None
) -> onnx.NodeProto:
    """Replace weights by bytes and a scale per filter, for inputs that are amplified by `gain`."""
    weights = numpy_helper.to_array(tensor)
    flat = weights.reshape(len(weights), -1) / gain
    scale = np.maximum(abs(flat).max(1), 1e-8) / _WEIGHT_LIMIT
    steps = flat / scale[:, None]
    rounded = steps.round() if moments is None else _round_with_feedback(steps, moments * gain * gain[:, None])
    inputs = [
        _constant(graph, f"{tensor.name}.int8", rounded.astype(np.int8).reshape(weights.shape)),
        _constant(graph, f"{tensor.name}.scale", scale.astype(np.float32)),
        _constant(graph, f"{tensor.name}.zero", np.zeros(len(scale), np.int8)),
    ]
    return helper.make_node("DequantizeLinear", inputs, [tensor.name], axis=0)


def _quantize_activation(
    graph: onnx.GraphProto, producer: onnx.NodeProto, low: float, high: float, gain: Array | None
) -> list[onnx.NodeProto]:
    """Route `producer`'s output through bytes, for all of its readers."""
    name, nodes = producer.output[0], []
    source = producer.output[0] = f"{name}.float"
    if gain is not None:
        factors = _constant(graph, f"{name}.gain", gain.astype(np.float32)[None, :, None, None])
        nodes.append(helper.make_node("Mul", [source, factors], [source := f"{name}.even"]))
    scale = max(high - low, 1e-8) / 255
    grid = [
        _constant(graph, f"{name}.scale", np.array(scale, np.float32)),
        _constant(graph, f"{name}.zero", np.array(round(-low / scale), np.uint8)),
    ]
    return [
        *nodes,
        helper.make_node("QuantizeLinear", [source, *grid], [f"{name}.uint8"]),
        helper.make_node("DequantizeLinear", [f"{name}.uint8", *grid], [name]),
    ]
