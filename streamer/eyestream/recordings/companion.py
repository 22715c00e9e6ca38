"""The layout that Pupil Labs' Companion app writes, for both Neon and Pupil Invisible."""

import re
from functools import partial
from pathlib import Path

from eyestream.recordings.recording import Camera, Eye, Part, Recording, read_info
from eyestream.recordings.timestamps import read_nanoseconds


def recognise_sensors(
    folder: Path, names: list[str], device: str, sensors: dict[str, tuple[Eye, ...]], time_type: str
) -> Recording | None:
    """Return the recording made of files such as 'SENSOR v1 ps2.mp4', each with its '.time'."""
    by_lower_case = {name.lower(): folder / name for name in names}
    cameras = []
    for sensor, eyes in sensors.items():
        pattern = re.compile(rf"({sensor} v\d+ ps(\d+))\.(?:mp4|mjpeg)(?:\.writing)?", re.IGNORECASE)
        parts: dict[int, Part] = {}
        for video in filter(None, map(pattern.fullmatch, sorted(names, key=len))):
            parts.setdefault(int(video[2]), Part(folder / video[0], by_lower_case.get(f"{video[1].lower()}.time")))
        if parts:
            in_order = tuple(part for _, part in sorted(parts.items()))
            cameras.append(Camera(in_order, eyes, partial(read_nanoseconds, dtype=time_type)))
    start = read_info(folder / "info.json").get("start_time")
    start = start if isinstance(start, int) else None
    return Recording(folder, device, tuple(cameras), start, start and start / 1e9) if cameras else None
