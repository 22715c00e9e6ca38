"""Finding a trained DeepLabCut network, and its settings, from whatever path a user has."""

import pickle
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from natsort import natsorted

from eyestream.errors import EyestreamError, needing
from eyestream_selection.project import Project, read_yaml

_PATTERNS = ("snapshot*.pt", "snapshot*.index", "snapshot*.pb", "DLC_*.pt")
_PLACES = ("", "train/", "dlc-models*/*/*/train/", "exported-models*/*/")  # the first that has any is used


@dataclass(frozen=True)
class Snapshot:
    """The weights of a single-animal network, and the settings that it was trained with."""

    path: Path  # a .pt file, or TensorFlow's .index or .pb
    settings: dict[str, Any]
    keypoints: tuple[str, ...]

    @property
    def is_pytorch(self) -> bool:
        """Whether DeepLabCut's PyTorch engine wrote it."""
        return self.path.suffix == ".pt"

    def read_weights(self) -> dict[str, Any]:
        """Return a PyTorch snapshot's tensors."""
        content = _load_safely(self.path)
        if not (weights := content.get("model") or content.get("pose")):
            raise EyestreamError(f"{self.path}: not a DeepLabCut snapshot: it holds no model")
        return dict(weights)

    def project(self) -> Project | None:
        """Return the project that it lies in, if it does."""
        folders = self.path.absolute().parents[:5]
        return next(
            (Project.open(f) for f in folders if (f / "config.yaml").is_file() and (f / "labeled-data").is_dir()), None
        )


def find_snapshot(source: Path) -> Snapshot:
    """Take a snapshot, an exported model, a training folder, or a project with one trained network."""
    path = _choose_file(source)
    if path.suffix == ".pt":
        beside = path.with_name("pytorch_config.yaml")
        settings = read_yaml(beside) if beside.is_file() else _load_safely(path).get("config")
    else:
        beside = path.with_name("pose_cfg.yaml")
        settings = read_yaml(beside) if beside.is_file() else None
    if not settings:
        raise EyestreamError(f"{path}: it needs the {beside.name} that it was trained with, in the same folder")
    about = settings.get("metadata") or {}
    if settings.get("method", "bu").lower() not in ("bu", "bottomup"):
        raise EyestreamError(f"{path}: top-down models are not supported; train a single-animal, bottom-up one")
    if (
        len(about.get("individuals") or ()) > 1
        or about.get("unique_bodyparts")
        or "multi-animal" in settings.get("dataset_type", "")
    ):
        raise EyestreamError(f"{path}: multi-animal models are not supported; train a single-animal one")
    if not (keypoints := about.get("bodyparts") or settings.get("all_joints_names")):
        raise EyestreamError(f"{beside}: it does not name the keypoints")
    return Snapshot(path, settings, tuple(map(str, keypoints)))


def _choose_file(source: Path) -> Path:
    stem = re.sub(r"\.(meta|index|data-\d+-of-\d+)$", "", source.name)
    if source.name and (index := source.with_name(f"{stem}.index")).is_file():
        return index
    if not source.exists():
        raise EyestreamError(f"{source}: no such file or folder")
    if source.suffix in (".pt", ".pb"):
        return source
    folder = source.parent if source.suffix == ".yaml" else source
    for place in _PLACES:
        found = [path for pattern in _PATTERNS for path in folder.glob(place + pattern) if "detector" not in path.name]
        if len(folders := natsorted({path.parent for path in found})) > 1:
            raise EyestreamError(
                f"{source}: it has several trained networks; name one of {', '.join(map(str, folders))}"
            )
        if found:
            # DeepLabCut's own default too: the best by its evaluation, or else the last.
            return natsorted(found, lambda path: ("best" in path.name, path.stem, path.suffix == ".index"))[-1]
    raise EyestreamError(f"{source}: no DeepLabCut snapshot (snapshot-N.pt, .index or .pb) is in it")


def _load_safely(path: Path) -> dict[str, Any]:
    with needing("Reading a PyTorch snapshot", "dlc"):
        import numpy as np
        import torch

    scalar: Any = np.float64(0).__reduce__()[0]  # snapshots keep their metrics as numpy's numbers
    allowed: list[Any] = [np.dtype, np.dtypes.Float32DType, np.dtypes.Float64DType, scalar]
    torch.serialization.add_safe_globals([*allowed, (scalar, "numpy.core.multiarray.scalar")])
    try:
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except (pickle.UnpicklingError, RuntimeError, EOFError, TypeError, ValueError, KeyError, IndexError) as error:
        raise EyestreamError(
            f"{path}: it is damaged, or holds more than weights and would have to run code to load"
        ) from error
