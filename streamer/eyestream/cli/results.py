"""The commands that start from a result: blinks, report, overlay and export."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from eyestream.cli.options import Output, Overwrite
from eyestream.errors import EyestreamError

ResultPath = Annotated[Path, Argument(metavar="RESULT", help="A store that `track` wrote.")]
MovedVideo = Annotated[Path | None, Option(help="The video or its folder, if it has moved since tracking.")]


def blinks(
    source: Annotated[
        Path, Argument(metavar="RESULT|TABLE", help="A store, or a text table of time and eye openness.")
    ],
    output: Annotated[Path | None, Option("--output", "-o", help="A CSV file of every blink.")] = None,
    summary: Annotated[Path | None, Option(help="A CSV file of the summary, which is always printed.")] = None,
    time: Annotated[str | None, Option(metavar="COLUMN", help="The table's time column.")] = None,
    time_unit: Annotated[str | None, Option(metavar="s|ms|us|ns", help="Its unit.")] = None,
    openness: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="The table's openness column; once per eye.")
    ] = None,
    min_depth: Annotated[float | None, Option(help="The share by which the lids must close.")] = None,
    full_depth: Annotated[float | None, Option(help="The share from which a blink is full.")] = None,
    max_width_ms: Annotated[float | None, Option(help="Staying shut for longer is a closure.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Find blinks, and summarize them."""
    import eyestream
    from eyestream.outputs import as_text, writing

    if source.resolve() in [path.resolve() for path in (output, summary) if path]:
        raise EyestreamError(f"{source}: that is the input; choose another name to write to")
    given = {"min_depth": min_depth, "full_depth": full_depth, "max_width_ms": max_width_ms}
    settings = {name: value for name, value in given.items() if value is not None}
    result = (
        eyestream.open(source) if source.is_dir() else eyestream.read_openness(source, time, time_unit, openness or ())
    )
    events = eyestream.find_blinks(result, **settings)
    figures = eyestream.summarize_blinks(result, events, **settings)
    tables = {path: table for path, table in ((output, events), (summary, figures.reset_index())) if path}
    with writing(list(tables), overwrite) as scratch:
        for path, table in zip(scratch, tables.values(), strict=True):
            table.assign(eye=table.eye.map(as_text)).round(6).to_csv(path, index=False)
    for note in result.attrs["notes"]:
        typer.echo(f"note: {note}", err=True)
    typer.echo(figures.T.to_string(float_format="{:.4g}".format))


def report(
    results: Annotated[list[Path], Argument(metavar="RESULT...", help="Stores, or folders of them.")],
    output: Output = Path("report.html"),
    video: MovedVideo = None,
    overwrite: Overwrite = False,
) -> None:
    """Write one HTML file to check results by."""
    import eyestream

    eyestream.write_report(results, output, video, overwrite)
    typer.echo(f"Wrote {output}")


def overlay(
    result: ResultPath,
    output: Output = Path("overlay.mp4"),
    start: Annotated[float | None, Option(metavar="S", help="Begin at this many seconds.")] = None,
    end: Annotated[float | None, Option(metavar="S", help="Stop at this many seconds.")] = None,
    video: MovedVideo = None,
    overwrite: Overwrite = False,
) -> None:
    """Write the video with the fits drawn on."""
    import eyestream

    typer.echo(f"Wrote {eyestream.write_overlay(result, output, start, end, video, overwrite):,} frames to {output}")


def export(
    result: ResultPath,
    to: Annotated[str, Option(metavar="csv|parquet|dlc|pupil|bids|nwb", help="The format.")],
    output: Output,
    subject: Annotated[str | None, Option(help="BIDS and NWB: the subject's label.")] = None,
    task: Annotated[str | None, Option(help="BIDS: the task's label.")] = None,
    species: Annotated[str | None, Option(help="NWB: such as 'Homo sapiens' or 'Mus musculus'.")] = None,
    sex: Annotated[str | None, Option(help="NWB: F, M, O or U.")] = None,
    age: Annotated[str | None, Option(help="NWB: such as P30Y or P90D.")] = None,
    session_start: Annotated[datetime | None, Option(help="NWB: when the recording began, in local time.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a result in another tool's format."""
    import eyestream

    given = {
        "subject": subject,
        "task": task,
        "species": species,
        "sex": sex,
        "age": age,
        "session_start": session_start,
    }
    for path in eyestream.export_result(
        result, to, output, overwrite, **{name: value for name, value in given.items() if value}
    ):
        typer.echo(f"Wrote {path}")
