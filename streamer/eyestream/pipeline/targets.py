"""Where each recording's result goes."""

import os
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from eyestream.errors import EyestreamError
from eyestream.pipeline.settings import PathLike
from eyestream.recordings.discovery import find_recordings
from eyestream.recordings.recording import Recording
from eyestream.results.store import read_attributes

DEFAULT_FOLDER = Path("eyestream-results")


def find_targets(
    inputs: Sequence[PathLike], output: PathLike | None
) -> tuple[list[tuple[Recording, Path]], Path | None]:
    """Pair each recording with its store, and return the folder of them all if there is one.

    One recording goes to `output` itself. A tree, or several inputs, are mirrored below it.
    """
    paths = [Path(path) for path in inputs]
    found = {_absolute(recording.path): recording for path in paths for recording in find_recordings(path)}
    if len(paths) == len(found) == 1 and (_absolute(paths[0]) in found or str(output).lower().endswith(".zarr")):
        [(path, recording)] = found.items()
        return [(recording, Path(output or f"{_stem(path)}.zarr"))], None

    folder = Path(output or DEFAULT_FOLDER)
    if read_attributes(folder) or folder.is_file():
        raise EyestreamError(
            f"{folder}: {len(found)} recordings need a folder to hold their results, and this is not one"
        )
    roots = [path.parent if path in found else path for path in map(_absolute, paths)]
    shared = len(
        list(takewhile(lambda level: len(set(level)) == 1, zip(*(root.parts for root in roots), strict=False)))
    )
    places = {path: folder.joinpath(*(part.strip(":\\/") for part in path.parts[shared:-1])) for path in found}
    # Names that differ only in their ending keep it. Case is folded, as Windows and macOS fold it.
    taken = Counter((places[path], _stem(path).casefold()) for path in found)
    names = {path: path.name if taken[places[path], _stem(path).casefold()] > 1 else _stem(path) for path in found}
    return [(recording, places[path] / f"{names[path]}.zarr") for path, recording in found.items()], folder


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100  # links keep their own names


def _stem(path: Path) -> str:
    return path.name if path.is_dir() else path.stem
