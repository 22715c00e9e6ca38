"""Finding the recordings in what the user names: a file, a recording's folder, or a tree of them."""

import logging
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from natsort import natsorted

from eyestream.errors import EyestreamError
from eyestream.recordings import neon, pupil_core, pupil_invisible
from eyestream.recordings.recording import Camera, Eye, Part, Recording
from eyestream.recordings.timestamps import read_timestamps
from eyestream.video.images import numbered_images
from eyestream.video.packets import open_container

logger = logging.getLogger(__name__)

OVERLAY_TAG = "eyestream overlay"  # the comment in the metadata of videos that we draw
VIDEO_NAME = re.compile(
    r"[^.].*\.(3gp|asf|avi|flv|h26[45]|hevc|m2ts|m4v|mj2|mjpe?g|mkv|mov|mp4|mpe?g|mts|mxf|nut|ogv|ts|webm|wmv|y4m)(\.writing)?",
    re.IGNORECASE,
)
_SCENE = re.compile(r"(world(_.*)?|scene(_.*)?|PI world v.*|Neon Scene Camera v.*|.*DLC.*_labeled)\..*", re.IGNORECASE)
_DEVICES = (neon.recognise, pupil_invisible.recognise, pupil_core.recognise)


def find_recordings(path: Path) -> list[Recording]:
    """Return every recording at or below `path`, in natural order. A file that is named is always taken."""
    if not path.exists():
        raise EyestreamError(f"{path}: no such file or folder")
    if not path.is_dir():
        return [_file_of_device(path) or _plain(path, "video")]
    found = list(_walk(path, set()))
    if not found:
        raise EyestreamError(f"{path}: no eye videos, numbered images or recording folders in it")
    return found


def _walk(folder: Path, visited: set[Path]) -> Iterator[Recording]:
    if folder.resolve() in visited:  # by way of a link
        return
    visited.add(folder.resolve())
    try:
        entries = [entry for entry in os.scandir(folder) if not entry.name.startswith(".")]
    except OSError:
        yield _plain(folder, "images")  # it fails in its turn, and the table of outcomes says why
        return
    names = [entry.name for entry in entries if not entry.is_dir()]
    if "zarr.json" in names:
        return
    if recording := _recognise(folder, names):
        yield recording
        if any(part.timestamps for camera in recording.cameras for part in camera.parts):
            return  # all else in a device's folder is scene video and exports
        names = [name for name in names if not re.match(r"eye[01][._]", name, re.IGNORECASE)]
    for name in natsorted(filter(VIDEO_NAME.fullmatch, names)):
        if _SCENE.fullmatch(name) or _is_overlay(folder / name):
            logger.info("Passing over %s: a scene video or an overlay", folder / name)
        elif recording:
            logger.warning(
                "Passing over %s, which lies in a %s recording; name it to track it", folder / name, recording.device
            )
        else:
            yield _plain(folder / name, "video")
    # One numbered picture is a sequence only in the folder that the user named.
    if not recording and any(
        len(sequence) > 1 or len(visited) == len(entries) == 1 for sequence in numbered_images(names)
    ):
        yield _plain(folder, "images")
    for name in natsorted(entry.name for entry in entries if entry.is_dir()):
        yield from _walk(folder / name, visited)


def _recognise(folder: Path, names: list[str]) -> Recording | None:
    return next(filter(None, (recognise(folder, names) for recognise in _DEVICES)), None)


def _file_of_device(path: Path) -> Recording | None:
    """Return one file of a device's recording, with the eye names and timestamps that belong to it."""
    if not _recognise(path.parent, [path.name]):
        return None
    names = [other.name for other in path.parent.iterdir() if other == path or not VIDEO_NAME.fullmatch(other.name)]
    recording = _recognise(path.parent, names)
    return replace(recording, path=path) if recording and recording.cameras[0].parts[0].timestamps else None


def _plain(path: Path, kind: str) -> Recording:
    return Recording(path, kind, (Camera((Part(path),), (Eye("eye"),), read_timestamps),))


def _is_overlay(path: Path) -> bool:
    if path.suffix.lower() != ".mp4":
        return False
    try:
        with open_container(path) as container:
            return container.metadata.get("comment") == OVERLAY_TAG
    except EyestreamError:
        return False
