"""`eyestream classify`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from eyestream.cli.options import Crop, Device, Output, Overwrite, Seed, new_app, parse_crop
from eyestream.cli.steps import step_bar
from eyestream.errors import needing
from eyestream_trainer.cli.models import Steps

if TYPE_CHECKING:
    from eyestream_trainer.classifier.training import ClassifierSettings

Backbone = Annotated[str | None, Option(metavar="TIMM_NAME|FOLDER", help="The classifier's backbone, such as vgg16.")]
Size = Annotated[int | None, Option(help="The side of the square that the classifier sees; 224 by default.")]
Tier = Annotated[str | None, Option(help="Which ELAN tier or BORIS subject to read.")]
Rest = Annotated[str | None, Option(metavar="LABEL", help="The class of frames outside every span.")]
Rate = Annotated[float | None, Option(help="The frame rate, for images and for videos whose header is wrong.")]

app = new_app(help="Learn and predict a class for each frame, such as where a person is looking.")


def classifier_settings(crop: str | None, **options: Any) -> "ClassifierSettings":
    """Return the settings for the options that were given."""
    from eyestream_trainer.classifier.training import ClassifierSettings

    return ClassifierSettings(crop=parse_crop(crop), **{name: v for name, v in options.items() if v is not None})


@app.command()
def train(
    spans: Annotated[Path, Argument(metavar="SPANS", help="A table of labelled time spans, or a folder of them.")],
    video: Annotated[list[Path] | None, Option(help="The video, unless it lies beside the table.")] = None,
    output: Output = Path("classifier.onnx"),
    crop: Crop = None,
    tier: Tier = None,
    rest: Rest = None,
    fps: Rate = None,
    backbone: Backbone = None,
    size: Size = None,
    frames: Annotated[int | None, Option(help="Train on at most this many frames; 6,000 by default.")] = None,
    steps: Steps = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Train on the first two thirds of each video, and test on the rest."""
    with needing("Training a classifier", "train"):
        from eyestream_trainer.classifier.training import STEPS, train_classifier
    settings = classifier_settings(
        crop, videos=video, tier=tier, rest=rest, fps=fps, backbone=backbone, size=size, frames=frames
    )
    with step_bar() as on_step:
        scores = train_classifier(
            spans, output, settings, steps=steps or STEPS, seed=seed, overwrite=overwrite, on_step=on_step
        )
    typer.echo(
        "On the last third: " + ", ".join(f"{name.replace('_', ' ')} {value:.3f}" for name, value in scores.items())
    )
    typer.echo(f"Wrote {output}")


@app.command()
def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="What `classify train` or a federation wrote.")],
    video: Annotated[Path, Argument(metavar="VIDEO")],
    output: Output = Path("classes.csv"),
    crop: Crop = None,
    fps: Rate = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Write each frame's class probabilities, and beside them the spans of each class."""
    from eyestream_trainer.classifier.prediction import classify

    with step_bar() as on_step:
        frames, spans = classify(
            model, video, output, crop=parse_crop(crop), fps=fps, device=device, overwrite=overwrite, on_step=on_step
        )
    if lost := (frames.label == "").sum():
        typer.echo(f"note: {lost:,} frames could not be decoded, and have no class", err=True)
    typer.echo(f"Wrote {len(frames):,} frames to {output}, and {len(spans):,} spans beside it")
