"""MEYE's labelled stills as projects and sites, and a model that has seen none of them."""

import zipfile
from functools import cache

import cv2
import numpy as np
import pandas as pd

from benchmarks import DATA, WORK
from eyestream_selection.project import Project, add_labelled
from eyestream_selection.shapes import Shapes, as_points
from eyestream_trainer.compact.rebuild import rebuild

KEYPOINTS = [f"pupil_{number}" for number in range(1, 9)]


def start_model():
    """Return a compact model trained briefly on rendered human eyes alone: no mouse, and no real picture."""
    path = WORK / "start" / "rendered-humans.onnx"
    if not path.exists():
        rebuild(output=path, work=path.parent, pictures=16_000, rodents=0, steps=5_000, width=32)
    return path


@cache
def stills():
    """Return the labels, with each picture and eight points round its pupil."""
    labels = pd.read_csv(DATA / "train" / "meye" / "labels.csv").sort_values("image")
    with zipfile.ZipFile(DATA / "train" / "meye" / "images.zip") as archive:
        contents = [np.frombuffer(archive.read(image), np.uint8) for image in labels.image]
    x, y, major, minor, angle = labels.filter(like="pupil_").to_numpy().T
    pupils = Shapes(x + 1j * y, (major + minor) / 4, (major - minor) / 4 * np.exp(2j * np.radians(angle)), None, None)
    points = as_points(pupils.on_pupil(np.exp(2j * np.pi * np.arange(len(KEYPOINTS)) / len(KEYPOINTS))))
    return labels.assign(
        picture=[cv2.imdecode(c, cv2.IMREAD_GRAYSCALE)[..., None] for c in contents], points=list(points)
    )


def with_pupils():
    """Return the stills that show a whole pupil."""
    return stills().query("blink == 0").dropna(subset="pupil_x")


def write_project(path, rows):
    """Write stills as a project with a folder for each subject, unless it is there."""
    if not path.exists():
        project = Project.create(path, KEYPOINTS)
        for subject, own in rows.groupby("subject"):
            add_labelled(project, f"subject{subject}", list(own.picture), list(own.points))
    return path
