"""The pupil's centre and size against labels. A labelled frame with no answer is a miss."""

import zipfile

import numpy as np
import pandas as pd

from benchmarks import DATA, peers
from benchmarks.accuracy.tracking import OUTPUT, draw_worst, grey_frames, options, tracked
from eyestream.inference.model import DEFAULT_MODEL, load_model
from eyestream_trainer.compact.examples import VALIDATION_SUBJECTS

SOURCES = {
    name: DATA / "eval" / name / ("images" if name == "itmo" else "eye.mp4")
    for name in ("dikablis", "giw", "lpw", "itmo")
}


def _labels(name):
    return pd.read_csv(DATA / "eval" / name / "labels.csv")


def _centres(eye):
    return np.column_stack([eye.pupil_x, eye.pupil_y])


def _errors(centres, labels):
    """Return each frame's error: NaN where it has no label, infinite where it has no answer."""
    errors = np.linalg.norm(centres - labels[["pupil_x", "pupil_y"]].to_numpy(), axis=1)
    return np.where(labels.pupil_x.isna(), np.nan, np.nan_to_num(errors, nan=np.inf))


def _within(errors):
    return [100 * np.mean(errors[~np.isnan(errors)] <= limit) for limit in (2, 5)]


def score_centres(with_peers):
    """Print the share of centres within 2 and 5 px, per set and tracker."""
    print("Pupil centres within 2 px / 5 px, %\n" + " " * 14 + "".join(f"{name:>14}" for name in [*SOURCES, "mean"]))
    for tracker in (*peers.NAMES * with_peers, "eyestream"):
        scores = []
        for name, source in SOURCES.items():
            if tracker == "eyestream":
                errors = _errors(_centres(tracked(source)), _labels(name))
                draw_worst(name, source, errors, _labels(name)[["pupil_x", "pupil_y"]].to_numpy())
            else:
                detect = peers.detector(tracker)
                errors = _errors(np.array([detect(frame)[:2] for frame in grey_frames(source)]), _labels(name))
            scores.append(_within(errors))
        print(
            f"{tracker:14}" + "".join(f"{near:8.1f} /{far:5.1f}"[-14:] for near, far in [*scores, np.mean(scores, 0)])
        )
    errors = np.concatenate([_errors(_centres(tracked(source)), _labels(name)) for name, source in SOURCES.items()])
    print(f"Reported pupils more than 10 px off: {np.mean(errors[np.isfinite(errors)] > 10):.2%}")
    for name in ("dikablis", "itmo"):
        relative = tracked(SOURCES[name]).pupil_major.values / _labels(name).pupil_major - 1
        print(f"Major axis on {name}: median error {relative.abs().median():.2%}, median bias {relative.median():+.2%}")


def score_held_out_subjects():
    """Print the same for the MEYE subjects that training never saw, outside blinks."""
    labels, mice = pd.read_csv(DATA / "train" / "meye" / "labels.csv"), []
    with zipfile.ZipFile(DATA / "train" / "meye" / "images.zip") as archive:
        for subject in VALIDATION_SUBJECTS:
            own = labels[labels.subject == subject].sort_values("image")
            archive.extractall(OUTPUT / "meye", own.image)
            source = OUTPUT / "meye" / str(subject)
            errors = np.where(own.blink, np.nan, _errors(_centres(tracked(source)), own))
            draw_worst(f"meye-{subject}", source, errors, own[["pupil_x", "pupil_y"]].to_numpy())
            mice += [errors] * own.kind.iloc[0].startswith("mouse")
            print("MEYE subject {} ({}): {:.1f} / {:.1f}".format(subject, own.kind.iloc[0], *_within(errors)))
    print("All held-out mice: {:.1f} / {:.1f}".format(*_within(np.concatenate(mice))))


def compare_precisions():
    """Print how far the int8 file's answers lie from the float file's."""
    alone = OUTPUT / "float-only.onnx"
    alone.write_bytes(load_model(options.get("model", DEFAULT_MODEL)).content)
    for name, source in SOURCES.items():
        int8, exact = tracked(source), tracked(source, model=alone)
        centres = np.nanmedian(np.linalg.norm(_centres(int8) - _centres(exact), axis=1))
        keypoints = np.median(np.linalg.norm(int8.keypoints - exact.keypoints, axis=2)[exact.likelihood.values > 0.6])
        print(f"int8 against float on {name}, median: pupil centre {centres:.3f} px, keypoints {keypoints:.3f} px")
