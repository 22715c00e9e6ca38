"""DeepLabCut's keypoint tables, as CSV or HDF5: one file per eye."""

import importlib.util
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from eyestream.errors import missing_extra
from eyestream.export.arrow import append_rows
from eyestream.export.request import Request, blocks
from eyestream.outputs import as_text, writing


def write(request: Request) -> list[Path]:
    """Write NAME.csv or NAME.h5, or NAME-left and NAME-right; any other name is a folder for CSV files."""
    output, eyes = request.output, request.eyes
    if output.suffix.lower() not in (".csv", ".h5"):
        paths = [output / f"{name}.csv" for name in eyes]
    else:
        paths = [output] if len(eyes) == 1 else [output.with_stem(f"{output.stem}-{name}") for name in eyes]
    with writing(paths, request.overwrite) as scratch:
        for path, eye in zip(scratch, eyes.values(), strict=True):
            (_write_hdf if path.suffix.lower() == ".h5" else _write_csv)(path, eye)
    return paths


def _tables(eye: xr.Dataset) -> Iterator[pd.DataFrame]:
    levels = [["eyestream"], eye["keypoint"].values.tolist(), ["x", "y", "likelihood"]]
    columns = pd.MultiIndex.from_product(levels, names=["scorer", "bodyparts", "coords"])
    for block in (eye.isel(frame=rows) for rows in blocks(eye)):
        values = np.dstack([block["keypoints"].values, block["likelihood"].values])
        yield pd.DataFrame(values.reshape(len(values), -1), block["frame"].values, columns)


def _write_csv(path: Path, eye: xr.Dataset) -> None:
    with path.open("wb") as file:
        for number, table in enumerate(_tables(eye)):
            if number == 0:
                file.write(table.iloc[:0].rename(columns=as_text).to_csv(lineterminator="\n").encode())
            append_rows(file, {str(i): values for i, values in enumerate([table.index, *table.to_numpy().T])})


def _write_hdf(path: Path, eye: xr.Dataset) -> None:
    if not importlib.util.find_spec("tables"):
        raise missing_extra("Writing .h5 files", "formats")
    with pd.HDFStore(path, "w") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "serializing objects with pickle")  # how pandas stores any column index
        for table in _tables(eye):
            file.append("df_with_missing", table, index=False)
