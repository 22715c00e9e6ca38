"""`eyestream convert`: a DeepLabCut network as a model file, checked against its source."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from eyestream.compiled import Array
from eyestream.errors import EyestreamError, needing
from eyestream.inference.model import Contract
from eyestream.inference.openvino_engine import OpenVinoEngine
from eyestream.inference.roles import Naming, Roles, find_roles, typical_places
from eyestream.pipeline.settings import PathLike
from eyestream.progress import OnStep, counted
from eyestream_selection.project import read_picture
from eyestream_trainer.calibration import Calibration, calibrate, calibration_frames
from eyestream_trainer.dlc.heatmaps import Heatmaps, with_decoding
from eyestream_trainer.dlc.snapshots import Snapshot, find_snapshot
from eyestream_trainer.model_files import model_target, save_model, with_contract
from eyestream_trainer.rendering.anatomy import Eye
from eyestream_trainer.rendering.pictures import render_eye

_CHECKED_FRAMES = 4
_MAX_PIXELS, _MAX_LIKELIHOOD = 0.01, 0.001  # differences from the source
_SURE = 0.4  # the likelihood from which a keypoint's place says where on a ring it is


@dataclass(frozen=True)
class Conversion:
    """What was converted, and how closely."""

    snapshot: Path
    roles: Roles
    pixels: float  # the largest difference from the source network in a position
    likelihood: float  # and in a likelihood
    int8: Calibration | None


def convert(
    source: PathLike,
    output: PathLike,
    *,
    naming: Naming | None = None,
    int8: Sequence[PathLike] = (),
    overwrite: bool = False,
    on_step: OnStep | None = None,
) -> Conversion:
    """Write a single-animal DeepLabCut network of either engine as a model that `track` runs.

    Parameters
    ----------
    source
        A project, a training folder, a snapshot or an exported model.
    naming
        Which keypoints are which, where their names do not say.
    int8
        Recordings on which to calibrate a faster int8 file, which is written beside `output`.
    """
    target, snapshot = model_target(output, overwrite), find_snapshot(Path(source))
    samples = calibration_frames(int8) if int8 else []
    frames = samples[:: len(samples) // _CHECKED_FRAMES or 1][:_CHECKED_FRAMES] or _frames_to_check(snapshot)
    network = _read_network(snapshot)
    expected = np.array([network.reference(frame) for frame in counted(frames, len(frames), "checking", on_step)])
    roles = find_roles(snapshot.keypoints, snapshot.path, naming, _places(snapshot, expected))
    content = with_contract(with_decoding(network, len(roles.keypoints)), Contract(roles, 3, None)).SerializeToString()
    pixels, likelihood = _check(content, frames, expected, snapshot)
    int8_content, calibration = calibrate(content, samples, on_step) if samples else (None, None)
    save_model(target, content, int8_content)
    return Conversion(snapshot.path, roles, pixels, likelihood, calibration)


def _read_network(snapshot: Snapshot) -> Heatmaps:
    if snapshot.is_pytorch:
        with needing("Converting a DeepLabCut 3 model", "dlc"):
            from eyestream_trainer.dlc.from_pytorch import read_pytorch
        return read_pytorch(snapshot)
    with needing("Converting a TensorFlow model", "tf"):
        from eyestream_trainer.dlc.from_tensorflow import read_tensorflow
    return read_tensorflow(snapshot)


def _frames_to_check(snapshot: Snapshot) -> list[Array]:
    """Return some of the project's frames, or else rendered eyes."""
    project = snapshot.project()
    images = [image for folder in project.folders() for image in sorted(folder.glob("[!.]*.png"))] if project else []
    if images:
        return [read_picture(i, colour=True) for i in images[:: len(images) // _CHECKED_FRAMES or 1][:_CHECKED_FRAMES]]
    return [render_eye(Eye(), 320, seed)[40:280, :, None].repeat(3, 2) for seed in range(_CHECKED_FRAMES)]


def _places(snapshot: Snapshot, found: Array) -> Array:
    """Return where the keypoints lie: by the project's labels if it has them, or else by what the network found."""
    with contextlib.suppress(EyestreamError):  # a model that was moved without its images is still a model
        if (project := snapshot.project()) and project.keypoints == snapshot.keypoints and (labels := project.labels()):
            return typical_places(labels[0].points)
    return typical_places(np.where(found[..., 2:] > _SURE, found[..., :2], np.nan))


def _check(content: bytes, frames: list[Array], expected: Array, snapshot: Snapshot) -> tuple[float, float]:
    engine = OpenVinoEngine(content, "float32", 1)
    found = np.concatenate([engine.infer(frame[None], 1)[0] for frame in frames])
    pixels = np.linalg.norm(found[..., :2] - expected[..., :2], axis=2)
    likelihood = abs(found[..., 2] - expected[..., 2].clip(0, 1)).max()
    # Where two cells of a heatmap tie, rounding picks either, so a few positions may differ in a right conversion.
    if not (np.quantile(pixels, 0.75) <= _MAX_PIXELS and likelihood <= _MAX_LIKELIHOOD):
        raise EyestreamError(
            f"{snapshot.path}: the converted network differs from it by up to {pixels.max():.3g} px and "
            f"{likelihood:.3g} in likelihood, so it was not written"
        )
    return float(pixels.max()), float(likelihood)
