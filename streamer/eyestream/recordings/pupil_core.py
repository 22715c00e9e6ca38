"""Pupil Core recordings, the Visual Experience Database's variant, and whatever Pupil Player has renamed."""

import re
from pathlib import Path

from eyestream.recordings.recording import Camera, Eye, Part, Recording, read_info
from eyestream.recordings.timestamps import read_seconds

_VIDEO = re.compile(r"(eye([01])(?:_(\d+))?)(_blur)?\.(?:mp4|mkv|avi|h264|mjpeg)(\.writing)?", re.IGNORECASE)
_EYES = {"1": Eye("left"), "0": Eye("right", usual_rotation=180)}
_SIDEWAYS_EYES = {"1": Eye("left", usual_rotation=None), "0": Eye("right", usual_rotation=None)}


def recognise(folder: Path, names: list[str]) -> Recording | None:
    """Return the recording in `folder`, if its files are named as Pupil Capture names them."""
    by_lower_case = {name.lower(): folder / name for name in names}
    # Of several copies of a part, a finished one comes before an unfinished one, and sharp before blurred.
    videos = sorted(filter(None, map(_VIDEO.fullmatch, names)), key=lambda m: (bool(m[5]), bool(m[4]), m[0]))
    parts: dict[str, dict[int, Part]] = {"1": {}, "0": {}}
    for video in videos:
        candidates = (by_lower_case.get(f"{video[1].lower()}_timestamps{ending}.npy") for ending in ("", "_0start"))
        parts[video[2]].setdefault(int(video[3] or 0), Part(folder / video[0], next(filter(None, candidates), None)))
    if not videos:
        return None

    info = read_info(folder / "info.player.json")
    invisible = "invisible" in str(info.get("recording_software_name")).lower()
    eyes = _SIDEWAYS_EYES if invisible else _EYES
    cameras = tuple(
        Camera(tuple(part for _, part in sorted(found.items())), (eyes[number],), read_seconds)
        for number, found in parts.items()
        if found
    )
    device = "Pupil Invisible" if invisible else "Pupil Core"
    if any(part.timestamps and "_0start" in part.timestamps.name for camera in cameras for part in camera.parts):
        return Recording(folder, device, cameras, start=0.0)
    return Recording(folder, device, cameras, info.get("start_time_synced_s"), info.get("start_time_system_s"))
