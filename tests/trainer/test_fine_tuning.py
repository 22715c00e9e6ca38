import numpy as np
import pandas as pd
import pytest
import torch

import eyestream
from clips import centres, command, write_probe_model
from eyestream import EyestreamError
from eyestream.inference.roles import Roles
from eyestream.video.encoding import write_video
from eyestream_selection.layout import NAMES
from eyestream_selection.project import Project, add_labelled
from eyestream_trainer import loop
from eyestream_trainer.compact import fine_tuning
from eyestream_trainer.distillation import distill
from eyestream_trainer.evaluation import evaluate, summarize
from eyestream_trainer.training import train
from projects import RING, digest, make_project, pick, rendered

LIDS = {"lid_left": "Lcorner", "lid_right": "Rcorner", "lid_top": "upper8", "lid_bottom": "lower8"}
PUPIL = {f"pupil_{name}": own for name, own in RING.items()}
LOWER_BY = 5  # this labeller's lower lid is not the bundled model's


def in_a_head(pictures):
    return np.pad(pictures, [(0, 0), (60, 172), (250, 102)], constant_values=110)


def head_project(path, count, seed):
    """Small eyes in large frames, with skipped points, and a keypoint that is on no shape."""
    pictures, points = rendered(count, seed=seed)
    points = np.hstack(
        [pick(points, [*LIDS.values(), *PUPIL.values()]), pick(points, ["upper3"]) - [0, 14]]
    ) + np.array([250, 60])
    points[:, 3, 1] += LOWER_BY
    points[::4, 0] = points[1::3, 5] = np.nan
    project = Project.create(path, [*LIDS, *PUPIL, "brow"])
    add_labelled(project, "head", in_a_head(pictures), points)
    return project


@pytest.fixture(scope="module", autouse=True)
def few_rendered_eyes():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fine_tuning, "_REHEARSAL_PICTURES", 200)
        yield


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    before = digest(head_project(folder / "project", 12, seed=0).path)
    train(folder / "project", folder / "model.onnx")
    assert digest(folder / "project") == before
    return folder / "model.onnx"


def test_a_fine_tuned_model_learns_the_projects_own_keypoints_and_frames_video_alike(tuned, tmp_path):
    [labels] = head_project(tmp_path / "unseen", 8, seed=1).labels()
    write_video(tmp_path / "head.mp4", [picture[..., 0] for picture in labels.pictures()], 30, options={"crf": "10"})
    eye = eyestream.track(tmp_path / "head.mp4", tmp_path / "out.zarr", model=tuned)["eye"]
    errors = np.nanmedian(np.linalg.norm(eye.keypoints.values - labels.points, axis=2), 0)
    assert list(eye.keypoint) == [*LIDS, *PUPIL, "brow"] and eye.attrs["crop"][2] < 300
    assert errors[:4].max() < 4 and errors[4:10].max() < 2.5 and errors[10] < 8  # lid points slide along their lid
    assert abs(np.median(eye.keypoints.values[:, 3, 1] - labels.points[:, 3, 1])) < LOWER_BY / 4


def test_a_fine_tuned_model_still_tracks_another_camera(tuned, tmp_path):
    make_project(tmp_path / "other", PUPIL, face=9, size=192)
    assert summarize(evaluate(tuned, tmp_path / "other")).within_2px.pupil_centre == 1


def test_labels_in_the_order_of_pylids_keep_that_order(tmp_path):
    halving = [8, 4, 12, 2, 6, 10, 14, 1, 3, 5, 7, 9, 11, 13, 15]
    make_project(
        tmp_path / "project", {n: n for n in NAMES} | {f"upper{i}": f"upper{n}" for i, n in enumerate(halving, 1)}
    )
    train(tmp_path / "project", tmp_path / "model.onnx", steps=1)
    assert evaluate(tmp_path / "model.onnx", tmp_path / "project").lid_keypoints.median() < 5.5
    assert evaluate("compact", tmp_path / "project").lid_keypoints.median() > 8


def test_a_stopped_run_resumes_to_the_same_model(tmp_path, monkeypatch):
    def stop(what, done, _):
        steps.append(done * (what == "training"))
        if steps == [0, 1, 2, 3, 4, 5]:
            raise KeyboardInterrupt

    monkeypatch.setattr(loop, "CHECKPOINT_STEPS", 4)
    project, steps = make_project(tmp_path / "project", count=4), []
    with pytest.raises(KeyboardInterrupt):
        train(project.path, tmp_path / "resumed.onnx", steps=6, on_step=stop)
    train(project.path, tmp_path / "resumed.onnx", steps=6, on_step=stop)
    train(project.path, tmp_path / "unbroken.onnx", steps=6)
    assert steps[6:] == [0, 5, 6] and not list(tmp_path.glob("*.pt"))
    assert (tmp_path / "resumed.onnx").read_bytes() == (tmp_path / "unbroken.onnx").read_bytes()


def test_what_cannot_be_trained_is_refused_before_training(tuned, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.optim, "Adam", None)
    project = make_project(tmp_path / "project", RING, count=2)
    probe = write_probe_model(tmp_path / "probe.onnx", Roles(tuple("abc"), pupil=tuple("abc")), np.eye(3, 2))
    for options, cause in [
        ({"start": tuned}, "config.yaml: its keypoints are top"),
        ({"start": probe}, "not the float file"),
    ]:
        with pytest.raises(EyestreamError, match=cause):
            train(project.path, tmp_path / "model.onnx", **options)
    with pytest.raises(EyestreamError, match="exists already"):
        train(project.path, tuned)


def test_a_student_agrees_with_its_teacher_on_frames_kept_out(tuned, clip, tmp_path):
    done = distill(tuned, [clip], tmp_path / "student.onnx", frames=120, steps=60)
    assert done.taught <= 100 and len(done.kept_out) == 20 and done.kept_out.pupil_centre.median() < 1
    teacher, student = (
        eyestream.track(clip, tmp_path / f"{m.stem}.zarr", model=m)["eye"] for m in (tuned, tmp_path / "student.onnx")
    )
    assert (
        list(student.keypoint) == list(teacher.keypoint) and np.nanmedian(abs(centres(student) - centres(teacher))) < 1
    )


def test_evaluation_gives_the_errors_that_were_put_in(tmp_path):
    turns, u = np.arange(6) * np.pi / 3, np.linspace(-1, 1, 5)
    pupil = np.column_stack([64 + 10 * np.cos(turns), 64 + 10 * np.sin(turns)])
    lids = [np.column_stack([64 + 50 * u, 64 + height * (1 - u**2)]) for height in (-20, 20)]
    points = np.vstack([pupil, lids[0][[0, 4]], lids[0][1:4], lids[1][1:4]])
    names = [
        *(f"pupil{i}" for i in range(6)),
        "Lcorner",
        "Rcorner",
        *(f"{lid}{i}" for lid in ("upper", "lower") for i in range(3)),
    ]
    project = Project.create(tmp_path / "project", names)
    labels = np.array([points] * 3)
    labels[:, :6] += [3, 4]
    labels[:, 9, 1] -= 6
    add_labelled(project, "flat", [np.full((128, 128), level, np.uint8) for level in (255, 254, 0)], labels)
    model = write_probe_model(tmp_path / "probe.onnx", project.roles(), points, size=None)
    make_project(tmp_path / "old", count=3)
    run = command("evaluate", model, project.path, "-o", tmp_path / "out", "--trained-on", tmp_path / "old")
    errors, summary = (pd.read_csv(tmp_path / "out" / name, index_col=0) for name in ("errors.csv", "summary.csv"))
    np.testing.assert_allclose(errors.iloc[0, :4], [5, 6 / 8, 5, 6], atol=0.02)
    assert 0.5 < errors.lid_surface.iloc[0] < 2 and errors.pupil_centre.iloc[2] == np.inf  # no answer on a black frame
    assert summary.within_10px.pupil_centre == 0.667 and "lid_hausdorff" in run.stdout
    assert len(list((tmp_path / "out").glob("*.png"))) == 3
    with pytest.raises(EyestreamError, match="--features vgg is unknown"):
        evaluate(model, project.path, trained_on=tmp_path / "old", features="vgg")
