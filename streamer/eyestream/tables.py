"""Tables of numbers as people save them: any common separator, decimal commas, titles and empty rows."""

import csv
import io
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from eyestream.compiled import Array
from eyestream.errors import EyestreamError

_SAMPLE_LINES = 200
_VALUE = re.compile(r"[-+]?[.,]?\d[-+\d.,:eETZ /']*")  # a number or a date
_MISSING = ["", "-", ".", "#n/a", "n/a", "na", "nan", "none", "null"]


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
        text = text.mask(text.str.lower().isin(_MISSING))
        values = pd.to_numeric(text.str.replace(",", "."), errors="coerce")
        if (bad := values.isna() & text.notna()).any():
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
    numbered = [(n, line) for n, line in enumerate(text.split("\n"), 1) if line.strip(' \t,;|"') and line[0] != "#"]
    sample = [line for _, line in numbered[:_SAMPLE_LINES]]
    separator = _find_separator(sample)
    rows = [_split(line, separator) for line in sample]
    first = _first_data_row(rows)
    if first is None:
        raise EyestreamError(f"{path}: it holds no rows of numbers")

    width = max(len(row) for row in rows[max(first - 1, 0) :])
    headings = _heading_row(rows[:first], max(sum(map(bool, row)) for row in rows[first:]))
    names = [heading or f"column {i + 1}" for i, heading in enumerate((headings + [""] * width)[:width])]
    names = [name if names.count(name) == 1 else f"{name} ({i + 1})" for i, name in enumerate(names)]
    body = [(number, line) for number, line in numbered[first:] if not (headings and line in sample[first - 1 : first])]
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
        cells.index = pd.Index([number for number, _ in body])
    except ValueError as error:
        raise EyestreamError(f"{path}: its rows do not line up: {str(error).strip()}") from error
    cells = cells.fillna("")
    return Table(path, cells[[name for name in names if name in headings or (cells[name] != "").any()]])


def _split(line: str, separator: str) -> list[str]:
    cells = line.split() if separator == " " else next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _first_data_row(rows: list[list[str]]) -> int | None:
    """Return the first row that looks like the later ones and is no title: titles may hold numbers too."""
    values = [sum(bool(_VALUE.fullmatch(cell)) for cell in row) for row in rows]
    words = [sum(cell.lower() not in _MISSING for cell in row) - count for row, count in zip(rows, values, strict=True)]
    usual_words = max(
        (count for count, numbers in list(zip(words, values, strict=True))[len(rows) // 2 :] if numbers), default=0
    )
    is_heading = [count > usual_words and not numbers for count, numbers in zip(words, values, strict=True)] + [False]
    for i in range(len(rows)):
        if values[i] and words[i] <= usual_words and (not is_heading[i + 1] or is_heading[i - 1]):
            while i and not words[i - 1] and not values[i - 1]:  # rows of missing values count
                i -= 1
            return i
    return None


def _heading_row(rows: list[list[str]], width: int) -> list[str]:
    """Return the row above the values that names most of their columns, if any does."""
    full = [row for row in rows if sum(map(bool, row)) >= max(width - 1, min(width, 2))]
    return full[-1] if full else []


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
    if Counter("," in line for line in body)[True] > len(body) / 2:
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
