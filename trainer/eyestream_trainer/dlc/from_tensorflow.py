"""A snapshot or an exported graph of DeepLabCut's TensorFlow engine as ONNX. DeepLabCut itself is not needed."""

import logging
import os
import warnings
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from eyestream.compiled import Array
from eyestream.errors import EyestreamError
from eyestream.inference.model import OPSET
from eyestream_trainer.dlc.heatmaps import Heatmaps, read_peaks
from eyestream_trainer.dlc.snapshots import Snapshot

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
with warnings.catch_warnings(action="ignore"):
    import tensorflow.compat.v1 as tf
    import tf2onnx

_CENTRING = "sub"  # the node that subtracts the mean pixel; in a snapshot, a training queue feeds it
_SCORES, _OFFSETS = "pose/part_pred/block4/BiasAdd", "pose/locref_pred/block4/BiasAdd"
_VARIABLES = ("VariableV2", "VarHandleOp")
_STRIDE, _OFFSET_SCALE = 8.0, 7.2801  # DeepLabCut's defaults


def read_tensorflow(snapshot: Snapshot) -> Heatmaps:
    """Cut the network out of the graph, from the frame to the two heads, and convert that."""
    for name in ("tensorflow", "tf2onnx"):
        logging.getLogger(name).setLevel(logging.ERROR)
    refined = snapshot.settings.get("location_refinement", True)
    heads = [_SCORES, _OFFSETS] if refined else [_SCORES]
    try:
        network = _frozen_network(snapshot, heads)
    except (DecodeError, tf.errors.OpError, KeyError, AssertionError) as error:
        cause = str(error).strip().splitlines()[0][:200]
        raise EyestreamError(f"{snapshot.path}: not a whole single-animal DeepLabCut network: {cause}") from error

    with tf.Graph().as_default() as graph:
        frames = tf.placeholder(tf.uint8, [None, None, None, 3], "frames")
        maps = tf.import_graph_def(network, {"pixels:0": tf.cast(frames, tf.float32)}, [f"{h}:0" for h in heads])
        maps = maps if refined else [maps[0], tf.tile(maps[0], [1, 1, 1, 2])]
        outputs = [tf.transpose(m, [0, 3, 1, 2], name=n).name for m, n in zip(maps, ("scores", "offsets"), strict=True)]
        likelihoods = tf.sigmoid(maps[0])
    if (count := maps[0].shape[-1]) != len(snapshot.keypoints):
        raise EyestreamError(
            f"{snapshot.path}: it has {count} keypoints, but pose_cfg.yaml names {len(snapshot.keypoints)}"
        )
    model, _ = tf2onnx.convert.from_graph_def(
        graph.as_graph_def(), input_names=[frames.name], output_names=outputs, opset=OPSET
    )
    stride = snapshot.settings.get("stride", _STRIDE)
    scale = snapshot.settings.get("locref_stdev", _OFFSET_SCALE) if refined else 0
    session = tf.Session(graph=graph)

    def reference(frame: Array) -> Array:
        scores, offsets = session.run([likelihoods, maps[1]], {frames: frame[np.newaxis]})
        return read_peaks(scores[0], offsets[0], stride, scale)

    return Heatmaps(model, stride, scale, sigmoid=True, reference=reference)


def _frozen_network(snapshot: Snapshot, heads: list[str]) -> Any:
    """Return the graph from a new input, `pixels`, to `heads`, with its variables as constants."""
    if snapshot.path.suffix == ".pb":
        graph = tf.GraphDef.FromString(snapshot.path.read_bytes())
    else:
        graph = tf.MetaGraphDef.FromString(snapshot.path.with_suffix(".meta").read_bytes()).graph_def
    pixels = graph.node.add(name="pixels", op="Placeholder")
    pixels.attr["dtype"].type = tf.float32.as_datatype_enum
    {node.name: node for node in graph.node}[_CENTRING].input[0] = pixels.name
    graph = tf.graph_util.extract_sub_graph(graph, heads)
    graph.ClearField("library")
    weights = None if snapshot.path.suffix == ".pb" else tf.train.load_checkpoint(str(snapshot.path.with_suffix("")))
    for node in graph.node:
        for stale in {"_output_shapes", "_class"} & set(node.attr):  # they tie it to the training batch
            del node.attr[stale]
        if node.op in _VARIABLES and weights:
            _replace(node, "Const", dtype=node.attr["dtype"].type)
            node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(weights.get_tensor(node.name)))
        elif node.op == "ReadVariableOp":
            _replace(node, "Identity", T=node.attr["dtype"].type)
        elif node.op.startswith(("Py", "EagerPy")) or "File" in node.op or node.op.startswith("Save"):
            raise EyestreamError(f"{snapshot.path}: its graph has a {node.op} node, which no network needs")
    return graph


def _replace(node: Any, operation: str, **types: int) -> None:
    node.op = operation
    node.ClearField("attr")
    for name, number in types.items():
        node.attr[name].type = number
