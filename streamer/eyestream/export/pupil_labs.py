"""Pupil Labs' CSV exports, and the offline pupil data that Pupil Player reads."""

from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import IO

import msgpack
import numpy as np
import pandas as pd
import xarray as xr

from eyestream.compiled import Array
from eyestream.errors import EyestreamError
from eyestream.export.arrow import append_rows
from eyestream.export.request import Request
from eyestream.outputs import writing
from eyestream.results.layout import ROWS_PER_CHUNK

_EYE_IDS = {"right": 0, "left": 1, "eye": 0, "eye_2": 1}
_METHOD = "2d c++"  # Player picks its 2D data by this text
_FILES = (
    "pupil_positions.csv",
    "blinks.csv",
    *(f"offline_data/offline_pupil{end}" for end in (".pldata", "_timestamps.npy", ".meta")),
)


def write(request: Request) -> list[Path]:
    """Write the two tables and `offline_data` into a folder."""
    if any(eye.attrs["frame_width"] is None for eye in request.eyes.values()):
        raise EyestreamError("Pupil Labs' positions are shares of the frame: run `eyestream fit` with --frame-size W,H")
    blink_table = _blinks(request)
    paths = [request.output / name for name in _FILES]
    world = Path(request.result.attrs["source"]) / "world_timestamps.npy"
    world_times = np.load(world) if world.is_file() else np.empty(0)
    with writing(paths, request.overwrite) as (positions, blinks, data, timestamps, meta):
        with positions.open("wb") as text, data.open("wb") as packed:
            times: list[Array] = []
            for table in _positions(request, world_times):
                text.write(b"" if times else f"{','.join(table.columns)}\n".encode())
                append_rows(text, dict(table.items()))  # type: ignore[arg-type]
                _pack(packed, table)
                times.append(table.pupil_timestamp.to_numpy().copy())
        np.save(timestamps, np.concatenate(times))
        meta.write_bytes(msgpack.packb({"detection_status": ["complete", "complete"], "version": 4}))
        blink_table.to_csv(blinks, index_label="id")
    return paths


def _pupil_time(eye: xr.Dataset) -> Array:
    """Return Player's clock: Core's own seconds, and for other devices the seconds since the start."""
    time = eye["time"].values
    is_seconds = eye.attrs["timestamp_ticks_per_second"] == 1
    return np.where(np.isnan(time), np.nan, eye["timestamp"].values) if is_seconds else time


def _positions(request: Request, world_times: Array) -> Iterator[pd.DataFrame]:
    """Yield the rows of all eyes, merged by time, a window at a time. Rows with no time have no place in Player."""
    clocks = {name: _pupil_time(eye) for name, eye in request.eyes.items()}
    reached = {name: np.maximum.accumulate(np.nan_to_num(clock, nan=-np.inf)) for name, clock in clocks.items()}
    for window in pairwise([-np.inf, *max(reached.values(), key=len)[ROWS_PER_CHUNK::ROWS_PER_CHUNK], np.inf]):
        tables = []
        for name, eye in request.eyes.items():
            rows = slice(*np.searchsorted(reached[name], window).tolist())
            tables.append(_eye_positions(eye.isel(frame=rows), _EYE_IDS[name], clocks[name][rows], world_times))
        yield pd.concat(tables).dropna(subset="pupil_timestamp").sort_values("pupil_timestamp", kind="stable")


def _eye_positions(eye: xr.Dataset, eye_id: int, time: Array, world_times: Array) -> pd.DataFrame:
    x, y, major = eye["pupil_x"].values, eye["pupil_y"].values, eye["pupil_major"].values
    nearest = np.searchsorted((world_times[1:] + world_times[:-1]) / 2, time)
    return pd.DataFrame(
        {
            "pupil_timestamp": time,
            "world_index": pd.arrays.IntegerArray(nearest, np.full(len(time), not len(world_times))),
            "eye_id": eye_id,
            "confidence": np.where(np.isnan(x), 0, eye["pupil_confidence"].values),
            "norm_pos_x": x / eye.attrs["frame_width"],
            "norm_pos_y": 1 - y / eye.attrs["frame_height"],
            "diameter": major,
            "method": _METHOD,
            "ellipse_center_x": x,
            "ellipse_center_y": y,
            "ellipse_axis_a": eye["pupil_minor"].values,
            "ellipse_axis_b": major,
            "ellipse_angle": (eye["pupil_angle"].values + 90) % 180,  # theirs is the minor axis's
        }
    )


def _pack(file: IO[bytes], table: pd.DataFrame) -> None:
    """Append Player's records. It cannot take NaN, so no pupil is zeros at confidence 0, as from its own detector."""
    pack = msgpack.Packer().pack
    columns = (values.fillna(0).tolist() for _, values in table.drop(columns=["world_index", "method"]).items())
    for time, eye_id, confidence, norm_x, norm_y, diameter, x, y, minor, major, angle in zip(*columns, strict=True):
        topic = f"pupil.{eye_id}.2d"
        datum = {
            "id": eye_id,
            "topic": topic,
            "method": _METHOD,
            "norm_pos": (norm_x, norm_y),
            "diameter": diameter,
            "confidence": confidence,
            "timestamp": time,
            "ellipse": {"axes": (minor, major), "angle": angle, "center": (x, y)},
        }
        file.write(pack((topic, pack(datum))))


def _blinks(request: Request) -> pd.DataFrame:
    """Return one row for a blink of both eyes, as Player does."""
    events = request.blinks[request.blinks.kind != "closure"]
    eye = next(iter(request.eyes.values()))
    origin = eye.attrs["timestamp_origin"] if eye.attrs["timestamp_ticks_per_second"] == 1 else 0
    pairs = events.groupby(np.minimum(events.event, events.partner.fillna(events.event)))
    start, end = pairs.onset_s.min().to_numpy() + origin, pairs.offset_s.max().to_numpy() + origin
    return pd.DataFrame(
        {"start_timestamp": start, "duration": end - start, "end_timestamp": end}, np.arange(len(start)) + 1
    )
