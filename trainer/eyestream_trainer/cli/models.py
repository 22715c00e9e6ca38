"""The commands that make and judge keypoint models."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from eyestream.cli.options import (
    Device,
    Inputs,
    MorePaths,
    Output,
    Overwrite,
    ProjectPath,
    RoleOptions,
    Seed,
    following,
    parse_roles,
)
from eyestream.cli.steps import step_bar
from eyestream.errors import needing
from eyestream_selection.cli import FeatureKind

if TYPE_CHECKING:
    import pandas as pd

Steps = Annotated[int | None, Option(min=1, help="How long to train.")]
Start = Annotated[str | None, Option("--from", metavar="MODEL", help="The model to fine-tune.")]
SecondModel = Annotated[str | None, Option(metavar="FILE", help="A lid model, if MODEL finds only the pupil.")]


def print_table(table: "pd.DataFrame") -> None:
    """Print figures to three digits."""
    typer.echo(table.to_string(float_format="{:.3g}".format, na_rep=""))


def train(
    project: ProjectPath,
    output: Output = Path("model.onnx"),
    net: Annotated[str, Option(help="compact, or one of DeepLabCut's, such as resnet_50.")] = "compact",
    backbone: Annotated[str | None, Option(metavar="TIMM_NAME", help="Another backbone for DeepLabCut's net.")] = None,
    start: Start = None,
    steps: Steps = None,
    learning_rate: float | None = None,
    seed: Seed = 0,
    role: RoleOptions = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a model on a project's labels.

    Running the same command again resumes a run that was stopped.
    """
    with needing("Training", "train"):
        from eyestream_trainer import training
    with step_bar() as on_step:
        roles = training.train(
            project,
            output,
            net=net,
            backbone=backbone,
            start=start,
            steps=steps,
            learning_rate=learning_rate,
            seed=seed,
            naming=parse_roles(role),
            overwrite=overwrite,
            on_step=on_step,
        )
    typer.echo(f"{roles}\nWrote {output}. Use it with: eyestream track INPUT --model {output}")


def convert(
    source: Annotated[Path, Argument(metavar="DLC_MODEL", help="A project, a snapshot or an exported model.")],
    more: MorePaths = None,
    output: Output = Path("model.onnx"),
    int8: Annotated[
        list[Path] | None, Option(metavar="INPUT...", help="Also write a faster int8 file, calibrated on this video.")
    ] = None,
    role: RoleOptions = None,
    overwrite: Overwrite = False,
) -> None:
    """Turn a DeepLabCut model into one that `track` runs."""
    with needing('Converting (or, for TensorFlow models, the "tf" extra)', "dlc"):
        from eyestream_trainer.dlc import conversion
    with step_bar() as on_step:
        videos = following(int8, more, "--int8")
        done = conversion.convert(
            source, output, naming=parse_roles(role), int8=videos, overwrite=overwrite, on_step=on_step
        )
    typer.echo(f"Converted {done.snapshot}\n{done.roles}")
    typer.echo(f"Largest difference from the source network: {done.pixels:.2g} px, {done.likelihood:.2g} in likelihood")
    if done.int8:
        typer.echo(
            f"int8 is {done.int8.speed_up:.1f} times as fast on this CPU; keypoints move by "
            f"{done.int8.median_px:.2f} px (median), {done.int8.p95_px:.2f} px (95th percentile)"
        )
    typer.echo(f"Wrote {output}")


def distill(
    model: Annotated[str, Argument(metavar="MODEL", help="The slow model, as an ONNX file.")],
    inputs: Inputs,
    output: Output = Path("model.onnx"),
    lids: SecondModel = None,
    frames: Annotated[int | None, Option(help="How many frames the slow model answers.")] = None,
    steps: Steps = None,
    seed: Seed = 0,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Teach the fast network a slow model's answers on your video."""
    with needing("Distilling", "train"):
        from eyestream_trainer import distillation, evaluation
    with step_bar() as on_step:
        done = distillation.distill(
            [model, lids] if lids else model,
            inputs,
            output,
            frames=frames or distillation.FRAMES,
            steps=steps or distillation.STEPS,
            seed=seed,
            device=device,
            overwrite=overwrite,
            on_step=on_step,
        )
    typer.echo(f"Taught on {done.taught} frames. Differences from {model} on {len(done.kept_out)} that were kept out:")
    print_table(evaluation.summarize(done.kept_out))
    typer.echo(f"Wrote {output}")


def evaluate(
    model: Annotated[str, Argument(metavar="MODEL", help="An ONNX file, or compact.")],
    project: ProjectPath,
    output: Annotated[Path, Option("--output", "-o", help="A folder for the tables and plots.")] = Path("evaluation"),
    lids: SecondModel = None,
    trained_on: Annotated[
        Path | None, Option(metavar="PROJECT", help="Also plot error against distance from this project's frames.")
    ] = None,
    features: FeatureKind = "model",
    device: Device = "auto",
    role: RoleOptions = None,
    overwrite: Overwrite = False,
) -> None:
    """Measure a model's errors against a project's labels."""
    with needing("Evaluating", "train"):
        from eyestream_trainer import evaluation
    with step_bar() as on_step:
        errors = evaluation.evaluate(
            [model, lids] if lids else model,
            project,
            output,
            trained_on=trained_on,
            features=features,
            naming=parse_roles(role),
            device=device,
            overwrite=overwrite,
            on_step=on_step,
        )
    print_table(evaluation.summarize(errors))
    typer.echo(f"Wrote the tables and plots to {output}")
