"""A result store on disk: owning it, making it, and recognising it."""

import contextlib
import json
import shutil
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from filelock import FileLock, Timeout
from zarr.codecs import BloscCodec

from eyestream.compiled import Array
from eyestream.errors import EyestreamError
from eyestream.results import layout


@dataclass(frozen=True)
class EyeGroup:
    """What is known of one eye before tracking."""

    clock: dict[str, Array]  # the variables of layout.CLOCK
    attributes: dict[str, Any]


def read_attributes(path: Path) -> dict[str, Any] | None:
    """Return the root attributes of the store at `path`, or None if it is not one of ours."""
    try:
        attributes: dict[str, Any] = json.loads((path / "zarr.json").read_bytes())["attributes"]
        version = attributes[layout.VERSION_KEY]
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return None
    if version != layout.FORMAT_VERSION:
        raise EyestreamError(
            f"{path}: its format version is {version}, and this release reads {layout.FORMAT_VERSION}; "
            "upgrade eyestream"
        )
    return attributes


class Store:
    """The sole right to write at one path, until `release`. The system frees it if the process dies."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._target = path.resolve()
        self._target.parent.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(self._sibling("lock"), thread_local=False)
        try:
            self._lock.acquire(blocking=False)
        except Timeout as error:
            raise EyestreamError(f"{path}: another process is writing this result; wait for it to end") from error

    def release(self) -> None:
        """Let others write."""
        if self._lock.is_locked:
            with contextlib.suppress(OSError):  # Windows deletes it on release instead
                self._sibling("lock").unlink()
            self._lock.release()

    def existing(self, overwrite: bool) -> dict[str, Any] | None:
        """Return the attributes of the result that is there, unless it is to be replaced. Refuse anything else."""
        for leftover in ("new", "old"):
            shutil.rmtree(self._sibling(leftover), ignore_errors=True)
        attributes = read_attributes(self.path)
        if attributes is None and self.path.exists() and (self.path.is_file() or any(self.path.iterdir())):
            raise EyestreamError(
                f"{self.path}: it exists and is not an eyestream result, so it is never replaced; choose another -o"
            )
        return None if overwrite else attributes

    def create(self, attributes: dict[str, Any], eyes: dict[str, EyeGroup], keypoints: tuple[str, ...]) -> zarr.Group:
        """Lay out an unprocessed result, and put it in place of any old one. It appears whole or not at all."""
        new, old = self._sibling("new"), self._sibling("old")
        files: dict[str, Any] = {}  # laid out in memory: on disk, zarr's many small steps take twice as long
        try:
            root = zarr.create_group(
                files, attributes={layout.VERSION_KEY: layout.FORMAT_VERSION, "complete": False, **attributes}
            )
            for name, eye in eyes.items():
                _lay_out(root.create_group(name, attributes=eye.attributes), eye, keypoints)
            # xarray warns about a store without consolidated metadata, and zarr about writing one with it.
            with warnings.catch_warnings(action="ignore"):
                zarr.consolidate_metadata(files)
            for name, content in files.items():
                (new / name).parent.mkdir(parents=True, exist_ok=True)
                (new / name).write_bytes(content.to_bytes())
            if self._target.exists():
                self._target.rename(old)
            new.rename(self._target)
        finally:
            shutil.rmtree(new, ignore_errors=True)
        shutil.rmtree(old, ignore_errors=True)
        return zarr.open_group(self._target, mode="r+")

    def reopen(self) -> zarr.Group:
        """Open the existing result to go on with it."""
        for half_written in self._target.rglob("*.partial"):
            half_written.unlink()
        return zarr.open_group(self._target, mode="r+")

    def _sibling(self, role: str) -> Path:
        return self._target.with_name(f".{self._target.name}.eyestream-{role}")


def _lay_out(group: zarr.Group, eye: EyeGroup, keypoints: tuple[str, ...]) -> None:
    labels, count = layout.labels(keypoints), len(eye.clock["frame"])
    for name, values in labels.items():
        text = isinstance(values[0], str)  # of variable length: fixed-width strings are not in Zarr 3
        group.create_array(
            name, data=np.array(values, "T" if text else "int8"), dimension_names=[name], compressors=None
        )
    for name, variable in (layout.CLOCK | layout.MEASURED).items():
        dtype = eye.clock[name].dtype if name == "timestamp" else np.dtype(variable.dtype)
        tail = tuple(len(labels[dimension]) for dimension in variable.dimensions)
        array = group.create_array(
            name,
            shape=(count, *tail),
            chunks=(min(count, layout.ROWS_PER_CHUNK), *tail),
            dtype=dtype,
            fill_value=0 if name == "timestamp" and dtype.kind != "f" else variable.fill,
            compressors=BloscCodec(cname="zstd", clevel=1, shuffle="shuffle"),
            dimension_names=["frame", *variable.dimensions],
            attributes=variable.attributes | ({} if name in ("frame", "time") else {"coordinates": "time"}),
        )
        if name in eye.clock:
            array[:] = eye.clock[name]
