"""`eyestream track`."""

import gc
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from eyestream.errors import EyestreamError

FAILED, DAMAGED = 1, 3  # exit statuses


def track(
    inputs: Annotated[
        list[Path],
        Argument(metavar="INPUT...", help="Videos, folders of numbered images, recording folders, or trees of these."),
    ],
    output: Annotated[
        Path | None, Option("--output", "-o", help="The store; for several recordings, a folder that mirrors them.")
    ] = None,
    model: Annotated[
        list[str] | None, Option(metavar="NAME|FILE", help="An ONNX model; twice for a pupil model and a lid model.")
    ] = None,
    device: Annotated[str, Option(help="auto, cpu, cuda, cuda:N or tensorrt.")] = "auto",
    crop: Annotated[str | None, Option(metavar="X,Y,W,H", help="Look only here, in the stored frame's pixels.")] = None,
    rotate: Annotated[
        str, Option(help="auto, or the degrees clockwise that turn the eye upright: 0, 90, 180 or 270.")
    ] = "auto",
    timestamps: Annotated[
        Path | None, Option(metavar="FILE", help="One time per frame: .npy or a text column.")
    ] = None,
    fps: Annotated[
        float | None, Option(help="The frame rate, for images and for videos whose header is wrong.")
    ] = None,
    start: Annotated[float | None, Option(metavar="S", help="Begin at this many seconds.")] = None,
    end: Annotated[float | None, Option(metavar="S", help="Stop at this many seconds.")] = None,
    mm_per_pixel: Annotated[float | None, Option(help="A scale to record for the analyses and exports.")] = None,
    threads: Annotated[int | None, Option(help="How many cores to use; all by default.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Send the work to this Dask scheduler.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace results that are already there.")] = False,
) -> None:
    """Measure the pupil and eyelids in every frame.

    Running the same command again resumes unfinished results and skips finished ones.
    """
    gc.disable()  # imports make no garbage, and looking for it among them costs a tenth of a second
    from eyestream.cli.display import print_summary, progress_bar
    from eyestream.inference.model import DEFAULT_MODEL
    from eyestream.pipeline.api import track_many

    gc.freeze()
    gc.enable()

    options = {"device": device, "rotate": rotate, "timestamps": timestamps, "fps": fps, "start": start, "end": end}
    options |= {"mm_per_pixel": mm_per_pixel, "threads": threads, "scheduler": scheduler, "overwrite": overwrite}
    with progress_bar() as on_progress:
        summary = track_many(
            inputs, output, on_progress, model=model or DEFAULT_MODEL, crop=_parse_crop(crop), **options
        )
    if len(summary.outcomes) == 1 and summary.outcomes[0].error:
        raise EyestreamError(summary.outcomes[0].error)
    print_summary(summary)
    states = {outcome.state for outcome in summary.outcomes}
    raise typer.Exit(FAILED if "failed" in states else DAMAGED if "damaged" in states else 0)


def _parse_crop(text: str | None) -> tuple[int, ...] | None:
    try:
        return None if text is None else tuple(int(number) for number in text.split(","))
    except ValueError:
        raise EyestreamError(f"--crop takes four whole numbers, X,Y,W,H, not {text}") from None
