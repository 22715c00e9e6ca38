"""A ResNet-50 in DeepLabCut, and converted, as int8, and distilled: speed and agreement on one video.

With a TensorFlow project from benchmarks/tensorflow_project.py in build/benchmarks/deeplabcut/tensorflow, that
network's agreement too.
"""

import contextlib
import io
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import typer

import eyestream
from benchmarks import DATA, teacher
from benchmarks.clips import looped
from benchmarks.processes import EYESTREAM, timed
from benchmarks.teacher import FOLDER
from eyestream_trainer.distillation import distill
from eyestream_trainer.dlc.conversion import convert
from eyestream_trainer.evaluation import evaluate, summarize

MODELS = {name: FOLDER / f"{name}.onnx" for name in ("float32", "int8", "distilled")}
_SECONDS, _LOOPED_FRAMES = 20, 30_000


def make_models():
    """Convert and distil the teacher, on other video than they are measured on."""
    snapshot, lesson = teacher.snapshot().path, teacher.video(40, seed=2)
    if not MODELS["float32"].exists():
        convert(snapshot, MODELS["float32"])
    if not MODELS["int8"].exists():
        print(convert(snapshot, MODELS["int8"], int8=[lesson]).int8, flush=True)
    if not MODELS["distilled"].exists():
        print(summarize(distill(MODELS["float32"], [lesson], MODELS["distilled"]).kept_out).to_string())


def _their_keypoints(folder):
    table = pd.read_hdf(next(folder.glob("*.h5")))
    return table.to_numpy().reshape(len(table), -1, 3)


def analyze(video, batch_size):
    """Return DeepLabCut's seconds, without its import, and its keypoints."""
    import deeplabcut

    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        started = time.perf_counter()
        deeplabcut.analyze_videos(FOLDER / "trained" / "config.yaml", [video], destfolder=folder, batch_size=batch_size)
        return time.perf_counter() - started, _their_keypoints(Path(folder))


def _track(video, model):
    """Return our seconds, without imports, and the result."""
    started = time.perf_counter()
    eye = eyestream.track(video, FOLDER / "out.zarr", model=model, overwrite=True)["eye"].to_dataset()
    return time.perf_counter() - started, eye.load()


def _differences(eye, theirs):
    return np.linalg.norm(eye.keypoints.values - theirs[..., :2], axis=2), abs(eye.likelihood.values - theirs[..., 2])


def speed():
    """Time both from Python, from the model file to the written result."""
    make_models()
    short, video = teacher.video(1, seed=1), teacher.video(_SECONDS, seed=1)
    _track(short, "compact")
    best = min((1, 2, 4, 8), key=lambda size: analyze(short, size)[0])
    their_s, theirs = analyze(video, best)
    print(f"analyze_videos, batch {best}: {len(theirs) / their_s:.2f} frames a second on {len(theirs)} frames")
    results = {}
    for name, model in MODELS.items():
        seconds, eye = _track(video, model)
        teachers = results.setdefault("teacher", eye)
        pixels, likelihood = _differences(eye, theirs)
        centres = np.hypot(eye.pupil_x - teachers.pupil_x, eye.pupil_y - teachers.pupil_y).median()
        print(
            f"{name}: {len(theirs) / seconds:.2f} a second, {their_s / seconds:.2f}x; keypoints differ by median "
            f"{np.median(pixels):.2g} px, at most {pixels.max():.2g}; likelihoods by at most {likelihood.max():.2g}; "
            f"pupil centres by median {centres:.2f} px"
        )
    seconds, _ = _track(looped(video, _LOOPED_FRAMES), MODELS["distilled"])
    rate = _LOOPED_FRAMES / seconds
    print(
        f"distilled, on the video looped to {_LOOPED_FRAMES:,} frames: {rate:,.0f} a second, "
        f"{rate * their_s / len(theirs):.0f}x"
    )


def tensorflow():
    """Compare the snapshot and the exported graph with what DeepLabCut's TensorFlow engine found."""
    project = FOLDER / "tensorflow"
    for source in [*project.glob("dlc-models/*/*/train/*.index"), *project.glob("exported-models/*/*.pb")]:
        convert(source, FOLDER / "tensorflow.onnx", overwrite=True)
        _, eye = _track(teacher.video(1, seed=1), FOLDER / "tensorflow.onnx")
        pixels, likelihood = _differences(eye, _their_keypoints(project))
        print(
            f"{source.name}: keypoints differ by at most {pixels.max():.2g} px, likelihoods by {likelihood.max():.2g}"
        )


def fine_tuning():
    """Fine-tune the compact network on two mice of a real project, and score it on the third."""
    source = DATA / "formats" / "dlc-project"
    for name, pattern in (("two-mice", "*Mouse[12]"), ("third-mouse", "*Mouse3")):
        for folder in source.glob(f"labeled-data/{pattern}"):
            shutil.copytree(
                folder, FOLDER / name / "labeled-data" / folder.name, copy_function=shutil.copyfile, dirs_exist_ok=True
            )
        shutil.copyfile(source / "config.yaml", FOLDER / name / "config.yaml")
    cost = timed(*EYESTREAM, "train", FOLDER / "two-mice", "-o", FOLDER / "mice.onnx", "--overwrite")
    print(f"Fine-tuning: {cost.seconds:.0f} s, {cost.peak_mb:.0f} MB")
    for model in ("compact", FOLDER / "mice.onnx"):
        print(f"{model}\n{summarize(evaluate(model, FOLDER / 'third-mouse')).round(2).to_string()}")


def main(only: str = ""):
    """Run every part, or the one named."""
    for part in (speed, tensorflow, fine_tuning):
        if only in ("", part.__name__):
            part()


if __name__ == "__main__":
    typer.run(main)
