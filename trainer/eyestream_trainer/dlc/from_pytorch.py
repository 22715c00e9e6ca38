"""A snapshot of DeepLabCut's PyTorch engine as ONNX."""

import contextlib
import copy
import io
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from eyestream.compiled import Array
from eyestream.errors import EyestreamError
from eyestream_selection.exporting import export_graph
from eyestream_trainer.dlc.heatmaps import Heatmaps
from eyestream_trainer.dlc.snapshots import Snapshot

with contextlib.redirect_stdout(io.StringIO()):
    from deeplabcut.pose_estimation_pytorch.data import build_transforms
    from deeplabcut.pose_estimation_pytorch.models import PoseModel

_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's
_KNOWN_TRANSFORMS = {"normalize_images", "scale_to_unit_range", "auto_padding"}
_HEAD = "bodypart"


class _FromBytes(nn.Module):
    """The network with the preparation that `analyze_videos` gives a frame."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, network: nn.Module, transforms: dict[str, Any]) -> None:
        super().__init__()
        self.network, self.padding = network, _padding(transforms)
        mean, deviation = 255 * torch.tensor([_MEAN, _DEVIATION])
        if not transforms.get("normalize_images"):
            mean, deviation = torch.zeros(3), torch.ones(3)
        self.register_buffer("mean", mean[:, None, None].clone())
        self.register_buffer(
            "deviation", deviation[:, None, None] * (255 if transforms.get("scale_to_unit_range") else 1)
        )

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        pixels = (frames.permute(0, 3, 1, 2).float() - self.mean) / self.deviation
        if self.padding != (1, 1):
            # DeepLabCut puts the frame at a random place in the padding. At the top left, nothing shifts.
            below, right = (
                (length + step - 1) // step * step - length
                for length, step in zip(pixels.shape[2:], self.padding, strict=True)
            )
            pixels = nn.functional.pad(pixels, (0, right, 0, below), "reflect")
        maps = self.network(pixels)[_HEAD]
        return maps["heatmap"], maps.get("locref", maps["heatmap"].repeat(1, 2, 1, 1))


def read_pytorch(snapshot: Snapshot) -> Heatmaps:
    """Build the network that a snapshot's settings describe, and export it for frames of any size."""
    settings = snapshot.settings
    heads, transforms = settings["model"]["heads"], settings["data"].get("inference") or {}
    if list(heads) != [_HEAD] or heads[_HEAD]["predictor"]["type"] != "HeatmapPredictor":
        raise EyestreamError(f"{snapshot.path}: only single-animal models with one heatmap head are supported")
    if unknown := [name for name, value in transforms.items() if value and name not in _KNOWN_TRANSFORMS]:
        raise EyestreamError(f"{snapshot.path}: its settings use {unknown[0]} for inference, which is not supported")
    network = PoseModel.build(copy.deepcopy(settings["model"])).eval()
    try:
        network.load_state_dict(snapshot.read_weights())
    except RuntimeError as error:
        cause = str(error).splitlines()[-1].strip()[:200]
        raise EyestreamError(f"{snapshot.path}: it does not fit the network in its settings: {cause}") from error
    predictor, prepare = network.heads[_HEAD].predictor, build_transforms({**transforms, "auto_padding": None})

    @torch.no_grad()
    def reference(frame: Array) -> Array:
        extra = [(0, -length % step) for length, step in zip(frame.shape, (*_padding(transforms), 1), strict=True)]
        labels: dict[str, list[Any]] = {name: [] for name in ("keypoints", "class_labels", "bboxes", "bbox_labels")}
        pixels = torch.tensor(prepare(image=np.pad(frame, extra, "reflect"), **labels)["image"]).permute(2, 0, 1)
        return network.get_predictions(network(pixels.float()))[_HEAD]["poses"][0, 0].numpy()

    module, example = _FromBytes(network, transforms), torch.zeros(2, 128, 160, 3, dtype=torch.uint8)
    graph = export_graph(module, example, ["heatmaps", "offsets"], {0: "batch", 1: "height", 2: "width"}, fold=True)
    scale = predictor.locref_std if predictor.location_refinement else 0
    return Heatmaps(graph, network.get_stride(_HEAD), scale, predictor.apply_sigmoid, reference)


def _padding(transforms: dict[str, Any]) -> tuple[int, int]:
    """Return what the height and the width must be multiples of."""
    padding = transforms.get("auto_padding") or {}
    return padding.get("pad_height_divisor") or 1, padding.get("pad_width_divisor") or 1
