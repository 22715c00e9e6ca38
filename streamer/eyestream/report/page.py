"""The report: one HTML file that needs nothing else."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
import xarray as xr

from eyestream import __version__
from eyestream.analysis.blink_summary import summarize_blinks
from eyestream.analysis.blinks import blink_table
from eyestream.analysis.lid_motion import BlinkSettings
from eyestream.analysis.pupil import clean_pupil
from eyestream.analysis.traces import eyes_of
from eyestream.outputs import writing
from eyestream.report.charts import chart_data
from eyestream.report.footage import Footage
from eyestream.report.stills import Still, choose_stills, half_shut
from eyestream.results.layout import Status
from eyestream.results.reading import find_results
from eyestream.results.reading import open as open_result

PathLike = str | os.PathLike[str]
# Shared among all recordings, to keep the file under 10 MB.
_BINS, _STILLS, _SHAPES = 300_000, 480, 3000


@dataclass(frozen=True)
class _EyeSection:
    """What the template shows of one eye."""

    name: str
    figures: dict[str, float]
    charts: dict[str, Any]
    worst: list[Still]
    spread: list[Still]
    problem: str


def write_report(
    results: PathLike | Sequence[PathLike], output: PathLike, video: PathLike | None = None, overwrite: bool = False
) -> None:
    """Write a report on results, or on folders of them. `video` says where the recordings are if they have moved."""
    paths = [
        found
        for path in ([results] if isinstance(results, str | os.PathLike) else results)
        for found in find_results(Path(path))
    ]
    with writing([Path(output)], overwrite) as [scratch]:
        recordings = []
        for path in paths:
            result, footage = open_result(path), Footage([*([Path(video)] if video else []), path.parent])
            with closing(footage):
                eyes = list(_sections(result, footage, len(paths)))
            quality = min(eye.figures["quality"] for eye in eyes)
            recordings.append({"name": str(path), "attributes": result.attrs, "eyes": eyes, "quality": quality})
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader("eyestream.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
        )
        environment.filters["figure"] = lambda value, spec: "\N{EN DASH}" if pd.isna(value) else format(value, spec)
        page = environment.get_template("report.html").render(
            recordings=sorted(recordings, key=lambda r: r["quality"]), version=__version__
        )
        scratch.write_text(page, encoding="utf-8", errors="replace")


def _sections(result: xr.DataTree, footage: Footage, recordings: int) -> Iterator[_EyeSection]:
    eyes = eyes_of(result)
    sharing = recordings * len(eyes)
    for name, stored in eyes.items():
        eye = stored.drop_dims("keypoint").load()
        alone = xr.DataTree(eye, name=name)
        blinks = blink_table({name: eye}, BlinkSettings())
        clean = clean_pupil(alone, blinks).children[name].data_vars["diameter"].values
        figures = summarize_blinks(alone, blinks).iloc[0].to_dict() if np.isfinite(eye["time"].values).any() else {}
        measured = np.isfinite(eye["pupil_x"].values) | half_shut(eye)
        figures |= {
            "frames": eye.sizes["frame"],
            "tracked": np.mean(eye["status"].values == Status.TRACKED),
            "pupil": np.isfinite(eye["pupil_x"].values).mean(),
            "quality": measured.mean()
            if result.attrs["keypoint_roles"]["pupil"]
            else np.isfinite(eye["aperture"].values).mean(),
        }
        charts = chart_data(eye, clean, blinks, max(_BINS // sharing, 100), min(max(_SHAPES // sharing, 1), 150))
        yield _EyeSection(name, figures, charts, *choose_stills(eye, footage, min(_STILLS // sharing // 2, 6)))  # type: ignore[arg-type]
