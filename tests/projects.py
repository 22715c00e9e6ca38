"""Labelled projects of rendered eyes."""

import contextlib
import hashlib
import re
import subprocess

import numpy as np

from clips import COMMAND
from eyestream.video.encoding import write_video
from eyestream_selection.layout import NAMES
from eyestream_selection.project import Project, add_labelled
from eyestream_trainer.rendering.anatomy import Eye
from eyestream_trainer.rendering.videos import animate, film, true_keypoints

RING = {"top": "pU4", "topright": "pU6", "right": "pRight", "bottom": "pL4", "left": "pLeft", "topleft": "pU2"}


def rendered(count=12, size=128, face=4, seed=0):
    """Pictures of one face that looks about, and their 48 true keypoints."""
    eyes = animate(np.arange(count) * 0.7 + 0.3, seed=seed)
    return np.array(list(film(eyes, size, face))), np.array([true_keypoints(eye, size) for eye in eyes])


def pick(points, names):
    return points[:, [NAMES.index(name) for name in names]]


def make_project(path, names=None, **options):
    """`names` maps the project's keypoints to the bundled model's."""
    names = names or {name: name for name in NAMES}
    pictures, points = rendered(**options)
    project = Project.create(path, list(names))
    add_labelled(project, "eye", pictures, pick(points, names.values()))
    return project


def digest(folder):
    return {path: hashlib.sha256(path.read_bytes()).digest() for path in folder.rglob("*") if path.is_file()}


VIEW = (96, 0, 96, 96)


def make_clinic(folder, seed, labels=("patient", "screen")):
    """A video of two views and its spans. The eye in the second view looks left or right, and the other at random."""
    rng, sides = np.random.default_rng(seed), np.arange(60) // 5 % 2
    views = [
        [Eye(gaze=(0.8 * side - 0.4 + rng.normal(0, 0.03), -0.1)) for side in s]
        for s in (rng.permutation(sides), sides)
    ]
    folder.mkdir()
    write_video(folder / "visit.mp4", np.concatenate([list(film(eyes, 96, 4)) for eyes in views], 2), 10)
    (folder / "visit.csv").write_text(
        "start,end,label\n" + "".join(f"{i / 2},{(i + 1) / 2},{labels[i % 2]}\n" for i in range(12))
    )
    return [labels[side] for side in sides]


@contextlib.contextmanager
def editor(*arguments, **options):
    """Run `eyestream label`, and yield its address."""
    with subprocess.Popen(
        [*COMMAND, "label", *arguments, "--no-browser"], stdout=subprocess.PIPE, text=True, **options
    ) as server:
        try:
            yield re.search(r"http\S+", server.stdout.readline())[0]
        finally:
            server.terminate()
