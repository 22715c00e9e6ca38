"""DeepLabCut's tables of keypoints, tracked or labelled, as .h5 or .csv."""

import contextlib
import csv
import importlib.util
import pickle
import re
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eyestream.compiled import Array
from eyestream.errors import EyestreamError, missing_extra
from eyestream.tables import MISSING

_BLOCK_ROWS = 10_240
_HEADER_LINES = 40
_COORDINATES = ("x", "y", "likelihood")
_PLAIN_PICKLES = re.compile(
    r"numpy(\._?core\.multiarray)? (dtype|ndarray|scalar|_reconstruct)|pandas\.core\.indexes\.frozen FrozenList"
    r"|(builtins|__builtin__) list|copy_?reg _reconstructor|_codecs encode"
)
_reading_hdf = ContextVar("reading_hdf", default=False)


@dataclass(frozen=True)
class KeypointRows:
    """Some rows of a table."""

    names: tuple[str, ...]
    index: pd.Index  # frame numbers, or images' paths with forward slashes
    values: Array  # (row, keypoint, 3): x, y and likelihood, which is 1 in a table without; NaN where empty


def read_keypoints(path: Path) -> Iterator[KeypointRows]:
    """Yield a single-animal table in blocks of rows."""
    if not path.is_file():
        raise EyestreamError(f"{path}: no such file")
    for block in _hdf_blocks(path) if path.suffix.lower() in (".h5", ".hdf5") else _csv_blocks(path):
        if block.columns.nlevels not in (3, 4):
            raise EyestreamError(f"{path}: not a DeepLabCut table: it lacks the scorer, bodyparts and coords headings")
        if block.columns.nlevels == 4 and block.columns.get_level_values(1).nunique() > 1:
            raise EyestreamError(f"{path}: it is from a multi-animal project; only one eye per table is supported")
        columns = pd.Index([(str(column[-2]).strip(), str(column[-1]).strip().lower()) for column in block.columns])
        names = tuple(columns.unique(0))
        if columns.has_duplicates:
            raise EyestreamError(f"{path}: it has two columns for {columns[columns.duplicated()][0]}")
        if lacking := [name for name in names if (name, "x") not in columns or (name, "y") not in columns]:
            raise EyestreamError(f"{path}: it has no x or no y column for '{lacking[0]}'")
        wanted = pd.MultiIndex.from_product([names, _COORDINATES])
        values = _numbers(path, block.set_axis(columns, axis=1)).reindex(columns=wanted, fill_value=1).to_numpy(float)
        index = block.index if block.index.dtype.kind in "iuf" else block.index.map(_image_path)
        yield KeypointRows(names, index, values.reshape(len(block), -1, 3))


def _image_path(label: Any) -> str:
    parts = label if isinstance(label, tuple) else [label]
    return "/".join(str(part).strip() for part in parts).replace("\\", "/")


def _numbers(path: Path, block: pd.DataFrame) -> pd.DataFrame:
    for column in [column for column, dtype in block.dtypes.items() if dtype.kind not in "iuf"]:
        text = block[column].astype(str).str.strip().str.replace(",", ".")
        block[column] = pd.to_numeric(text, errors="coerce")
        if (bad := block[column].isna() & text.notna() & ~text.str.lower().isin(MISSING)).any():
            raise EyestreamError(
                f"{path}: row {bad.idxmax()} has '{text[bad].iloc[0]}' under {column}, which is not a plain number"
            )
    return block


def _csv_blocks(path: Path) -> Iterator[pd.DataFrame]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = list(islice(file, _HEADER_LINES))
    found = {number: match for number, line in enumerate(lines) if (match := re.match(r'\W*(\w+)"? *([,;\t|])', line))}
    headings = {match[1].lower(): number for number, match in reversed(found.items())}
    if not {"bodyparts", "coords"} <= headings.keys():
        raise EyestreamError(
            f"{path}: not a DeepLabCut table in UTF-8: no rows at its top begin with 'bodyparts' and 'coords'"
        )
    separator, first = found[headings["coords"]][2], headings["coords"] + 1
    levels = [
        headings["coords"],
        *(headings[name] for name in ("individuals", "bodyparts", "coords") if name in headings),
    ]
    header = pd.DataFrame(csv.reader([lines[n] for n in levels], delimiter=separator, skipinitialspace=True)).fillna("")
    width = header.shape[1]
    used = np.flatnonzero(header.iloc[-1].str.strip().str.lower().isin(_COORDINATES)).tolist()
    if not used:
        raise EyestreamError(f"{path}: its coords row names no x or y column")
    header = header[used].mask(header[used] == "").ffill(axis=1)  # merged cells are saved as blanks
    header.iloc[0] = "scorer"
    decimal = "," if separator != "," and any(re.search(r"\d,\d", line) for line in lines[first:]) else "."
    options: dict[str, Any] = {"sep": separator, "decimal": decimal, "skipinitialspace": True, "na_values": MISSING}
    options |= {"header": None, "skiprows": first, "encoding_errors": "replace", "chunksize": _BLOCK_ROWS}
    try:
        with pd.read_csv(path, names=range(width + 1), index_col=False, low_memory=False, **options) as reader:
            for cells in reader:
                if (surplus := cells.pop(width).notna()).any():
                    raise EyestreamError(
                        f"{path}: data row {surplus.argmax() + cells.index[0] + 1} has more cells than the heading"
                    )
                block = cells.dropna(how="all").set_index(list(range(used[0])))[used]
                if len(block):
                    yield block.set_axis(pd.MultiIndex.from_arrays(header.to_numpy().tolist()), axis=1)
    except pd.errors.ParserError as error:
        raise EyestreamError(f"{path}: its rows do not line up: {str(error).strip()}") from error


def _hdf_blocks(path: Path) -> Iterator[pd.DataFrame]:
    if not importlib.util.find_spec("tables"):
        raise missing_extra("Reading .h5 files", "formats")
    first = 0
    while True:
        try:
            with _only_plain_pickles():
                block = pd.DataFrame(pd.read_hdf(path, start=first, stop=first + _BLOCK_ROWS))
        except Exception as error:  # pandas and PyTables raise every kind for a foreign file
            cause = str(error).strip().splitlines()[-1:] or [""]
            raise EyestreamError(f"{path}: not a DeepLabCut table, or a damaged one: {cause[0]}") from error
        if len(block):
            yield block
        if len(block) != _BLOCK_ROWS:
            return
        first += _BLOCK_ROWS


@contextlib.contextmanager
def _only_plain_pickles() -> Iterator[None]:
    """Let pickles build lists and arrays only. pandas keeps headings in them, and they could run any code."""
    _watch_pickles()
    token = _reading_hdf.set(True)
    try:
        yield
    finally:
        _reading_hdf.reset(token)


@cache
def _watch_pickles() -> None:
    def check(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "pickle.find_class" and _reading_hdf.get() and not _PLAIN_PICKLES.fullmatch(" ".join(arguments)):
            raise pickle.UnpicklingError(f"it asks to run {'.'.join(arguments)}")

    sys.addaudithook(check)
