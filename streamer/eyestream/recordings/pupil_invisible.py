"""Pupil Invisible recordings: a video per eye, seen from the side with the lids running vertically."""

from pathlib import Path

from eyestream.recordings.companion import recognise_sensors
from eyestream.recordings.recording import Eye, Recording

_SENSORS: dict[str, tuple[Eye, ...]] = {f"PI {side}": (Eye(side, usual_rotation=None),) for side in ("left", "right")}


def recognise(folder: Path, names: list[str]) -> Recording | None:
    """Return the Pupil Invisible recording in `folder`, if there is one."""
    return recognise_sensors(folder, names, "Pupil Invisible", _SENSORS, "<u8")
