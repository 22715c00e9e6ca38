"""The commands that make a result: track and fit."""

import contextlib
import gc
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from eyestream.cli.options import (
    Crop,
    Device,
    Inputs,
    Models,
    Overwrite,
    RoleOptions,
    Rotate,
    Scale,
    parse_crop,
    parse_numbers,
    parse_roles,
)
from eyestream.errors import EyestreamError

FAILED, DAMAGED = 1, 3  # exit statuses
# OpenVINO and numba.np.arraymath import these if they can, for functions that tracking does not call.
_UNUSED_MODULES = ("openvino.tools.ovc", "scipy.linalg.cython_blas")


@contextlib.contextmanager
def _quick_imports() -> Iterator[None]:
    """Save 0.3 s of importing, by means that suit only a process of our own."""
    gc.disable()  # imports make no garbage
    hidden = {name: None for name in _UNUSED_MODULES if name not in sys.modules}
    sys.modules.update(hidden)  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]
        gc.freeze()
        gc.enable()


def track(
    inputs: Inputs,
    output: Annotated[
        Path | None, Option("--output", "-o", help="The store; for several recordings, a folder that mirrors them.")
    ] = None,
    model: Models = None,
    device: Device = "auto",
    crop: Crop = None,
    rotate: Rotate = "auto",
    timestamps: Annotated[
        Path | None, Option(metavar="FILE", help="One time per frame: .npy or a text column.")
    ] = None,
    fps: Annotated[
        float | None, Option(help="The frame rate, for images and for videos whose header is wrong.")
    ] = None,
    start: Annotated[float | None, Option(metavar="S", help="Begin at this many seconds.")] = None,
    end: Annotated[float | None, Option(metavar="S", help="Stop at this many seconds.")] = None,
    mm_per_pixel: Scale = None,
    threads: Annotated[int | None, Option(help="How many cores to use; all by default.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Send the work to this Dask scheduler.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace results that are already there.")] = False,
) -> None:
    """Measure the pupil and eyelids in every frame.

    Running the same command again resumes unfinished results and skips finished ones.
    """
    with _quick_imports():
        import numba.np.arraymath  # noqa: F401

        from eyestream.cli.display import print_summary, progress_bar
        from eyestream.inference.model import DEFAULT_MODEL
        from eyestream.pipeline.api import track_many

    options = {"device": device, "rotate": rotate, "timestamps": timestamps, "fps": fps, "start": start, "end": end}
    options |= {"mm_per_pixel": mm_per_pixel, "threads": threads, "scheduler": scheduler, "overwrite": overwrite}
    with progress_bar() as on_progress:
        summary = track_many(
            inputs, output, on_progress, model=model or DEFAULT_MODEL, crop=parse_crop(crop), **options
        )
    if len(summary.outcomes) == 1 and summary.outcomes[0].error:
        raise EyestreamError(summary.outcomes[0].error)
    print_summary(summary)
    states = {outcome.state for outcome in summary.outcomes}
    raise typer.Exit(FAILED if "failed" in states else DAMAGED if "damaged" in states else 0)


def fit(
    keypoints: Annotated[
        list[Path], Argument(metavar="KEYPOINTS...", help="DeepLabCut's .h5 or .csv; two for a pupil and a lid model.")
    ],
    fps: Annotated[float, Option(help="The video's frame rate.")],
    output: Annotated[Path | None, Option("--output", "-o", help="The store.")] = None,
    role: RoleOptions = None,
    frame_size: Annotated[
        str | None, Option(metavar="W,H", help="The video's size, for the Pupil Labs export.")
    ] = None,
    mm_per_pixel: Scale = None,
    overwrite: Overwrite = False,
) -> None:
    """Turn DeepLabCut's output into a result, with no video or model."""
    import eyestream

    output = output or Path(f"{keypoints[0].stem}.zarr")
    size: Any = parse_numbers(frame_size, "--frame-size", "W,H")
    options = {"naming": parse_roles(role), "frame_size": size, "mm_per_pixel": mm_per_pixel, "overwrite": overwrite}
    result = eyestream.fit(keypoints, output, fps=fps, **options)
    for part, names in result.attrs["keypoint_roles"].items():
        typer.echo(f"{part}: {', '.join(names) or 'none'}")
    counts = result.attrs["frame_counts"]["eye"]
    typer.echo(
        f"Wrote {output}: {sum(counts.values()):,} frames, {counts['tracked'] / sum(counts.values()):.1%} tracked"
    )
    for note in result.attrs["notes"]:
        typer.echo(f"note: {note}")
