import numpy as np
import pandas as pd
import pytest
import timm
import torch

from clips import command, remux, rewritten
from eyestream import EyestreamError
from eyestream.video.encoding import write_video
from eyestream_trainer.classifier.footage import read_labelled
from eyestream_trainer.classifier.network import Classifier
from eyestream_trainer.classifier.prediction import classify
from eyestream_trainer.classifier.spans import read_spans
from eyestream_trainer.classifier.training import ClassifierSettings, train_classifier
from projects import VIEW, make_clinic

TABLES = {
    "plain": "start,end,label\n0.5,1.25,patient\n61,62.5,screen\n",
    "spreadsheet": "Visit 3\n\nLabel;Start (ms);End (ms)\nPatient ;500;1250\n;;\nSCREEN;61000;62500\n",
    "clock": "begin;end;class\n00:00,5;00:01,25;patient\n01:01;0:01:02,5;screen\n",
    "elan": "gaze\t\t00:00:00.500\t0.5\t00:00:01.250\t1.25\t00:00:00.750\t0.75\tpatient\n"
    "gaze\t\t00:01:01.000\t61.0\t00:01:02.500\t62.5\t00:00:01.500\t1.5\tscreen\n",
    "elan by tier": "Begin Time - ss.msec\tEnd Time - ss.msec\tDuration - ss.msec\tgaze\n0.5\t1.25\t0.75\tpatient\n"
    "2.0\t3.0\t1.0\t\n61.0\t62.5\t1.5\tscreen\n",
    "boris": "Observation id,FPS,Subject,Behavior,Behavior type,Start (s),Stop (s),Duration (s),Comment start\n"
    "v3,30,doctor,patient,STATE,0.500,1.250,0.750,\nv3,30,doctor,nod,POINT,2.0,2.0,NA,\n"
    "v3,30,doctor,screen,STATE,61.000,62.500,1.500,\n",
    "boris events": "Observation id\tv3\n\nTime offset (s)\t0.0\n\n"
    "Time\tTotal length\tFPS\tSubject\tBehavior\tComment\tStatus\n"
    + "".join(f"{t}\t90.0\t30.0\tdoctor\t{b}\t\t{s}\n" for t, b, s in
              zip((0.5, 1.25, 61, 62.5), ["patient"] * 2 + ["screen"] * 2, ["START", "STOP"] * 2, strict=True)),
}  # fmt: skip


@pytest.mark.parametrize("kind", TABLES)
def test_every_kind_of_table_gives_the_same_spans(kind, tmp_path):
    (tmp_path / "spans.txt").write_text(TABLES[kind])
    assert [(s.start, s.end, s.label) for s in read_spans(tmp_path / "spans.txt")] == [
        (0.5, 1.25, "patient"),
        (61, 62.5, "screen"),
    ]


def test_one_of_several_tiers_must_be_chosen(tmp_path):
    (tmp_path / "elan.txt").write_text(
        "gaze\t\t0.5\t1.0\tpatient\nspeech\t\t0.7\t2.0\thello\ngaze\t\t1.0\t2.0\tscreen\n"
    )
    assert [span.label for span in read_spans(tmp_path / "elan.txt", "Gaze")] == ["patient", "screen"]
    with pytest.raises(EyestreamError, match="--tier: gaze, speech"):
        read_spans(tmp_path / "elan.txt")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("0.5,1.5,b", "line 3: its span overlaps that of .*line 2"),
        ("1.8,1.2,b", "line 3: a span must"),
        ("1,9,b", "line 3: it ends at 9 s"),
        ("1,soon,b", "line 3 has 'soon'"),
    ],
)
def test_a_bad_span_is_named_by_its_line(clip, tmp_path, row, cause):
    (tmp_path / "spans.csv").write_text(f"start,end,label\n0,1,a\n{row}\n")
    with pytest.raises(EyestreamError, match=cause):
        read_labelled(tmp_path / "spans.csv", [clip])


def test_frames_are_labelled_by_their_real_times_and_split_by_time(frames, tmp_path):
    write_video(tmp_path / "even.mp4", frames[:30], 10, "mjpeg", "yuvj420p")
    remux(
        tmp_path / "even.mp4",
        tmp_path / "gap.mp4",
        lambda ps: [rewritten(p, shift=20 * p.duration * (i >= 10)) for i, p in enumerate(ps)],
    )
    (tmp_path / "gap.csv").write_text("start,end,label\n0.5,3.2,blink\n")
    [video] = read_labelled(tmp_path / "gap.csv")
    assert video.numbers[video.labels == "blink"].tolist() == list(range(5, 12)) and set(video.labels) == {
        "blink",
        "other",
    }
    assert [part.numbers.tolist() for part in video.split()] == [list(range(20)), list(range(20, 30))]


@pytest.mark.parametrize(
    ("name", "last"),
    [("vgg16", (512, 512, 3, 3)), ("resnet18", (512, 512, 3, 3)), ("mobilenetv3_small_100", (576, 96, 1, 1))],
)
def test_only_the_last_convolution_and_the_head_learn(name, last):
    backbone, frames = timm.create_model(name), torch.randint(0, 256, (2, 64, 64, 3), dtype=torch.uint8)
    classifier = Classifier(backbone, 3, 64)
    assert [tuple(p.shape) for p in classifier.parameters() if p.requires_grad and p.ndim > 1] == [last, (3, last[0])]
    mean, deviation = (torch.tensor(backbone.pretrained_cfg[key]) for key in ("mean", "std"))
    expected = backbone.forward_features(((frames / 255 - mean) / deviation).permute(0, 3, 1, 2))
    torch.testing.assert_close(classifier.learner.tail(*classifier.activations(frames)), expected, atol=1e-4, rtol=1e-3)


def test_gaze_is_learnt_from_one_view_and_predicted_for_another_video(tmp_path):
    make_clinic(tmp_path / "clinic", seed=0)
    truth = make_clinic(tmp_path / "later", seed=1)
    scores = train_classifier(
        tmp_path / "clinic", tmp_path / "gaze.onnx", ClassifierSettings(crop=VIEW, size=96), steps=100
    )
    assert scores["balanced_accuracy"] > 0.95
    assert (
        command(
            "classify", "predict", tmp_path / "gaze.onnx", tmp_path / "later/visit.mp4", "-o", tmp_path / "out.csv"
        ).returncode
        == 0
    )
    frames, spans = pd.read_csv(tmp_path / "out.csv"), pd.read_csv(tmp_path / "out-spans.csv")
    assert (frames.label == truth).mean() > 0.9 and np.allclose(frames.p_patient + frames.p_screen, 1, atol=1e-4)
    assert np.repeat(spans.label, (10 * (spans.end - spans.start)).round()).tolist() == frames.label.tolist()
    with pytest.raises(EyestreamError, match="does not lie inside"):
        classify(tmp_path / "gaze.onnx", tmp_path / "later/visit.mp4", crop=(100, 0, 96, 96))
