"""Tables of labelled time spans: plain CSV, and the text exports of ELAN and BORIS."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eyestream.errors import EyestreamError
from eyestream.tables import Table, read_table

_START, _END, _MOMENT = r"start|begin|onset|from", r"end|stop|offset|to", r"time"
_AFTER = r"([ _]?time)?[ _]*(- (ss\.msec|hh:mm:ss\.ms|msec)|[(\[]?(s|sec|seconds|ms|msec)[)\]]?)?"
_LABEL, _VIDEO = r"label|class|behaviou?r|annotation|value", r"video|file|media file( name| path)?"
_STATE, _TIER = r"status|behaviou?r type", r"tier|subject"
_NOT_A_TIER = r"duration.*|file( path)?|column \d+"
_CLOCK = re.compile(r"(?:(\d+):)?(\d+):(\d+(?:\.\d*)?)")


@dataclass(frozen=True)
class Span:
    """A stretch of one video, from `start` up to `end` seconds after its first frame."""

    start: float
    end: float
    label: str
    video: str  # as the table names it; "" if it does not
    where: str  # the file and the line, for messages


def read_spans(path: Path, tier: str | None = None) -> list[Span]:
    """Read and check a table. `tier` chooses one ELAN tier or BORIS subject, where there are several."""
    table = read_table(path)
    rows = _headless(table) if _find(table, rf"(?:{_START}|{_MOMENT}){_AFTER}") is None else _headed(table, tier)
    if "tier" in rows:
        rows = rows[rows.tier.str.casefold() == _one_tier(path, list(rows.tier.unique()), tier).casefold()]
    rows = rows[rows.label.str.strip() != ""].assign(label=lambda r: r.label.map(plain_label))
    spans = [
        Span(row["start"], row["end"], row["label"], row.get("video", "").strip(), f"{path}, line {line}")
        for line, row in rows.to_dict("index").items()
    ]
    if not spans:
        raise EyestreamError(f"{path}: it holds no labelled spans")
    for span in spans:
        if not 0 <= span.start < span.end:
            raise EyestreamError(
                f"{span.where}: a span must start at 0 or later and end after that, "
                f"not run from {span.start:g} to {span.end:g} s"
            )
    return spans


def plain_label(label: str) -> str:
    """Spell a class one way, however it was typed."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".")


def check_apart(spans: list[Span]) -> None:
    """Refuse spans of one video that overlap."""
    ordered = sorted(spans, key=lambda span: span.start)
    for earlier, later in pairwise(ordered):
        if later.start < earlier.end - 1e-6:
            raise EyestreamError(
                f"{later.where}: its span overlaps that of {earlier.where}, so those frames have two labels"
            )


def _find(table: Table, pattern: str) -> str | None:
    return next((name for name in table.cells.columns if re.fullmatch(pattern, " ".join(name.lower().split()))), None)


def _seconds(table: Table, column: str) -> "pd.Series[float]":
    text = table.cells[column].str.strip().str.replace(",", ".")
    if text.str.contains(":").any():
        clocks = text.str.extract(f"^{_CLOCK.pattern}$").astype(float)
        seconds = clocks[0].fillna(0) * 3600 + clocks[1] * 60 + clocks[2]
    else:
        in_ms = re.search(r"(?<![.a-z])ms(ec)?\W*$", column.lower())
        seconds = pd.Series(table.numbers(column) / (1000 if in_ms else 1), text.index)
    if seconds.isna().any():
        raise EyestreamError(
            f"{table.path}, line {seconds.isna().idxmax()}: '{column}' holds no time in seconds or as hh:mm:ss"
        )
    return seconds


def _headed(table: Table, tier: str | None) -> pd.DataFrame:
    start, end = (_find(table, rf"(?:{word}){_AFTER}") for word in (_START, _END))
    named = {key: _find(table, pattern) for key, pattern in (("label", _LABEL), ("video", _VIDEO), ("tier", _TIER))}
    if not named["label"]:  # ELAN, with a column for each tier
        times = rf"(?:{_START}|{_END}){_AFTER}|{_NOT_A_TIER}|{_VIDEO}"
        if tiers := [name for name in table.cells.columns if not re.fullmatch(times, name.lower())]:
            named = {"label": _one_tier(table.path, tiers, tier), "video": named["video"]}
    rows = pd.DataFrame({key: table.cells[column] for key, column in named.items() if column})
    moment, state = _find(table, rf"{_MOMENT}{_AFTER}"), _find(table, _STATE)
    if named["label"] and start and end:
        is_point = table.cells[state].str.upper().eq("POINT") if state else np.zeros(len(rows), bool)
        return rows.assign(start=_seconds(table, start), end=_seconds(table, end))[~is_point]
    if named["label"] and moment and state:
        events = rows.assign(time=_seconds(table, moment), state=table.cells[state].str.strip().str.upper())
        return pd.DataFrame(_paired(table.path, events), columns=[*rows, "start", "end"])
    raise EyestreamError(f"{table.path}: it needs columns for start, end and label; it has {table.listing()}")


def _paired(path: Path, events: pd.DataFrame) -> Iterator["pd.Series[Any]"]:
    """Join BORIS's START and STOP rows."""
    for _, alike in events[events.state != "POINT"].groupby([*events.columns[:-2]], sort=False):
        for first in range(0, len(alike), 2):
            pair = alike.iloc[first : first + 2]
            if pair.state.tolist() != ["START", "STOP"]:
                raise EyestreamError(f"{path}, line {pair.index[0]}: it is not a START that a STOP follows")
            yield pair.assign(start=pair.time.iloc[0], end=pair.time.iloc[1]).iloc[0]


def _headless(table: Table) -> pd.DataFrame:
    """Read ELAN's default export: the tier, times in one or more spellings, and the annotation."""
    is_time = table.cells.apply(lambda column: column.str.strip().str.fullmatch(r"[\d:.,]+").all())
    names = list(table.cells.columns)
    if not all(name.startswith("column ") for name in names) or is_time.iloc[:-1].sum() < 2:
        raise EyestreamError(f"{table.path}: it needs columns for start, end and label; it has {table.listing()}")
    times = [_seconds(table, name) for name in names[:-1] if is_time[name]]
    # The end is the first column that is not the start again, in seconds or in milliseconds.
    ends = [t for t in times[1:] if not any(np.allclose(t, scale * times[0], atol=2e-3 * scale) for scale in (1, 1000))]
    rows = pd.DataFrame({"label": table.cells[names[-1]], "start": times[0], "end": (ends or times)[0]})
    return rows if is_time.iloc[0] else rows.assign(tier=table.cells[names[0]])


def _one_tier(path: Path, tiers: list[str], wanted: str | None) -> str:
    matching = [tier for tier in tiers if wanted is None or tier.casefold() == wanted.casefold()]
    if len({tier.casefold() for tier in matching}) > 1 or (tiers and not matching):
        raise EyestreamError(f"{path}: choose one of its tiers or subjects with --tier: {', '.join(tiers)}")
    return next(iter(matching), "")
