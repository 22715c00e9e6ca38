"""Tracking recordings from Python."""

import csv
import os
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from eyestream.errors import EyestreamError
from eyestream.outputs import as_text
from eyestream.pipeline.job import Outcome
from eyestream.pipeline.run import Progress, Summary, run
from eyestream.pipeline.settings import PathLike, Settings
from eyestream.pipeline.targets import find_targets

if TYPE_CHECKING:
    import xarray as xr

OUTCOMES_FILE = "eyestream-outcomes.csv"


def track(source: PathLike, output: PathLike | None = None, **options: Any) -> "xr.DataTree":
    """Track one recording, and return its result as `eyestream.open` does.

    Calling it again resumes an unfinished result, and only opens a finished one. Anything amiss with the
    recording is raised as a warning and kept in the result's `notes` attribute.

    Parameters
    ----------
    source
        A video, a folder of numbered images, or a Pupil Core, Pupil Invisible or Neon folder.
    output
        The Zarr store to write; by default NAME.zarr in the working directory.
    **options
        Those of `eyestream track`, as `eyestream.pipeline.settings.Settings` lists them.
    """
    from eyestream.results.reading import open  # xarray takes a second to import, and the command needs none of it

    targets, _ = find_targets([source], output)
    if len(targets) > 1:
        raise EyestreamError(f"{source}: it holds {len(targets)} recordings; use eyestream.track_many")
    [outcome] = run([(targets[0][0], Path(output or targets[0][1].name))], Settings(**options)).outcomes
    if outcome.error:
        raise EyestreamError(outcome.error)
    for note in outcome.notes:
        warnings.warn(note, stacklevel=2)
    return open(outcome.store)


def track_many(
    sources: PathLike | Sequence[PathLike],
    output: PathLike | None = None,
    on_progress: Callable[[Progress], None] | None = None,
    **options: Any,
) -> Summary:
    """Track every recording in files and trees, with the model loaded once: what `eyestream track` does.

    Results go into a folder that mirrors the sources, beside a table of what happened to each. A recording
    that fails does not stop the rest: look at each of the summary's `outcomes`.
    """
    settings = Settings(**options)
    targets, folder = find_targets([sources] if isinstance(sources, str | os.PathLike) else sources, output)
    if settings.timestamps and len(targets) > 1:
        raise EyestreamError(f"--timestamps suits one video, but there are {len(targets)} recordings")
    summary = run(targets, settings, on_progress)
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        _write_outcomes(summary.outcomes, folder / OUTCOMES_FILE)
    return summary


def _write_outcomes(outcomes: list[Outcome], path: Path) -> None:
    with path.open("w", newline="", encoding="utf-8-sig", errors="backslashreplace") as file:
        table = csv.writer(file)
        table.writerow(["source", "store", "outcome", "frames", "tracked", "no_eye", "undecodable", "message"])
        for outcome in outcomes:
            counts = sum(map(Counter[str], outcome.frames.values()), Counter[str]())
            numbers = [counts.total(), counts["tracked"], counts["no_eye"], counts["undecodable"]]
            row = [
                str(outcome.source),
                str(outcome.store),
                outcome.state,
                *numbers,
                outcome.error or "; ".join(outcome.notes),
            ]
            table.writerow(map(as_text, row))
