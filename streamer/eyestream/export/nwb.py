"""Neurodata Without Borders files."""

import logging
import uuid
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import h5py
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
    with (
        writing([request.output], request.overwrite) as [path],
        h5py.File(path, "w", rdcc_nbytes=0) as hdf,  # whole chunks are written, and a cache per keypoint adds up
        NWBHDF5IO(file=hdf, mode="w") as io,
    ):
        file = _new_file(request)
        behavior = file.create_processing_module("behavior", f"Measured from eye video by eyestream {__version__}.")
        behavior.add([PupilTracking(), EyeTracking()])
        clean = clean_pupil(request.result, request.blinks).children
        poses = {name: _add_eye(behavior, name, eye, clean[name].to_dataset()) for name, eye in request.eyes.items()}
        if len(request.blinks):
            file.add_time_intervals(_intervals(request.blinks))
        io.write(file)
        for name, eye in request.eyes.items():
            _fill_series(poses[name], eye)
    return [request.output]


def _add_eye(behavior: Any, name: str, eye: xr.Dataset, clean: xr.Dataset) -> list[PoseEstimationSeries]:
    """Add one eye's series to the module, and return those of its keypoints, which are still empty."""
    (scale, unit), timing = length_unit(eye), _timing(eye)
    length = {"unit": "meters", "conversion": 1e-3} if unit == "mm" else {"unit": "pixels"}

    def series(ending: str, description: str, values: Any, kind: Any = TimeSeries, **fields: Any) -> Any:
        return kind(
            name=f"{name}_{ending}", description=description, data=_packed(np.asarray(values)), **fields, **timing
        )

    raw = series("diameter", "Major axis of the pupil.", clean["diameter_raw"], **length)
    if raw.rate is None:
        timing = {"timestamps": raw}  # the rest link to these
    smooth = series("diameter_clean", "The diameter without artefacts, low-passed.", clean["diameter"], **length)
    filled = series("diameter_filled", "Whether the clean diameter is interpolated.", clean["filled"], unit="n.a.")
    behavior["PupilTracking"].add_timeseries([raw, smooth, filled])
    behavior.add(series("aperture", "Largest gap between the eyelids.", eye["aperture"] * scale, **length))
    position, frame = np.column_stack([eye["pupil_x"], eye["pupil_y"]]), {"reference_frame": _FRAME, "unit": "pixels"}
    behavior["EyeTracking"].add_spatial_series(series("pupil_centre", "Its centre.", position, SpatialSeries, **frame))
    points, source = (
        _empty_series(eye, timing),
        {"source_software": "eyestream", "description": "The network's points."},
    )
    behavior.add(PoseEstimation(name=f"{name}_keypoints", pose_estimation_series=points, **source))
    return points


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
