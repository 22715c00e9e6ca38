"""A result from keypoints that DeepLabCut has already found, with no video or model."""

import contextlib
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from eyestream import __version__
from eyestream.compiled import Array
from eyestream.errors import EyestreamError
from eyestream.geometry.ellipse import MIN_PUPIL_LIKELIHOOD
from eyestream.inference.roles import Naming, Roles, find_roles, typical_places
from eyestream.keypoint_tables import read_keypoints
from eyestream.pipeline.fitting import fit_keypoints
from eyestream.pipeline.measuring import join_roles
from eyestream.pipeline.settings import PathLike, Settings
from eyestream.results.layout import ROWS_PER_CHUNK, Status, blank_rows, count_statuses
from eyestream.results.store import EyeGroup, Store
from eyestream.results.writing import EyeWriter

if TYPE_CHECKING:
    import xarray as xr

_MAX_FRAMES_PER_ROW = 100  # a first column that is sparser than this holds something other than frame numbers


class _Table:
    """One file's keypoints, parsed once into a scratch file so that memory does not grow with its length."""

    def __init__(self, path: Path, naming: Naming | None, scratch: IO[bytes]) -> None:
        numbers, sample = [], []
        for block in read_keypoints(path):
            scratch.write(block.values.astype(np.float32).tobytes())
            numbers.append(pd.to_numeric(block.index.to_series(), errors="coerce").to_numpy(float))
            sure = np.where(block.values[..., 2:] >= MIN_PUPIL_LIKELIHOOD, block.values[..., :2], np.nan)
            sample.append(sure[:: len(sure) // 100 + 1].copy())
        if not numbers:
            raise EyestreamError(f"{path}: it holds no rows")
        self.frames = _frame_numbers(path, np.concatenate(numbers))
        self.roles = find_roles(block.names, path, naming, typical_places(np.concatenate(sample)))
        self._scratch = scratch
        scratch.seek(0)

    def read(self, count: int) -> Array:
        """Return the next rows as (frame, keypoint, 3)."""
        shape = (count, len(self.roles.keypoints), 3)
        return np.frombuffer(self._scratch.read(4 * int(np.prod(shape))), np.float32).reshape(shape)


def fit(
    keypoints: PathLike | Sequence[PathLike],
    output: PathLike | None = None,
    *,
    fps: float,
    naming: Naming | None = None,
    frame_size: tuple[int, int] | None = None,
    mm_per_pixel: float | None = None,
    overwrite: bool = False,
) -> "xr.DataTree":
    """Fit the pupil and lids to DeepLabCut's .h5 or .csv output, and return the result as `eyestream.open` does.

    Parameters
    ----------
    keypoints
        One table, or two of the same video: one for the pupil and one for the lids.
    output
        The Zarr store to write; by default NAME.zarr in the working directory.
    naming
        Which keypoints are which, where their names do not say.
    frame_size
        The video's width and height, which only the Pupil Labs export needs.
    """
    from eyestream.results.reading import open

    paths = [Path(path) for path in ([keypoints] if isinstance(keypoints, str | os.PathLike) else keypoints)]
    settings, target = Settings(fps=fps, mm_per_pixel=mm_per_pixel), Path(output or f"{paths[0].stem}.zarr")
    with contextlib.ExitStack() as stack:
        store = Store(target)
        stack.callback(store.release)
        if store.existing(overwrite):
            raise EyestreamError(f"{target}: it exists already; choose another -o, or replace it with --overwrite")
        tables = [_Table(p, naming, stack.enter_context(tempfile.TemporaryFile(dir=target.parent))) for p in paths]
        if any(not np.array_equal(table.frames, tables[0].frames) for table in tables):
            raise EyestreamError(f"{paths[0]} and {paths[1]} do not have the same frames")
        roles = join_roles([str(path) for path in paths], [table.roles for table in tables])
        eye = _describe_eye(tables, fps, settings.recorded()["mm_per_pixel"], frame_size)
        root = store.create(_describe_result(paths, roles, settings), {"eye": eye}, roles.keypoints)
        counts = _write_rows(EyeWriter(root["eye"], roles.keypoints), tables, roles)
        notes = [f"{counts['undecodable']:,} frames are not in the table; their rows are flagged"]
        root.update_attributes(
            {"complete": True, "frame_counts": {"eye": counts}, "notes": notes if counts["undecodable"] else []}
        )
    return open(target)


def _frame_numbers(path: Path, numbers: Array) -> Array:
    wrong = ~((numbers == numbers.round()) & (np.diff(numbers, prepend=-1) > 0))
    if wrong.any() or numbers[-1] - numbers[0] > _MAX_FRAMES_PER_ROW * len(numbers) or numbers[-1] >= 2**31:
        raise EyestreamError(
            f"{path}: its first column must count frames upwards, as in the output of analyze_videos; "
            f"see data row {wrong.argmax() + 1 if wrong.any() else len(numbers)}"
        )
    return numbers.astype(np.int64)


def _write_rows(writer: EyeWriter, tables: list[_Table], roles: Roles) -> dict[str, int]:
    rows = tables[0].frames - tables[0].frames[0]
    for first in range(0, rows[-1] + 1, ROWS_PER_CHUNK):
        present = rows[slice(*np.searchsorted(rows, [first, first + ROWS_PER_CHUNK]))] - first
        records = blank_rows(min(ROWS_PER_CHUNK, rows[-1] + 1 - first), roles.keypoints, Status.UNDECODABLE)
        records[present] = fit_keypoints(np.concatenate([table.read(len(present)) for table in tables], 1), roles)
        writer.put(first + np.arange(len(records)), records)
    return count_statuses(writer.status)


def _describe_eye(tables: list[_Table], fps: float, scale: float | None, size: tuple[int, int] | None) -> EyeGroup:
    frames = np.arange(tables[0].frames[0], tables[0].frames[-1] + 1)
    clock = {"frame": frames, "time": frames / fps, "timestamp": frames / fps, "part": 0 * frames}
    width, height = size or (None, None)
    attributes: dict[str, Any] = {
        "camera": 0,
        "files": [],
        "file_digests": [],
        "crop": None,
        "rotation": 0,
        "zoom_each": False,
    }
    attributes |= {"frame_width": width, "frame_height": height, "mm_per_pixel": scale}
    attributes |= {"timestamp_ticks_per_second": 1, "timestamp_origin": 0.0}
    return EyeGroup(clock | {"source_frame": frames}, attributes)


def _describe_result(paths: list[Path], roles: Roles, settings: Settings) -> dict[str, Any]:
    return {
        "eyestream_version": __version__,
        "source": str(paths[0].absolute()),
        "recording_device": "keypoint table",
        "model": [path.name for path in paths],
        "model_sha256": [],
        "keypoint_roles": roles.parts,
        "settings": settings.recorded(),
        "notes": [],
        **dict.fromkeys(("engine", "device", "precision", "start_unix_s")),
    }
