"""What selecting and augmenting cost on large inputs, and what ten frames of one camera do to the others."""

import shutil

import typer

from benchmarks import WORK, meye, teacher
from benchmarks.accuracy import pupils, tracking
from benchmarks.clips import RATE, encoded, looped
from benchmarks.processes import EYESTREAM, timed

FOLDER = WORK / "adaptation"


def _show(what, *arguments):
    cost = timed(*EYESTREAM, *arguments)
    print(f"{what}: {cost.seconds:.0f} s, {cost.peak_mb:.0f} MB", flush=True)


def costs():
    """Choose 10 frames from an hour at 200 Hz, and 520 of the 18,720 augmentations of 520 frames."""
    clip = encoded("three-blinks.mp4", 400, "h264")
    hour = looped(clip, 3600 * RATE)
    for features in ("model", "resnet50"):
        _show(f"select, {features} features", "select", hour, "--project", FOLDER / features, "--features", features)
    varied = teacher.video(40, seed=2)  # the hour repeats its frames, so the cache spares most of ResNet's work there
    _show(
        "resnet50 features, no frame twice", "select", varied, "--project", FOLDER / "varied", "--features", "resnet50"
    )
    project = meye.write_project(
        FOLDER / "520", meye.with_pupils().query("kind == 'human'").sample(520, random_state=0)
    )
    _show("augment", "augment", project, "--target", looped(clip, 60_000))


def forgetting():
    """Fine-tune the bundled model on ten frames of a mouse that it has not seen, and score it on people."""
    project = meye.write_project(FOLDER / "ten", meye.with_pupils().query("subject == 9").sample(10, random_state=0))
    _show("train on ten frames", "train", project, "-o", FOLDER / "ten.onnx")
    tracking.OUTPUT.mkdir(parents=True, exist_ok=True)
    tracking.options["model"] = FOLDER / "ten.onnx"
    pupils.score_centres(with_peers=False)


def main(only: str = ""):
    """Run both parts, or the one named."""
    shutil.rmtree(FOLDER, ignore_errors=True)
    for part in (costs, forgetting):
        if only in ("", part.__name__):
            part()


if __name__ == "__main__":
    typer.run(main)
