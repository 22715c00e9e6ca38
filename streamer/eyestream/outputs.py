"""Files that users ask for: whole or not at all, and never over something else unasked."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from eyestream.errors import EyestreamError


def check_free(paths: Sequence[Path], overwrite: bool) -> None:
    """Refuse to write over a folder, or over a file unasked."""
    for path in paths:
        if path.is_dir():
            raise EyestreamError(f"{path}: it is a folder; name a file to write")
        if path.exists() and not overwrite:
            raise EyestreamError(f"{path}: it exists already; choose another -o, or replace it with --overwrite")


@contextlib.contextmanager
def writing(paths: Sequence[Path], overwrite: bool) -> Iterator[list[Path]]:
    """Yield a scratch file for each path, with the same ending, and move them all into place on success."""
    check_free(paths, overwrite)
    scratch = [path.with_name(f".{os.getpid()}-{path.name}") for path in paths]
    try:
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        for written, path in zip(scratch, paths, strict=True):
            written.replace(path)
    finally:
        for written in scratch:
            written.unlink(missing_ok=True)


def as_text(value: object) -> object:
    """Return a cell's value, with an apostrophe before text that a spreadsheet would run as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value
