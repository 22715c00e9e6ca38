"""`eyestream federate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from eyestream.cli.options import Crop, Overwrite, RoleOptions, Seed, new_app, parse_roles
from eyestream.cli.steps import step_bar
from eyestream.errors import needing
from eyestream_trainer.cli.classify import Backbone, Rate, Rest, Size, Tier, classifier_settings
from eyestream_trainer.cli.models import Start, print_table

if TYPE_CHECKING:
    from eyestream_trainer.federation.averaging import Privacy
    from eyestream_trainer.federation.sites import SiteSettings

Folder = Annotated[Path, Option("--output", "-o", help="The folder to write into.")]
Rounds = Annotated[int, Option(min=1, help="How many times the weights are averaged.")]
RoundSteps = Annotated[int, Option(min=1, help="Steps of training at each site in each round.")]
Clip = Annotated[float | None, Option(help="Differential privacy: the largest norm of a site's update.")]
Noise = Annotated[float, Option(help="Differential privacy: the noise on the sum of updates, in multiples of --clip.")]
_SITE_HELP = "A DeepLabCut project, or a table of labelled spans or a folder of them."

app = new_app(help="Train one model across sites that share no video.")


def _site_settings(start: str | None, role: list[str] | None, crop: str | None, **options: Any) -> "SiteSettings":
    from eyestream_trainer.federation.sites import SiteSettings

    return SiteSettings(start or "compact", parse_roles(role), classifier_settings(crop, **options))


def _privacy(clip: float | None, noise: float) -> "Privacy | None":
    from eyestream_trainer.federation.averaging import Privacy

    return Privacy(clip or 0, noise) if clip is not None or noise else None


@app.command()
def keys(
    sites: Annotated[list[str], Argument(metavar="NAME...", help="A name for each site.")],
    output: Folder = Path("keys"),
    host: Annotated[list[str] | None, Option(help="A name or address by which sites reach the server.")] = None,
) -> None:
    """Make the server's certificate and a key for each site."""
    with needing("Federating", "federated"):
        from eyestream_trainer.federation.keys import make_keys
    for folder in make_keys(output, sites, *([host] if host else [])):
        typer.echo(f"Wrote {folder}: for {folder.name} alone, by a channel that you trust")


@app.command()
def serve(
    keys: Annotated[Path, Option(help="The server's folder from `federate keys`.")],
    output: Folder,
    rounds: Rounds = 4,
    steps: RoundSteps = 100,
    host: Annotated[str, Option(help="The address to listen on; 0.0.0.0 lets other machines in.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535)] = 9092,
    wait: Annotated[float, Option(metavar="S", help="Start without missing sites after this long.")] = 600,
    timeout: Annotated[
        float, Option(metavar="S", min=1, help="Leave out a site that takes longer over a round.")
    ] = 3600,
    clip: Clip = None,
    noise: Noise = 0,
    backbone: Backbone = None,
    seed: Seed = 0,
) -> None:
    """Run the server.

    Running the same command again goes on from the last round.
    """
    with needing("Federating", "federated"):
        from eyestream_trainer.federation import serving
    plan = serving.Plan(
        rounds=rounds, steps=steps, privacy=_privacy(clip, noise), wait=wait, timeout=timeout, seed=seed
    )
    print_table(serving.serve(keys, output, plan, host=host, port=port, backbone=backbone))
    typer.echo(f"Wrote {output / 'model.onnx'}")


@app.command()
def join(
    site: Annotated[Path, Argument(metavar="SITE", help=_SITE_HELP)],
    keys: Annotated[Path, Option(help="This site's folder from `federate keys`.")],
    output: Folder,
    server: Annotated[str, Option(metavar="HOST:PORT")] = "127.0.0.1:9092",
    wait: Annotated[float, Option(metavar="S", help="Give up when the server is away for this long.")] = 3600,
    clip: Clip = None,
    epsilon: Annotated[
        float | None, Option(help="Differential privacy: add noise here, for this epsilon a round.")
    ] = None,
    start: Start = None,
    role: RoleOptions = None,
    crop: Crop = None,
    tier: Tier = None,
    rest: Rest = None,
    fps: Rate = None,
    backbone: Backbone = None,
    size: Size = None,
    overwrite: Overwrite = False,
) -> None:
    """Take part as a site, and then fine-tune the federation's model here."""
    with needing("Federating", "federated"):
        import pandas as pd

        from eyestream_trainer.federation import joining
    settings = _site_settings(start, role, crop, tier=tier, rest=rest, fps=fps, backbone=backbone, size=size)
    privacy = None if clip is None and epsilon is None else joining.LocalPrivacy(clip or 0, epsilon or 0)
    scores = joining.join(site, server, keys, output, settings, privacy=privacy, wait=wait, overwrite=overwrite)
    print_table(pd.DataFrame(scores).T)
    typer.echo(f"Wrote both models to {output}")


@app.command()
def simulate(
    sites: Annotated[list[Path], Argument(metavar="SITE...", help=_SITE_HELP)],
    output: Folder,
    outside: Annotated[
        Path | None, Option(help="A site that is only scored on; by default the last of three or more.")
    ] = None,
    rounds: Rounds = 4,
    steps: RoundSteps = 100,
    clip: Clip = None,
    noise: Noise = 0,
    start: Start = None,
    role: RoleOptions = None,
    crop: Crop = None,
    tier: Tier = None,
    rest: Rest = None,
    fps: Rate = None,
    backbone: Backbone = None,
    size: Size = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
) -> None:
    """Compare six ways of training together, on this machine."""
    with needing("Federating", "federated"):
        from eyestream_trainer.federation import simulation
    settings = _site_settings(start, role, crop, tier=tier, rest=rest, fps=fps, backbone=backbone, size=size)
    with step_bar() as on_step:
        results = simulation.simulate(
            sites,
            output,
            settings,
            outside=outside,
            rounds=rounds,
            steps=steps,
            privacy=_privacy(clip, noise),
            seed=seed,
            overwrite=overwrite,
            on_step=on_step,
        )
    print_table(simulation.last_round(results))
    typer.echo(f"Wrote results.csv, results.png and the federated model.onnx to {output}")
