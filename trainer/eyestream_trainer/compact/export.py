"""The compact network as a model file, and back."""

import copy

import onnx
import torch
from onnx import numpy_helper

from eyestream.errors import EyestreamError
from eyestream.inference.model import Contract, Model
from eyestream.inference.roles import Roles
from eyestream_selection.exporting import export_graph
from eyestream_trainer.compact.network import INPUT_SIZE, CompactNetwork
from eyestream_trainer.model_files import with_contract


def as_onnx(network: CompactNetwork, roles: Roles, refine_pupil: bool = True) -> onnx.ModelProto:
    """Return `network` as a float model, with its weights under their PyTorch names."""
    folded = copy.deepcopy(network).to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    folded.fold_batch_norm()
    example = torch.zeros(2, INPUT_SIZE, INPUT_SIZE, 1, dtype=torch.uint8)
    model = export_graph(folded, example, ["keypoints", "sighting", "features"], {0: "batch"})
    return with_contract(model, Contract(roles, 1, (INPUT_SIZE, INPUT_SIZE), refine_pupil))


def read_network(model: Model) -> CompactNetwork:
    """Return the network that `as_onnx` wrote."""
    weights = {
        t.name: torch.tensor(numpy_helper.to_array(t)) for t in onnx.load_from_string(model.content).graph.initializer
    }
    try:
        return CompactNetwork.of(weights)
    except (KeyError, RuntimeError) as error:
        raise EyestreamError(
            f"{model.name}: not the float file of a compact network, so it cannot be trained on. "
            "`eyestream distill` makes one from any model"
        ) from error
