import shutil

import deeplabcut
import numpy as np
import pandas as pd
import pytest
import torch
from deeplabcut.pose_estimation_pytorch.models import PoseModel
from ruamel.yaml import YAML

import eyestream
from eyestream import EyestreamError, Naming
from eyestream.inference.onnxruntime_engine import OnnxRuntimeEngine
from eyestream.video.encoding import write_video
from eyestream_selection.project import read_yaml
from eyestream_selection.selecting import select
from eyestream_trainer import calibration
from eyestream_trainer.dlc.conversion import convert
from eyestream_trainer.dlc.snapshots import find_snapshot
from eyestream_trainer.training import train
from projects import RING, digest, make_project, pick, rendered

pytestmark = pytest.mark.filterwarnings("ignore")
SMALL = {"net": "resnet_50", "backbone": "resnet18.a1_in1k"}


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path, pictures = tmp_path_factory.mktemp("video") / "tinted.mp4", rendered(8, 96, seed=1)[0][:, 16:80]
    write_video(path, (pictures[..., None] * [1, 0.95, 0.9]).astype(np.uint8), 30, options={"crf": "10"})
    return path


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A run that was stopped once, and its project."""

    def stop_once(what, done, _):
        steps.append(done * (what == "training"))
        if steps == list(range(2, 24, 2)):
            raise KeyboardInterrupt

    folder, steps = tmp_path_factory.mktemp("trained"), []
    before = digest(make_project(folder / "project", RING, count=16, size=96).path)
    options = {**SMALL, "steps": 80, "learning_rate": 3e-3, "on_step": stop_once}
    with pytest.raises(KeyboardInterrupt):
        train(folder / "project", folder / "model.onnx", **options)
    train(folder / "project", folder / "model.onnx", **options)
    assert steps[11:13] == [22, 24] and max(steps) == 80 and digest(folder / "project") == before
    return folder


def assert_equals_deeplabcut(model, project, video, folder):
    deeplabcut.analyze_videos(str(project / "config.yaml"), [str(video)], destfolder=str(folder), device="cpu")
    theirs = pd.read_hdf(next(folder.glob("*.h5"))).to_numpy().reshape(8, -1, 3)
    ours = eyestream.track(video, folder / "ours.zarr", model=model)["eye"]
    np.testing.assert_allclose(ours.keypoints, theirs[..., :2], atol=0.01)
    np.testing.assert_allclose(ours.likelihood, theirs[..., 2], atol=0.001)
    return ours


def test_a_net_that_deeplabcut_trained_tracks_as_it_does(trained, video, tmp_path):
    [work] = trained.glob("model.deeplabcut-*")
    ours = assert_equals_deeplabcut(trained / "model.onnx", work, video, tmp_path)
    true = pick(rendered(8, 96, seed=1)[1], RING.values()).mean(1) - [0, 16]
    found = ours.keypoints.values.mean(1)  # so short a run only begins to follow the pupil
    assert np.median(abs(found - true)) < 8 and np.corrcoef(found[:, 0], true[:, 0])[0, 1] > 0.6
    runner = find_snapshot(work).settings["runner"]
    assert runner["optimizer"]["type"] == "Adam" and runner["scheduler"]["params"]["milestones"] == [13, 20]


def test_int8_is_calibrated_on_the_video_and_refused_beyond_the_bound(trained, video, tmp_path, monkeypatch):
    [work] = trained.glob("model.deeplabcut-*")
    moved = shutil.copytree(work, tmp_path / "moved")
    monkeypatch.setattr(calibration, "MAX_DEVIATION_PX", 2)  # a barely trained net has flat peaks
    assert convert(moved, tmp_path / "model.onnx", int8=[video]).int8.median_px > 0
    assert eyestream.track(video, tmp_path / "out.zarr", model=tmp_path / "model.onnx").attrs["precision"] == "int8"
    monkeypatch.setattr(calibration, "MAX_DEVIATION_PX", 1e-4)
    with pytest.raises(EyestreamError, match="beyond the bounds"):
        calibration.calibrate((tmp_path / "model.onnx").read_bytes(), calibration.calibration_frames([video]), None)


def test_a_snapshot_is_fine_tuned_only_on_its_own_keypoints(trained, tmp_path):
    [work] = trained.glob("model.deeplabcut-*")
    train(trained / "project", tmp_path / "tuned.onnx", net="resnet_50", start=work, steps=2)
    old, new = (find_snapshot(folder) for folder in (work, *tmp_path.glob("tuned.deeplabcut-*")))
    change = (
        new.read_weights()["backbone.model.conv1.weight"] - old.read_weights()["backbone.model.conv1.weight"]
    ).abs()
    assert 0 < change.max() < 3 * 3e-4
    with pytest.raises(EyestreamError, match=r"config.yaml: its keypoints are Lcorner"):
        train(make_project(tmp_path / "other", count=2).path, tmp_path / "no.onnx", net="resnet_50", start=work)


@pytest.mark.parametrize("net", ["resnet_50", "hrnet_w18", "cspnext_s"])  # the first has GroupNorm
def test_each_kind_of_net_converts(net, video, tmp_path):
    project = make_project(tmp_path / "project", RING, count=4, size=64).path
    deeplabcut.create_training_dataset(str(project / "config.yaml"), net_type=net, userfeedback=False)
    [settings] = project.glob("dlc-models-pytorch/*/*/train/pytorch_config.yaml")
    torch.manual_seed(0)
    network = PoseModel.build(read_yaml(settings)["model"])
    for _ in range(20):  # batch norms that have seen nothing let the signal die out
        network(torch.randn(2, 3, 32, 32))
    torch.save(
        {"model": network.state_dict(), "metadata": {"loss": np.float64(1)}}, settings.with_name("snapshot-001.pt")
    )
    assert convert(project, tmp_path / "model.onnx").pixels < 0.01
    assert_equals_deeplabcut(tmp_path / "model.onnx", project, video, tmp_path)
    content, frame = (tmp_path / "model.onnx").read_bytes(), np.random.default_rng(0).integers(255, size=(1, 64, 64, 3))
    half, exact = (OnnxRuntimeEngine(content, "cpu", half).infer(np.uint8(frame), 1)[0] for half in (True, False))
    assert 0 < np.median(abs(half - exact)[..., :2]) < 0.1 and abs(half - exact)[..., 2].max() < 0.01


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"method": "td"}, "top-down"),
        ({"metadata": {"individuals": ["a", "b"]}}, "multi-animal"),
        ({"metadata": {"bodyparts": list("uvwxyz")}}, "unclear.*u, v, w, x, y, z"),
        ({}, "would have to run code"),
    ],
)
def test_what_cannot_be_converted_is_refused(trained, tmp_path, change, cause):
    class Trap:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    snapshot = find_snapshot(next(trained.glob("model.deeplabcut-*")))
    YAML().dump(snapshot.settings | change, tmp_path / "pytorch_config.yaml")
    torch.save({"model": snapshot.read_weights() if change else Trap()}, tmp_path / "snapshot-1.pt")
    with pytest.raises(EyestreamError, match=cause):
        convert(tmp_path / "snapshot-1.pt", tmp_path / "model.onnx", naming=Naming())
    assert not (tmp_path / "ran").exists() and not (tmp_path / "model.onnx").exists()


def test_deeplabcut_takes_a_project_that_select_made(clip, tmp_path):
    from eyestream_selection.editor.frames import Frames
    from eyestream_selection.project import Project

    select([clip], tmp_path / "project", 5, method="uniform")
    frames = Frames(Project.open(tmp_path / "project"), None)
    for number in range(4):
        frames.accept(number, np.array(frames.frame(number)["points"], float))
    [(_, _, split)] = deeplabcut.create_training_dataset(str(tmp_path / "project" / "config.yaml"), userfeedback=False)
    assert sum(map(len, split)) == 4
