"""Tables of numbers as people save them: any common separator, decimal commas, titles and empty rows."""

import csv
import io
import re
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

import numpy as np
import pandas as pd

from eyestream.compiled import Array
from eyestream.errors import EyestreamError

_SAMPLE_LINES = 200
_VALUE = re.compile(r"[-+]?[.,]?\d[-+\d.,:eETZ /']*")  # a number or a date
_SPOILT = re.compile(r"[-+]?inf(inity)?|#[A-Z0/]+[!?]|\D{0,10}\d+[.,]\d+\D{0,4}|[\W\d]*\d[\W\d]*", re.IGNORECASE)
_TIME_UNITS = ("s", "sec", "ms", "us", "µs", "ns")
_UNIT = re.compile(rf"[\[(].*[\])]|-|%|mm|px|{'|'.join(_TIME_UNITS)}")
MISSING = ["", "-", ".", "#n/a", "n/a", "na", "nan", "none", "null"]


@dataclass(frozen=True)
class Table:
    """A table's cells as text. Its index is the line number in the file."""

    path: Path
    cells: pd.DataFrame

    def column(self, name: str) -> str:
        """Return the column's name as the file spells it, whatever the letter case and spacing."""
        matches = [column for column in self.cells.columns if column.casefold().split() == name.casefold().split()]
        if len(matches) != 1:
            raise EyestreamError(f"{self.path}: no single column is called '{name}'; it has {self.listing()}")
        return matches[0]

    def listing(self) -> str:
        """Return the column names, for a message."""
        return ", ".join(f"'{column}'" for column in self.cells.columns)

    def counts_rows(self, column: str) -> bool:
        """Tell whether a column only numbers the rows."""
        return bool((pd.to_numeric(self.cells[column], errors="coerce").diff().iloc[1:] == 1).all())

    def nanoseconds(self, column: str) -> Array | None:
        """Return a column of ISO 8601 dates as nanoseconds since 1970; None if it holds something else."""
        if not re.match(r"\d{4}-\d\d-\d\d[T ]", self.cells[column].iloc[0]):
            return None
        dates = pd.to_datetime(self.cells[column], format="ISO8601", utc=True, errors="coerce")
        if dates.isna().any():
            raise EyestreamError(f"{self.path}: line {dates.isna().idxmax()} has no ISO 8601 date in column '{column}'")
        return dates.dt.as_unit("ns").astype("int64").to_numpy()

    def numbers(self, column: str) -> Array:
        """Return a column as int64 if every cell is whole, else as float64 with NaN for empty cells."""
        text = self.cells[column].str.strip()
        text = text.mask(text.str.lower().isin(MISSING))
        values = pd.to_numeric(text.str.replace(",", "."), errors="coerce")
        if (bad := ~np.isfinite(values) & text.notna()).any():
            line = int(bad.index[bad][0])
            raise EyestreamError(
                f"{self.path}: line {line} has '{text[line]}' in column '{column}', which is not a plain number; "
                "save it without units or thousands separators"
            )
        return values.to_numpy(np.int64 if values.dtype.kind == "i" else np.float64)


def read_table(path: Path) -> Table:
    """Read a text table. Columns without a heading are called 'column 1' and so on."""
    try:
        text = path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise EyestreamError(f"{path}: {error.strerror}") from error
    if "\0" in text:
        raise EyestreamError(f"{path}: not UTF-8 text; save it as CSV UTF-8")
    lines = [(n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip(' \t,;|"') and line[:2] != "# "]
    sample = [line for _, line in lines[:_SAMPLE_LINES]]
    separator = _find_separator(sample)
    rows = [_split(line, separator) for line in sample]
    if not any(map(_has_values, rows)):
        raise EyestreamError(f"{path}: it holds no rows of numbers")
    headings, first = _find_heading(rows)
    while not _has_values(last := _split(lines[-1][1], separator)) and not any(map(_is_data, filter(None, last))):
        lines.pop()  # a footer

    width = max(len(row) for row in [headings, *rows[first:]])
    names = [heading or f"column {i + 1}" for i, heading in enumerate((headings + [""] * width)[:width])]
    names = [name if names.count(name) == 1 else f"{name} ({i + 1})" for i, name in enumerate(names)]
    repeated = sample[first - 1] if headings else None  # as when files are joined
    body = [(number, line) for number, line in lines[first:] if line != repeated]
    try:
        source = io.StringIO("\n".join(line for _, line in body))
        cells = pd.read_csv(
            source,
            sep=separator.replace(" ", r"\s+"),
            names=names,
            dtype=str,
            keep_default_na=False,
            skipinitialspace=True,
        )
        if not isinstance(cells.index, pd.RangeIndex):
            raise ValueError("a row has more cells than the heading")
        quotes = np.cumsum([0] + [line.count('"') for _, line in body[:-1]])
        starts = [number for (number, _), before in zip(body, quotes, strict=True) if before % 2 == 0]
        cells.index = pd.Index(
            starts if len(body) > len(cells) else [number for number, _ in body]
        )  # cells may span lines
    except ValueError as error:
        raise EyestreamError(f"{path}: its rows do not line up: {str(error).strip()}") from error
    cells = cells.fillna("")
    return Table(path, cells[[name for name in names if name in headings or (cells[name] != "").any()]])


def _split(line: str, separator: str) -> list[str]:
    cells = line.split() if separator == " " else next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _has_values(row: list[str]) -> bool:
    return any(map(_VALUE.fullmatch, row))


def _is_data(cell: str) -> bool:
    """Tell whether a cell is a value, even a spoilt one. Taking that for a heading would shift every row."""
    return bool(_VALUE.fullmatch(cell) or _SPOILT.fullmatch(cell)) or cell.lower() in MISSING


def _find_heading(rows: list[list[str]]) -> tuple[list[str], int]:
    """Return the column headings, if there are any, and the first row of data. Titles may hold numbers too."""
    width = max(sum(map(bool, row)) for row in rows[len(rows) // 2 :])
    headings: list[str] = []
    first = None
    for i, row in enumerate(rows):
        filled = [cell for cell in row if cell]
        if headings and all(_UNIT.fullmatch(cell) for cell in filled):
            headings, first = (
                [
                    f"{a} {b}" if b.strip("[]()") in _TIME_UNITS else a
                    for a, b in zip_longest(headings, row, fillvalue="")
                ],
                i + 1,
            )
        elif len(filled) >= max(width - 1, min(width, 2)) and not any(map(_is_data, filled)):
            headings, first = row, i + 1
        elif _has_values(row) and (first == i or (i + 2 < len(rows) and all(map(_has_values, rows[i : i + 3])))):
            break
    if first is None:  # no heading: data begins with the first row that is not just words
        first = next(i for i, row in enumerate(rows) if any(map(_is_data, filter(None, row))) and len(row) >= width)
    return headings, first


def _find_separator(lines: list[str]) -> str:
    body = lines[len(lines) // 2 :]
    if not body:
        return ","
    for separator in "\t;|":
        if all(separator in line for line in body):
            return separator
    if all(re.fullmatch(r"\s*-?(\d+|\d{1,3}(\.\d{3})+)(,\d+)?\s*", line) for line in body) and not _has_two_columns(
        lines, body
    ):
        return ";"  # one column with decimal commas
    if sum("," in line for line in body) > len(body) / 2:
        return ","
    return " " if all(len(line.split()) > 1 and ":" not in line for line in body) else ";"


def _has_two_columns(lines: list[str], body: list[str]) -> bool:
    """Tell '3,1250' as two whole numbers from a decimal comma, by the heading or by a counting first column."""
    headings = [line for line in lines[: len(lines) - len(body)] if not _VALUE.fullmatch(line.strip())]
    if headings and "," not in headings[-1]:
        return False
    return all("," in line for line in body) and bool(
        (np.diff([float(line.split(",")[0].replace(".", "")) for line in body]) > 0).all()
    )
