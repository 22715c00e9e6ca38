"""Write a compact network as a model file."""

import copy
from pathlib import Path

import onnx
import torch

from eyestream.inference.model import METADATA_KEY, Contract, Roles
from eyestream_trainer.compact.network import INPUT_SIZE, CompactNetwork


def write_model(network: CompactNetwork, roles: Roles, path: Path) -> None:
    """Write `network` to `path` as float ONNX, with its weights under their PyTorch names."""
    folded = copy.deepcopy(network).to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    folded.fold_batch_norm()
    program = torch.onnx.export(
        folded,
        (torch.zeros(2, INPUT_SIZE, INPUT_SIZE, 1, dtype=torch.uint8),),
        input_names=["frames"],
        output_names=["keypoints", "upright"],
        dynamic_shapes=({0: "batch"},),
        opset_version=18,
        optimize=False,  # it would fold and rename weights; the engines optimise for themselves
        verbose=False,
    )
    assert program is not None
    model = program.model_proto
    graph = model.graph
    # The exporter records stack traces, and with them the paths of the machine that it ran on.
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer, *graph.value_info):
        part.ClearField("metadata_props")
    contract = Contract(roles, channels=1, input_size=(INPUT_SIZE, INPUT_SIZE), refine_pupil=True)
    onnx.helper.set_model_props(model, {METADATA_KEY: contract.to_json()})
    onnx.save(model, path)
