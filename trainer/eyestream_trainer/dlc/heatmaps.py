"""From a network that gives heatmaps to a graph that keeps the model contract, whichever engine it came from."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import onnx
import onnx.compose
import onnx.parser

from eyestream.compiled import Array
from eyestream.inference.model import OPSET

_DECODING = """
decoding (float[batch, {count}, rows, columns] heatmaps, float[batch, {twice}, rows, columns] offsets)
    => (float[batch, {count}, 3] keypoints)
<
    int64[3] flat = {{0, 0, -1}}, int64[4] paired = {{0, {count}, 2, -1}}, int64[1] last = {{-1}},
    int64[4] twice = {{1, 1, 2, 1}}, float stride = {{{stride}}}, float half = {{0.5}}, float scale = {{{scale}}},
    float zero = {{0.0}}, float one = {{1.0}}
>
{{
    scores = Reshape (heatmaps, flat)
    peak = ArgMax <axis = 2> (scores)
    width = Shape <start = 3> (heatmaps)
    row = Div (peak, width)
    passed = Mul (row, width)
    column = Sub (peak, passed)
    cell = Concat <axis = 2> (column, row)
    corner = Cast <to = 1> (cell)
    middle = Add (corner, half)
    coarse = Mul (middle, stride)

    pairs = Reshape (offsets, paired)
    peak_once = Unsqueeze (peak, last)
    peak_twice = Tile (peak_once, twice)
    picked = GatherElements <axis = 3> (pairs, peak_twice)
    offset = Squeeze (picked, last)
    fine = Mul (offset, scale)
    position = Add (coarse, fine)

    score = GatherElements <axis = 2> (scores, peak)
    squashed = {squash} (score)
    likelihood = Clip (squashed, zero, one)
    keypoints = Concat <axis = 2> (position, likelihood)
}}
"""


@dataclass(frozen=True)
class Heatmaps:
    """A source network, and how DeepLabCut reads it."""

    graph: onnx.ModelProto  # RGB bytes to (batch, keypoint, row, column) scores and (batch, 2 keypoint, ...) offsets
    stride: float
    offset_scale: float  # pixels per unit of offset
    sigmoid: bool
    reference: Callable[[Array], Array]  # a frame's (keypoint, 3), from the source network in its own engine


def with_decoding(source: Heatmaps, count: int) -> onnx.ModelProto:
    """Append the search for each of `count` keypoints' peak: its cell's middle, plus the offset there."""
    numbers = {"count": count, "twice": 2 * count, "stride": float(source.stride), "scale": float(source.offset_scale)}
    decoding = onnx.parser.parse_graph(_DECODING.format(**numbers, squash="Sigmoid" if source.sigmoid else "Identity"))
    decoding = onnx.compose.add_prefix_graph(decoding, "decoding/", rename_outputs=False)
    joints = [(made.name, taken.name) for made, taken in zip(source.graph.graph.output, decoding.input, strict=True)]
    graph = onnx.compose.merge_graphs(source.graph.graph, decoding, joints, name="deeplabcut")
    del graph.value_info[:]
    return onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", OPSET)], ir_version=10)


def read_peaks(scores: Array, offsets: Array, stride: float, offset_scale: float) -> Array:
    """Do the same in numpy for one frame's (row, column, ...) maps, to check the graph by."""
    count = scores.shape[2]
    row, column = np.unravel_index(scores.reshape(-1, count).argmax(0), scores.shape[:2])
    offset = offsets.reshape(*scores.shape, 2)[row, column, range(count)]
    position = (np.column_stack([column, row]) + 0.5) * stride + offset * offset_scale
    return np.column_stack([position, scores[row, column, range(count)]])
