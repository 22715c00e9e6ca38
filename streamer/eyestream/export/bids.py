"""BIDS 1.11 eye-tracking recordings."""

import gzip
import json
import re
from pathlib import Path
from typing import IO, Any, cast

import numpy as np
import pandas as pd
import xarray as xr

from eyestream import __version__
from eyestream.analysis.traces import length_unit, stretches
from eyestream.errors import EyestreamError
from eyestream.export.arrow import append_rows
from eyestream.export.request import Request, blocks
from eyestream.outputs import writing

_ENDINGS = ("physio.tsv.gz", "physio.json", "physioevents.tsv.gz", "physioevents.json")


def write(request: Request) -> list[Path]:
    """Add each eye's samples and blinks to the dataset at the output folder, which is begun if it is new."""
    subject, task = request.session.subject or "01", request.session.task
    for label in (subject, task):
        if not re.fullmatch(r"[A-Za-z0-9]+", label):
            raise EyestreamError(f"'{label}' is not a BIDS label: use only letters and digits")
    stem = request.output / f"sub-{subject}" / "beh" / f"sub-{subject}_task-{task}"
    paths = [
        Path(f"{stem}_recording-eye{number + 1}_{ending}") for number in range(len(request.eyes)) for ending in _ENDINGS
    ]
    description = request.output / "dataset_description.json"
    paths += [] if description.exists() else [description]
    with writing(paths, request.overwrite) as scratch:
        for number, (name, eye) in enumerate(request.eyes.items()):
            samples, sidecar, events, events_sidecar = scratch[4 * number : 4 * number + 4]
            _write_samples(samples, eye)
            _write_json(sidecar, _describe_samples(name, eye) | {"TaskName": task})
            _write_events(events, events_sidecar, request.blinks[request.blinks.eye == name], task)
        if description in paths:
            _write_json(
                scratch[-1], {"Name": request.output.resolve().name, "BIDSVersion": "1.11.0", "DatasetType": "raw"}
            )
    return paths


def _write_json(path: Path, content: dict[str, Any]) -> None:
    path.write_text(json.dumps(content, indent=2) + "\n")


def _write_table(path: Path, tables: Any) -> None:
    # With no name or date in the gzip header, which the validator warns could identify someone.
    with path.open("wb") as raw, gzip.GzipFile("", "wb", 1, raw, mtime=0) as file:
        for columns in tables:
            append_rows(cast(IO[bytes], file), columns, "\t", "n/a")


def _write_samples(path: Path, eye: xr.Dataset) -> None:
    scales = {
        "time": 1,
        "pupil_x": 1,
        "pupil_y": 1,
        "pupil_major": length_unit(eye)[0],
        "aperture": length_unit(eye)[0],
    }
    _write_table(
        path, ({name: eye[name][rows].values * scale for name, scale in scales.items()} for rows in blocks(eye))
    )


def _describe_samples(name: str, eye: xr.Dataset) -> dict[str, Any]:
    time, unit = eye["time"].values, length_unit(eye)[1].replace("px", "pixel")
    if not (steady := stretches(eye)):
        raise EyestreamError("BIDS needs a sampling rate, and the result has no times; track again with --fps")
    columns = {
        "timestamp": ("Seconds since the start of the recording.", "s"),
        "x_coordinate": ("Pupil centre in the eye camera's frame, from the left. Not gaze.", "pixel"),
        "y_coordinate": ("Pupil centre in the eye camera's frame, from the top. Not gaze.", "pixel"),
        "pupil_size": ("Pupil diameter: the major axis of its ellipse.", unit),
        "eyelid_aperture": ("Largest gap between the eyelids.", unit),
    }
    return {
        "PhysioType": "eyetrack",
        "SamplingFrequency": round(1 / max(steady, key=lambda stretch: len(stretch.time)).step, 4),
        "StartTime": float(time[np.isfinite(time)][0]),
        "Columns": list(columns),
        # BIDS has no value for an eye whose side is unknown; this one claims neither side.
        "RecordedEye": name if name in ("left", "right") else "cyclopean",
        "SampleCoordinateSystem": "custom",
        "SampleCoordinateSystemDescription": "Pixels of the eye camera; (0, 0) is the centre of the top-left one.",
        "PupilFitMethod": "ellipse",
        "SoftwareVersions": f"eyestream {__version__}",
        **{column: {"Description": text, "Units": units} for column, (text, units) in columns.items()},
    }


def _write_events(path: Path, sidecar: Path, blinks: pd.DataFrame, task: str) -> None:
    columns = {
        "onset": blinks.onset_s,
        "duration": blinks.duration_s,
        "trial_type": np.full(len(blinks), "blink"),
        "kind": blinks.kind,
    }
    _write_table(path, [columns])
    description = {
        "TaskName": task,
        "Description": "Blinks found by eyestream.",
        "Columns": list(columns),
        "OnsetSource": "timestamp",
        "kind": {"Description": "full, partial, closure (shut for longer than a blink) or pupil_loss"},
    }
    _write_json(sidecar, description)
