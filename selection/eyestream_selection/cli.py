"""The commands that choose and label frames: argument parsing and printing only."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from eyestream.cli import options
from eyestream.cli.options import Crop, Inputs, Models, MorePaths, ProjectPath, RoleOptions, Rotate, Seed
from eyestream.cli.steps import step_bar
from eyestream.errors import needing

FeatureKind = Annotated[str, Option(metavar="model|resnet50|FOLDER", help="What frames are compared by.")]


def select(
    inputs: Inputs,
    project: Annotated[Path, Option(metavar="DIR", help="The DeepLabCut project to make or to add to.")],
    n: Annotated[int, Option("-n", help="How many frames.")] = 10,
    method: Annotated[str, Option(metavar="guided|random|nearest|uniform")] = "guided",
    model: Models = None,
    features: FeatureKind = "model",
    old: Annotated[
        list[Path] | None, Option(metavar="PROJECT", help="Labelled frames that the model has learnt.")
    ] = None,
    crop: Crop = None,
    rotate: Rotate = "auto",
    role: RoleOptions = None,
    seed: Seed = 0,
) -> None:
    """Choose the frames that are most worth labelling."""
    with needing("Selecting frames", "train"), step_bar() as on_step:
        from eyestream_selection import selecting

        images = selecting.select(
            inputs,
            project,
            n,
            method=method,
            model=model or "compact",
            features=features,
            old=old or (),
            crop=options.parse_crop(crop),
            rotate=rotate,
            naming=options.parse_roles(role),
            seed=seed,
            on_step=on_step,
        )
    typer.echo(
        f"Added {len(images)} frames with drafts; {selecting.MAP_FILE} shows them. Next: eyestream label {project}"
    )


def label(
    project: ProjectPath,
    port: Annotated[int, Option(min=0, max=65535, help="On this machine only; 0 takes a free one.")] = 0,
    browser: Annotated[bool, Option(help="Open the page in the default browser.")] = True,
    role: RoleOptions = None,
) -> None:
    """Correct and accept a project's drafts in the browser."""
    with needing("Labelling", "train"):
        from eyestream_selection.editor import server

    def announce(address: str) -> None:
        typer.echo(f"Label at {address}\nEach frame is saved as you accept it. Press Ctrl-C here when you are done.")
        if browser:
            typer.launch(address)

    server.label(project, port=port, naming=options.parse_roles(role), on_ready=announce)


def augment(
    project: ProjectPath,
    target: Annotated[list[Path], Option(metavar="INPUT...", help="Recordings of the camera to adapt to.")],
    more: MorePaths = None,
    n: Annotated[int | None, Option("-n", help="How many; by default as many as there are labelled frames.")] = None,
    method: Annotated[str, Option(metavar="guided|random|nearest")] = "guided",
    model: Annotated[str, Option(metavar="NAME|FILE", help="The model that will be fine-tuned.")] = "compact",
    features: FeatureKind = "model",
    scene: Annotated[list[Path] | None, Option(help="A scene video or pictures, to reflect in the eye.")] = None,
    seed: Seed = 0,
) -> None:
    """Add perturbed copies of labelled frames that resemble a new camera's."""
    with needing("Augmenting", "train"), step_bar() as on_step:
        from eyestream_selection import augmenting

        images = augmenting.augment(
            project,
            options.following(target, more, "--target"),
            n,
            method=method,
            model=model,
            features=features,
            scenes=scene or (),
            seed=seed,
            on_step=on_step,
        )
    typer.echo(f"Wrote {len(images)} augmentations to {images[0].parent}. `eyestream train` uses them with the labels.")
