"""Results as xarray objects."""

import os
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import xarray as xr

from eyestream.compiled import Array
from eyestream.errors import EyestreamError
from eyestream.results import layout
from eyestream.results.store import read_attributes


def open(path: str | os.PathLike[str]) -> xr.DataTree:
    """Open a result lazily, with a group per eye and an index on `time`.

    Warns if the run that wrote it did not finish: its missing rows have the status `not_processed`.
    """
    path = Path(path)
    attributes = read_attributes(path)
    if attributes is None:
        raise EyestreamError(f"{path}: {'not an eyestream result' if path.exists() else 'no such result'}")
    if not attributes["complete"]:
        warnings.warn(
            f"{path} is unfinished; run the same `eyestream track` command again to complete it", stacklevel=2
        )
    tree = xr.open_datatree(path, engine="zarr", chunks=None, decode_times=False, mask_and_scale=False)
    for name, eye in tree.children.items():
        tree[name].dataset = eye.to_dataset().set_xindex("time")
    return tree


def find_results(path: Path) -> list[Path]:
    """Return `path` if it is a result, and otherwise every result below it."""
    found = []
    for folder, subfolders, _ in os.walk(path):
        is_result = read_attributes(Path(folder)) is not None
        found += [Path(folder)] * is_result
        subfolders[:] = [] if is_result else sorted(name for name in subfolders if not name.startswith("."))
    if not found:
        raise EyestreamError(f"{path}: {'no eyestream results in it' if path.exists() else 'no such result'}")
    return found


def as_dataset(records: Array, keypoints: tuple[str, ...]) -> xr.Dataset:
    """Return measurements that are in memory, under the names that a store gives them."""
    variables = {
        name: xr.Variable(
            ("frame", *variable.dimensions), np.ascontiguousarray(records[name]), variable.attributes, fastpath=True
        )
        for name, variable in layout.MEASURED.items()
    }
    return xr.Dataset(variables, _coordinates(keypoints))


@cache
def _coordinates(keypoints: tuple[str, ...]) -> xr.Coordinates:
    return xr.Coordinates(layout.labels(keypoints))
