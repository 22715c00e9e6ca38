"""A ResNet-50 that DeepLabCut trains here, briefly, on the pupil of a rendered eye, and video of that eye."""

import numpy as np

from benchmarks import WORK
from eyestream.video.encoding import write_video
from eyestream_selection.layout import NAMES
from eyestream_selection.project import Project, add_labelled
from eyestream_trainer.dlc.training import DeepLabCutRecipe, train_deeplabcut
from eyestream_trainer.rendering.videos import Blink, animate, film, true_keypoints

FOLDER = WORK / "deeplabcut"
SIZE, RATE, FACE = 400, 30, 4
KEYPOINTS = ["pLeft", "pU2", "pU4", "pU6", "pRight", "pL6", "pL4", "pL2"]
_CROP = 160  # the network is convolutional, so it learns as well from these as from whole frames, and far sooner


def _eyes(seconds, seed):
    return animate(np.arange(seconds * RATE) / RATE, [Blink(onset) for onset in range(3, seconds, 7)], seed)


def video(seconds, seed):
    """Return a clip in which the eye looks about in its own way for each `seed`."""
    path = FOLDER / f"eye-{seconds}-{seed}.mp4"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        write_video(path, film(_eyes(seconds, seed), SIZE, FACE), RATE, options={"crf": "18", "g": "30"})
    return path


def project():
    """Return labelled crops from round the pupil."""
    if (FOLDER / "project").exists():
        return Project.open(FOLDER / "project")
    eyes, rng = _eyes(60, seed=0)[::15], np.random.default_rng(0)
    points = np.array([true_keypoints(eye, SIZE)[[NAMES.index(name) for name in KEYPOINTS]] for eye in eyes])
    origins = (np.nan_to_num(points.mean(1), nan=SIZE / 2) - rng.uniform(30, _CROP - 30, (len(eyes), 2))).astype(int)
    crops = [f[y : y + _CROP, x : x + _CROP] for f, (x, y) in zip(film(eyes, SIZE, FACE), origins, strict=True)]
    made = Project.create(FOLDER / "project", KEYPOINTS)
    add_labelled(made, "eye", crops, points - origins[:, None])
    return made


def snapshot(steps=450):
    """Train, unless that has been done, and return the snapshot."""
    recipe = DeepLabCutRecipe("resnet_50", "resnet50.a1_in1k", steps=steps, learning_rate=1e-3)
    labelled = project()
    return train_deeplabcut(
        labelled.keypoints, labelled.labels(), recipe, FOLDER / "trained", lambda *at: print(*at, flush=True)
    )
