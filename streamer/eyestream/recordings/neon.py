"""Neon recordings: both eyes side by side in one video."""

from pathlib import Path

from eyestream.recordings.companion import recognise_sensors
from eyestream.recordings.recording import Eye, Recording

_SENSORS: dict[str, tuple[Eye, ...]] = {"Neon Sensor Module": (Eye("left", (0, 0.5)), Eye("right", (0.5, 1)))}


def recognise(folder: Path, names: list[str]) -> Recording | None:
    """Return the Neon recording in `folder`, if there is one."""
    return recognise_sensors(folder, names, "Neon", _SENSORS, "<i8")
