"""CSV and Parquet: one row per eye and frame."""

from collections.abc import Iterator
from itertools import chain, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet

from eyestream.analysis.blinks import in_blink
from eyestream.analysis.pupil import clean_pupil
from eyestream.export.arrow import append_rows, arrow_table
from eyestream.export.request import Request, blocks
from eyestream.outputs import writing
from eyestream.results.layout import CLOCK, MEASURED, Status

_STATUS_NAMES = np.array([status.name.lower() for status in Status], object)
_LENGTHS = ("pupil_major", "pupil_minor", "aperture")


def write_csv(request: Request) -> list[Path]:
    """Write one CSV file."""
    with writing([request.output], request.overwrite) as [path], path.open("wb") as file:
        for number, columns in enumerate(_tables(request)):
            file.write(f"{','.join(columns)}\n".encode() if number == 0 else b"")
            append_rows(file, columns)
    return [request.output]


def write_parquet(request: Request) -> list[Path]:
    """Write one Parquet file."""
    with writing([request.output], request.overwrite) as [path]:
        tables = map(arrow_table, _tables(request))
        first = next(tables)
        with pyarrow.parquet.ParquetWriter(
            path, first.schema, compression="zstd", use_dictionary=["eye", "status"]
        ) as writer:
            for table in chain([first], tables):
                writer.write_table(table.cast(first.schema))
    return [request.output]


def _tables(request: Request) -> Iterator[dict[str, Any]]:
    any_times = any(np.isfinite(eye["time"].values).any() for eye in request.eyes.values())
    for name, eye in request.eyes.items():
        derived = {}
        if any_times:
            blinks = request.blinks[request.blinks.eye == name]
            clean = clean_pupil(request.result.children[name], blinks).children[name].to_dataset()
            diameter = f"diameter_clean_{clean['diameter'].attrs['units']}"
            derived = {
                "blink": in_blink(eye, blinks),
                diameter: clean["diameter"].values,
                "diameter_filled": clean["filled"].values,
            }
        for rows in blocks(eye):
            block = eye.isel(frame=rows)
            columns: dict[str, Any] = {"eye": np.full(block.sizes["frame"], name, object)}
            columns |= {variable: block[variable].values for variable in CLOCK}
            if columns["timestamp"].dtype.kind != "f":
                columns["timestamp"] = pd.arrays.IntegerArray(columns["timestamp"], np.isnan(columns["time"]))
            columns["status"] = _STATUS_NAMES[block["status"].values]
            for variable, spec in MEASURED.items():
                if variable != "status" and "keypoint" not in spec.dimensions:
                    labels = product([variable], *(map(str, block[dimension].values) for dimension in spec.dimensions))
                    columns |= dict(
                        zip(
                            map("_".join, labels),
                            block[variable].values.reshape(block.sizes["frame"], -1).T,
                            strict=True,
                        )
                    )
            if scale := eye.attrs["mm_per_pixel"]:
                columns |= {f"{length}_mm": columns[length] * scale for length in _LENGTHS}
            yield columns | {column: values[rows] for column, values in derived.items()}
