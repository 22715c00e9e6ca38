"""The commands and functions that no other benchmark times, on a small and on a large input."""

import shutil
import timeit
from functools import partial

import numpy as np
import pandas as pd

import eyestream
from benchmarks import WORK, meye
from benchmarks.analysis import lively_hour
from benchmarks.clips import RATE, encoded, looped
from benchmarks.processes import EYESTREAM, timed, track
from benchmarks.scaling import neon_recording
from eyestream_trainer.classifier.prediction import classify
from eyestream_trainer.classifier.training import train_classifier
from eyestream_trainer.evaluation import evaluate

FOLDER = WORK / "commands"


def _show(what, function, *command):
    cost = timed(*EYESTREAM, *command, "--overwrite") if command else None
    as_command = f"{cost.seconds:.1f} s, {cost.peak_mb:.0f} MB" if cost else ""
    print(f"| {what} | {as_command} | {timeit.timeit(function, number=1):.2f} s |", flush=True)


def results(size, store):
    """Time what starts from a result, or from its exports."""
    out, eye = FOLDER / size, eyestream.open(store)["left"].to_dataset()
    out.mkdir()
    _show(f"summarize_blinks, {size}", partial(eyestream.summarize_blinks, store))
    _show(f"clean_pupil, {size}", partial(eyestream.clean_pupil, store))
    _show(f"lid_curves of 10 points, {size}", partial(eyestream.lid_curves, eye, 10))
    report = partial(eyestream.write_report, [store], out / "report.html", overwrite=True)
    _show(f"report, {size}", report, "report", store, "-o", out / "report.html")
    print(f"| the report's file, {size} | {(out / 'report.html').stat().st_size / 1e6:.1f} MB | |")
    export = partial(eyestream.export_result, store, "dlc", out / "dlc.h5", overwrite=True)
    _show(f"export to .h5, {size}", export, "export", store, "--to", "dlc", "-o", out / "dlc.h5")
    table, fitted = next(out.glob("*.h5")), out / "fitted.zarr"
    fit = partial(eyestream.fit, table, fitted, fps=RATE, overwrite=True)
    _show(f"fit, {size}", fit, "fit", table, "--fps", RATE, "-o", fitted)
    pd.DataFrame({"time": eye.time, "openness": eye.aperture}).to_csv(out / "openness.csv", index=False)
    _show(f"read_openness, {size}", partial(eyestream.read_openness, out / "openness.csv"))


def classes(seconds):
    """Time a classifier's training and prediction on a video whose class changes every second."""
    video = looped(encoded("core-400-b.avi", 400, "h264"), seconds * RATE, FOLDER / f"{seconds}.mp4")
    starts, spans, model = np.arange(0, seconds, 2), video.with_suffix(".csv"), video.with_suffix(".onnx")
    pd.DataFrame({"start": starts, "end": starts + 1, "label": "a"}).to_csv(spans, index=False)
    train = partial(train_classifier, spans, model, overwrite=True)
    _show(f"classify train, {seconds} s", train, "classify", "train", spans, "-o", model)
    predict = partial(classify, model, video)
    _show(f"classify predict, {seconds} s", predict, "classify", "predict", model, video, "-o", FOLDER / "classes.csv")


def labels(count):
    """Time the evaluation of a project."""
    project = meye.write_project(FOLDER / f"labels-{count}", meye.with_pupils().sample(count, random_state=0))
    score = partial(evaluate, "compact", project)
    _show(f"evaluate, {count} images", score, "evaluate", "compact", project, "-o", FOLDER / "evaluation")


if __name__ == "__main__":
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir()
    print("| What | Command | Python, after imports |")
    track(neon_recording(3 * RATE), output=FOLDER / "seconds.zarr")
    results("3 s", FOLDER / "seconds.zarr")
    results("an hour", lively_hour(FOLDER / "hour.zarr"))
    for count in (20, 2000):
        labels(count)
    for seconds in (6, 60):
        classes(seconds)
