"""Training one of DeepLabCut's networks, by default with the recipe of Biswas and Lescroart (2023)."""

import contextlib
import io
import logging
import re
import shutil
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import timm
import torch

from eyestream.errors import EyestreamError
from eyestream.progress import OnStep
from eyestream_selection.backbones import check_backbone, downloading
from eyestream_selection.project import Labels, Project, add_labelled, read_picture
from eyestream_trainer.dlc.snapshots import Snapshot, find_snapshot

with contextlib.redirect_stdout(io.StringIO()):
    import deeplabcut
    from deeplabcut.pose_estimation_pytorch import DLCLoader
    from deeplabcut.pose_estimation_pytorch.apis.training import train
    from deeplabcut.pose_estimation_pytorch.config.utils import get_config_folder_path, load_backbones
    from deeplabcut.pose_estimation_pytorch.task import Task
    from deeplabcut.pose_estimation_pytorch.utils import fix_seeds

_STEPS, _RATE = 120_000, 1e-4
_RATE_DROPS = {1 / 3: 0.5, 1 / 2: 0.1}  # from this share of the run, this share of the rate
_TUNING_STEPS, _TUNING_RATE = 3_000, 3e-4
_BATCH_SIZE = 8
_CHECKPOINT_STEPS = 500
_LARGEST_CROP = 448  # DeepLabCut's default, to which it would also pad small pictures


@dataclass(frozen=True)
class DeepLabCutRecipe:
    """What to train. With `start`, a snapshot is fine-tuned."""

    net: str
    backbone: str | None = None  # a timm model, in place of the net's usual one
    start: Snapshot | None = None
    steps: int | None = None
    learning_rate: float | None = None
    seed: int = 0

    def check(self, project: Project) -> None:
        """Refuse what DeepLabCut could not train on this project."""
        if self.net not in (nets := sorted(load_backbones(get_config_folder_path()))):
            raise EyestreamError(f"--net {self.net} is unknown: use compact, {', '.join(nets)}")
        if self.backbone:
            check_backbone(self.backbone)
        if self.start and not (self.start.is_pytorch and self.start.settings.get("net_type") == self.net):
            raise EyestreamError(f"{self.start.path}: --from needs a DeepLabCut 3 snapshot of a {self.net}")
        if self.start and self.start.keypoints != project.keypoints:
            raise EyestreamError(
                f"{project.path / 'config.yaml'}: its keypoints are {', '.join(project.keypoints)}, but "
                f"{self.start.path} was trained on {', '.join(self.start.keypoints)}"
            )


def train_deeplabcut(
    keypoints: tuple[str, ...], labels: list[Labels], recipe: DeepLabCutRecipe, work: Path, on_step: OnStep | None
) -> Snapshot:
    """Train in a copy of the project at `work`, or go on with the run that is there, and return its snapshot."""
    if not (work / "ready").exists():
        _copy_project(keypoints, labels, recipe, work)
    loader = DLCLoader(work / "config.yaml", shuffle=1)
    per_epoch = -(-sum(len(folder.images) for folder in labels) // _BATCH_SIZE)
    epochs = -(-(recipe.steps or (_TUNING_STEPS if recipe.start else _STEPS)) // per_epoch)
    done = max((int(path.stem.rpartition("-")[2]) for path in _whole_snapshots(loader.model_folder)), default=0)
    if done < epochs:
        side = max(max(folder.pictures()[0].shape[:2]) for folder in labels)
        for key, value in _settings(recipe, epochs, per_epoch, side, len(keypoints)).items():
            loader.model_cfg.set_nested(key, value)
        loader.model_cfg.to_yaml(loader.model_config_path)
        loader.model_cfg.train_settings.epochs = epochs - done  # it counts on from the snapshot
        start = loader.model_folder / f"snapshot-{done:03}.pt" if done or recipe.start else None
        if start and recipe.start and not done:
            torch.save({"model": recipe.start.read_weights()}, start)  # without its epoch and its optimizer
        fix_seeds(recipe.seed + done)
        with (
            _reporting_epochs(on_step, per_epoch, epochs),
            downloading("the backbone's pretrained weights", "--backbone"),
        ):
            train(loader, loader.model_cfg, Task.BOTTOM_UP, device="auto", snapshot_path=start)
    return find_snapshot(loader.model_folder / f"snapshot-{epochs:03}.pt")


def _copy_project(keypoints: tuple[str, ...], labels: list[Labels], recipe: DeepLabCutRecipe, work: Path) -> None:
    """DeepLabCut rewrites the project that it trains on, so it gets one of its own."""
    shutil.rmtree(work, ignore_errors=True)
    count = sum(len(folder.images) for folder in labels)
    copy = Project.create(work, keypoints, training_fraction=round(count / (count + 1), 2))
    for number, folder in enumerate(labels):
        add_labelled(copy, f"folder{number}", folder.pictures(colour=True), list(folder.points))
    # Every label is trained on. DeepLabCut insists on a test set, so it gets a copy that is never scored.
    add_labelled(copy, "unscored", [read_picture(labels[0].images[0])], [labels[0].points[0]])
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        split = {"trainIndices": [list(range(count))], "testIndices": [[count]]}
        deeplabcut.create_training_dataset(work / "config.yaml", net_type=recipe.net, userfeedback=False, **split)
    (work / "ready").touch()


def _whole_snapshots(folder: Path) -> list[Path]:
    """Leave out any that a kill cut short."""
    return [path for path in folder.glob("snapshot-*.pt") if zipfile.is_zipfile(path)]


def _settings(recipe: DeepLabCutRecipe, epochs: int, per_epoch: int, side: int, keypoints: int) -> dict[str, Any]:
    """Return the recipe in DeepLabCut's terms, which count in epochs."""
    rate = recipe.learning_rate or (_TUNING_RATE if recipe.start else _RATE)
    drops = {} if recipe.start else {max(round(at * epochs), 1): [share * rate] for at, share in _RATE_DROPS.items()}
    crop = min(-(-side // 32) * 32, _LARGEST_CROP)
    settings = {
        "runner.optimizer": {"type": "Adam", "params": {"lr": rate}},
        "runner.scheduler": {
            "type": "LRListScheduler",
            "params": {"milestones": [*drops], "lr_list": [*drops.values()]},
        },
        "runner.eval_interval": epochs + 1,
        "runner.snapshots": {
            "max_snapshots": 2,
            "save_epochs": max(min(_CHECKPOINT_STEPS // per_epoch, epochs // 4), 1),
            "save_optimizer_state": True,
        },
        "train_settings.batch_size": _BATCH_SIZE,
        "train_settings.epochs": epochs,
        "train_settings.seed": recipe.seed,
        "data.train.crop_sampling": {"width": crop, "height": crop, "max_shift": 0.1, "method": "hybrid"},
    }
    if recipe.start:
        return settings | {"model": recipe.start.settings["model"]}
    if not recipe.backbone:
        return settings
    settings["model.backbone.model_name"] = recipe.backbone
    if recipe.net.startswith("resnet"):  # the heads must fit the width of the other backbone
        width = timm.create_model(recipe.backbone).num_features
        settings["model.backbone_output_channels"] = width
        for head, per_keypoint in (("heatmap", 1), ("locref", 2)):
            settings[f"model.heads.bodypart.{head}_config.channels"] = [width, per_keypoint * keypoints]
    return settings


@contextlib.contextmanager
def _reporting_epochs(on_step: OnStep | None, per_epoch: int, epochs: int) -> Iterator[None]:
    """DeepLabCut tells its progress only to the root logger. Turn that into steps, and drop its chatter."""

    def keep(record: logging.LogRecord) -> bool:
        if on_step and (epoch := re.match(r"Epoch (\d+)/", record.getMessage())):
            on_step("training", int(epoch[1]) * per_epoch, epochs * per_epoch)
        return record.levelno > logging.INFO

    root = logging.getLogger()
    level = root.level
    root.addFilter(keep)
    root.setLevel(logging.INFO)
    try:
        yield
    finally:
        root.removeFilter(keep)
        root.setLevel(level)
