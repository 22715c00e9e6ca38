import zipfile

import cv2
import numpy as np
import onnx
import pandas as pd
import pytest
import torch

from eyestream.inference.engine import start_engine
from eyestream.inference.model import load_model
from eyestream.inference.openvino_engine import OpenVinoEngine
from eyestream_selection.layout import ROLES
from eyestream_trainer import loop
from eyestream_trainer.compact.augmentation import augment, random_views
from eyestream_trainer.compact.examples import VALIDATION_SUBJECTS, read_meye, render_examples
from eyestream_trainer.compact.export import as_onnx, read_network
from eyestream_trainer.compact.loss import drift, losses
from eyestream_trainer.compact.network import CompactNetwork
from eyestream_trainer.compact.rebuild import rebuild
from eyestream_trainer.compact.self_labelling import label_lids
from eyestream_trainer.compact.training import Recipe, finish, train


@pytest.fixture(scope="module")
def examples():
    return render_examples(range(100))


def test_labels_follow_the_picture_through_augmentation(examples):
    marked = examples[examples["has_eye"] & (abs(examples["pupil_centre"] - 64) < 20).all(1)].copy()
    y, x = np.mgrid[:128, :128]
    for example in marked:
        example["picture"] = 255 * (np.hypot(x - example["pupil_centre"][0], y - example["pupil_centre"][1]) < 5)
    batch = augment(marked, random_views(rng := np.random.default_rng(0), np.ones(len(marked)), turned=True), rng)
    for frame, pupil, lids in zip(batch.frames[:, 0], batch.pupil, batch.lids, strict=True):
        np.testing.assert_allclose(
            np.argwhere(frame.numpy() > frame.max().item() / 2).mean(0)[::-1], pupil.mean(0), atol=0.6
        )
        axis, gap = lids[0, -1] - lids[0, 0], lids[1, 8] - lids[0, 8]
        assert axis[0] >= 0 and axis[0] * gap[1] - axis[1] * gap[0] >= -1e-3


def test_training_learns_and_exports_what_it_learnt(examples, tmp_path):
    recipe = Recipe(steps=300, batch=16)
    network = train(examples, examples[:0], recipe, tmp_path / "checkpoint.pt").eval()
    batch = augment(examples, random_views(rng := np.random.default_rng(1), np.ones(len(examples))), rng)
    assert (
        losses(network.predict(batch.frames), batch)["lids"]
        < 0.85 * losses(CompactNetwork().predict(batch.frames), batch)["lids"]
    )

    onnx.save(as_onnx(network, ROLES), tmp_path / "model.onnx")
    frames, model = batch.frames.permute(0, 2, 3, 1).byte(), load_model(tmp_path / "model.onnx")
    np.testing.assert_allclose(
        OpenVinoEngine(model.content, "float32", 1).infer(frames.numpy(), 32)[0], network(frames)[0].detach(), atol=0.01
    )
    assert b".py" not in model.content
    torch.testing.assert_close(read_network(model)(frames), network(frames), atol=0.01, rtol=0)


def test_a_resumed_run_equals_an_unbroken_one(examples, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_STEPS", 4)
    recipe = Recipe(steps=6, batch=6)
    unbroken, resumed = (train(examples, examples[:8], recipe, tmp_path / "checkpoint.pt") for _ in range(2))
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict(), rtol=0, atol=0)


def test_model_labelled_lids_lie_on_the_rendered_ones(examples):
    lids = label_lids(read_network(load_model()), examples, np.random.default_rng(0))
    labelled = np.isfinite(lids[:, 0, 0, 0])
    assert not labelled[~examples["has_eye"]].any() and labelled[examples["pupil_visible"] > 0.9].mean() > 0.6
    miss, along = lids - examples["lids"], np.gradient(examples["lids"], axis=2)
    across = (miss[..., 0] * along[..., 1] - miss[..., 1] * along[..., 0]) / np.linalg.norm(along, axis=3)
    assert np.median(abs(across[labelled])) < 2


def test_the_rebuild_command_writes_a_float_and_an_int8_model(tmp_path):
    rebuild(output=tmp_path / "model.onnx", work=tmp_path, pictures=40, steps=3, batch=8)
    assert start_engine(load_model(tmp_path / "model.onnx"), "cpu", 1).precision == "int8"


def test_finishing_moves_a_network_towards_its_teacher(examples, tmp_path):
    teacher, network = read_network(load_model()), train(examples, examples, Recipe(20, 16), tmp_path / "first.pt")
    frames = augment(examples, random_views(rng := np.random.default_rng(1), np.ones(len(examples))), rng).frames
    before = drift(network.predict(frames), teacher.predict(frames))
    finish(network, teacher, (examples, examples), Recipe(400, 16), tmp_path / "second.pt")
    assert drift(network.predict(frames), teacher.predict(frames)) < 0.98 * before


def test_a_network_of_another_width_is_read_back(tmp_path):
    onnx.save(as_onnx(CompactNetwork(width=32), ROLES), tmp_path / "model.onnx")
    assert read_network(load_model(tmp_path / "model.onnx")).with_outputs(torch.eye(49)).width == 32


def test_validation_subjects_are_kept_out(data):
    labels = pd.read_csv(data / "train" / "meye" / "labels.csv")
    trained_on = {picture.tobytes() for picture in read_meye(data / "train" / "meye")["picture"]}
    with zipfile.ZipFile(data / "train" / "meye" / "images.zip") as archive:
        for row in labels.groupby("subject").head(3).itertuples():
            picture = cv2.imdecode(np.frombuffer(archive.read(row.image), np.uint8), cv2.IMREAD_GRAYSCALE)
            shrunk = cv2.resize(picture, (128, 128), interpolation=cv2.INTER_AREA)
            assert (shrunk.tobytes() in trained_on) == (row.subject not in VALIDATION_SUBJECTS)
