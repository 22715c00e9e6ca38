"""`eyestream benchmark`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from eyestream.cli.options import Output, Overwrite
from eyestream.cli.steps import step_bar


def benchmark(
    video: Annotated[
        Path | None, Argument(metavar="[INPUT]", help="Your recording; a rendered one by default.")
    ] = None,
    output: Output = Path("benchmark.json"),
    model: Annotated[str, Option(metavar="NAME|FILE")] = "compact",
    seconds: Annotated[float, Option(min=0.01, max=600, help="How long to time each stage.")] = 3,
    threads: Annotated[int | None, Option(help="How many cores to use; all by default.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Measure how fast this machine tracks, and what holds it back."""
    from eyestream_trainer import benchmarking

    with step_bar() as on_step:
        report = benchmarking.benchmark(
            video, output, model=model, seconds=seconds, threads=threads, overwrite=overwrite, on_step=on_step
        )
    stages = ("decoding", "inference", "fits", "pipeline")
    typer.echo(f"{report['hardware']['processor']}, {report['threads']} threads; eye images a second")
    typer.echo(" " * 17 + "".join(f"{stage:>11}" for stage in stages) + "  limited by")
    for row in report["rates"]:
        figures = "".join(f"{row[stage]:11,.{int(row[stage] < 100)}f}" for stage in stages)
        typer.echo(f"{row['device']:9}{row['precision']:8}{figures}  {row['limited_by']}")
    for cause in report["unavailable"].values():
        typer.echo(f"note: {cause}")
    typer.echo(f"Wrote {output}")
