"""PyTorch modules as ONNX graphs."""

import logging
import warnings
from collections.abc import Sequence
from typing import Any

import onnx
import torch

from eyestream.inference.model import OPSET


def export_graph(
    module: torch.nn.Module,
    example: torch.Tensor,
    outputs: Sequence[str],
    free_axes: dict[int, Any],
    fold: bool = False,
) -> onnx.ModelProto:
    """Export a module of one input, called `frames`. Its weights keep their names, unless `fold` merges layers."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):  # PyTorch's deprecations of its own internals
        program = torch.onnx.export(
            module.eval(),
            (example,),
            input_names=["frames"],
            output_names=outputs,
            dynamic_shapes=(free_axes,),
            opset_version=OPSET,
            optimize=fold,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    graph = model.graph
    # The exporter records stack traces, and with them the paths of the machine that it ran on.
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer, *graph.value_info):
        part.ClearField("metadata_props")
    return model
