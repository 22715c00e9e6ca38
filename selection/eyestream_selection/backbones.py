"""Pretrained image networks from timm: by name from the Hugging Face hub, or from a folder."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from torch import Tensor, nn

from eyestream.errors import EyestreamError
from eyestream_selection.exporting import export_graph


def check_backbone(name: str) -> None:
    """Refuse a name that timm does not know."""
    if not timm.is_model(name):
        raise EyestreamError(f"{name}: timm has no such model; it has names such as resnet50.a1_in1k")


@contextlib.contextmanager
def downloading(what: str, option: str) -> Iterator[None]:
    """Explain a download from the hub that fails."""
    try:
        yield
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        raise EyestreamError(
            f"{what} could not be fetched from huggingface.co ({str(error).strip().splitlines()[0]}); "
            f"check the connection, or name others with {option}"
        ) from error


def load_backbone(name: str, option: str, pretrained: bool = True) -> Any:
    """Return a timm model. A folder holds config.json and model.safetensors, as the hub serves them."""
    if Path(name).is_dir():
        if not all((Path(name) / file).is_file() for file in ("config.json", "model.safetensors")):
            raise EyestreamError(f"{name}: a backbone's folder needs timm's config.json and model.safetensors")
        return timm.create_model(f"local-dir:{name}", pretrained=pretrained).eval()
    check_backbone(name)
    with downloading(f"the weights of {name}", option):
        return timm.create_model(name, pretrained=pretrained).eval()


class Standardize(nn.Module):
    """Turn (batch, height, width, channel) bytes, grey or RGB, into what a timm model was trained on."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, backbone: Any) -> None:
        super().__init__()
        for name, key in (("mean", "mean"), ("deviation", "std")):
            self.register_buffer(name, 255 * torch.tensor(backbone.pretrained_cfg[key])[:, None, None])

    def forward(self, frames: Tensor) -> Tensor:
        """Return (batch, 3, height, width)."""
        return (frames.float().permute(0, 3, 1, 2) - self.mean) / self.deviation


class Convolutions(nn.Module):
    """A timm model from bytes up to its last feature map."""

    def __init__(self, backbone: Any) -> None:
        super().__init__()
        self.standardize, self.backbone = Standardize(backbone), backbone

    def forward(self, frames: Tensor) -> Tensor:
        """Return (batch, feature, row, column)."""
        return self.backbone.forward_features(self.standardize(frames))


def feature_graph(name: str, size: int) -> bytes:
    """Return an ONNX file from square grey pictures to a backbone's last feature map."""
    module, example = Convolutions(load_backbone(name, "--features")), torch.zeros(2, size, size, 1, dtype=torch.uint8)
    return bytes(export_graph(module, example, ["features"], {0: "batch"}, fold=True).SerializeToString())
