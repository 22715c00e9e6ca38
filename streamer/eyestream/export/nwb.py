"""Neurodata Without Borders files."""

import logging
import uuid
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from hdmf.backends.hdf5 import H5DataIO
from ndx_pose import PoseEstimation, PoseEstimationSeries
from pynwb import NWBHDF5IO, NWBFile, TimeSeries
from pynwb.behavior import EyeTracking, PupilTracking, SpatialSeries
from pynwb.epoch import TimeIntervals
from pynwb.file import Subject

from eyestream import __version__
from eyestream.analysis.blinks import KINEMATICS
from eyestream.analysis.pupil import clean_pupil
from eyestream.analysis.traces import length_unit
from eyestream.export.request import Request, blocks
from eyestream.outputs import writing
from eyestream.results.layout import ROWS_PER_CHUNK

logger = logging.getLogger(__name__)

_FRAME = "Pixels of the eye camera: x right, y down, (0, 0) the centre of the top-left pixel. Not gaze."


def write(request: Request) -> list[Path]:
    """Write one file with a `behavior` module of pupils, apertures and keypoints, and a table of blinks."""
    with writing([request.output], request.overwrite) as [path], NWBHDF5IO(path, "w") as io:
        file = _new_file(request)
        behavior = file.create_processing_module("behavior", f"Measured from eye video by eyestream {__version__}.")
        pupils, centres = behavior.add(PupilTracking()), behavior.add(EyeTracking())
        clean, poses = clean_pupil(request.result, request.blinks), {}
        for name, eye in request.eyes.items():
            scale, unit = length_unit(eye)
            length = {"unit": "meters", "conversion": 1e-3} if unit == "mm" else {"unit": "pixels"}
            raw = TimeSeries(
                name=f"{name}_diameter",
                description="Major axis of the pupil.",
                data=_packed(clean[name]["diameter_raw"].values),
                **length,
                **_timing(eye),
            )
            timing = {"timestamps": raw} if raw.rate is None else {"starting_time": raw.starting_time, "rate": raw.rate}
            pupils.add_timeseries(raw)
            for series, text, values, units in [
                (
                    "diameter_clean",
                    "The diameter without artefacts, low-passed.",
                    clean[name]["diameter"].values,
                    length,
                ),
                (
                    "diameter_filled",
                    "Whether the clean diameter is interpolated.",
                    clean[name]["filled"].values,
                    {"unit": "n.a."},
                ),
            ]:
                pupils.add_timeseries(
                    TimeSeries(name=f"{name}_{series}", description=text, data=_packed(values), **units, **timing)
                )
            behavior.add(
                TimeSeries(
                    name=f"{name}_aperture",
                    description="Largest gap between the eyelids.",
                    data=_packed(eye["aperture"].values * scale),
                    **length,
                    **timing,
                )
            )
            position = _packed(np.column_stack([eye["pupil_x"], eye["pupil_y"]]))
            centres.add_spatial_series(
                SpatialSeries(
                    name=f"{name}_pupil_centre",
                    description="Centre of the pupil.",
                    data=position,
                    reference_frame=_FRAME,
                    unit="pixels",
                    **timing,
                )
            )
            poses[name] = _empty_series(eye, timing)
            behavior.add(
                PoseEstimation(
                    name=f"{name}_keypoints",
                    description="The network's keypoints.",
                    pose_estimation_series=poses[name],
                    source_software="eyestream",
                    source_software_version=__version__,
                )
            )
        if len(request.blinks):
            file.add_time_intervals(_intervals(request.blinks))
        io.write(file)
        for name, eye in request.eyes.items():
            _fill_series(poses[name], eye)
    return [request.output]


def _new_file(request: Request) -> NWBFile:
    session, unix_s = request.session, request.result.attrs["start_unix_s"]
    start = session.session_start or (datetime.fromtimestamp(unix_s, UTC) if unix_s else None)
    if start is None:
        logger.warning("The recording does not say when it was made, so the file says 1970; --session-start sets it")
    subject = Subject(subject_id=session.subject, species=session.species, sex=session.sex, age=session.age)
    return NWBFile(
        session_description=f"Eye tracking of {Path(request.result.attrs['source']).name}",
        identifier=str(uuid.uuid4()),
        session_start_time=(start or datetime.fromtimestamp(0, UTC)).astimezone(UTC),
        notes=None if start else "The session's start is unknown.",
        subject=subject if session.subject or session.species or session.age else None,
    )


def _packed(values: Any) -> H5DataIO:
    return H5DataIO(values, compression="gzip", compression_opts=1, shuffle=True)


def _timing(eye: xr.Dataset) -> dict[str, Any]:
    time = eye["time"].values
    if len(time) > 2 and time[-1] > time[0] and np.ptp(np.diff(time)) < 1e-8:
        return {"starting_time": time[0], "rate": (len(time) - 1) / (time[-1] - time[0])}
    return {"timestamps": _packed(time)}


def _empty_series(eye: xr.Dataset, timing: dict[str, Any]) -> list[PoseEstimationSeries]:
    """Return a series per keypoint with room for its values. They are filled after writing, a block at a time."""

    def room(*tail: int) -> H5DataIO:
        count = eye.sizes["frame"]
        return H5DataIO(
            shape=(count, *tail),
            dtype=np.float32,
            chunks=(min(count, ROWS_PER_CHUNK), *tail),
            compression="gzip",
            compression_opts=1,
            shuffle=True,
        )

    names = (name.replace("/", "_").replace(":", "_") for name in eye["keypoint"].values.tolist())
    return [
        PoseEstimationSeries(
            name=name,
            description=f"Keypoint {name}.",
            data=room(2),
            confidence=room(),
            confidence_definition="The network's likelihood.",
            reference_frame=_FRAME,
            unit="pixels",
            **timing,
        )
        for name in names
    ]


def _fill_series(series: list[PoseEstimationSeries], eye: xr.Dataset) -> None:
    for rows in blocks(eye):
        keypoints, likelihood = eye["keypoints"][rows].values, eye["likelihood"][rows].values
        for index, one in enumerate(series):
            one.data.dataset[rows], one.confidence.dataset[rows] = keypoints[:, index], likelihood[:, index]


def _intervals(blinks: pd.DataFrame) -> TimeIntervals:
    table = blinks.rename(columns={"onset_s": "start_time", "offset_s": "stop_time", "peak_s": "peak_time"})
    table = table[["start_time", "stop_time", "peak_time", "eye", "kind", "depth", *KINEMATICS, "unit"]]
    columns = [
        {"name": name, "description": f"The {name.replace('_', ' ')}, as eyestream's blink table gives it."}
        for name in table.columns[2:]
    ]
    table = table.astype(dict.fromkeys(("eye", "kind", "unit"), object))
    return TimeIntervals.from_dataframe(
        table, name="blinks", table_description="Blinks and closures of each eye.", columns=columns
    )
