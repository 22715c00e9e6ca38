"""Labelled pictures for the bundled model, rendered or real."""

import zipfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from eyestream_selection.layout import LID_POINTS
from eyestream_trainer.rendering.anatomy import random_eye, rotation
from eyestream_trainer.rendering.pictures import render_eye, render_no_eye

SIZE = 128
# One record per picture, in its pixels. NaN means not labelled.
EXAMPLE = np.dtype(
    [
        ("picture", np.uint8, (SIZE, SIZE)),
        ("has_eye", np.bool_),
        ("tilt", np.float32),  # radians from upright
        ("lids", np.float32, (2, LID_POINTS, 2)),
        ("pupil_centre", np.float32, 2),
        ("pupil_shape", np.float32, (2, 2)),  # maps the unit circle to the pupil's edge
        ("pupil_visible", np.float32),  # share of its area
    ]
)
Examples = NDArray[Any]

# MEYE subjects that are never trained on: a human, three dark-pupil mice and a bright-pupil mouse.
VALIDATION_SUBJECTS = (51, 9, 26, 35, 16)
_MEYE_WEIGHTS = {"human": 1, "mouse": 2, "mouse-bright-pupil": 4}  # mice are fewer, and harder to render
_NO_EYE_SHARE, RODENT_SHARE = 0.07, 0.27
_UNSEEN_PUPIL_SHARE = 0.12  # of rodents: without infrared, or far away, their eye is one dark bead


def unlabelled(count: int) -> Examples:
    """Return black pictures of which nothing is known, to be filled in."""
    examples = np.zeros(count, EXAMPLE)
    for name in ("tilt", "lids", "pupil_centre", "pupil_shape", "pupil_visible"):
        examples[name] = np.nan
    return examples


def render_examples(seeds: range, rodent_share: float = RODENT_SHARE) -> Examples:
    """Render one example for each seed."""
    examples = unlabelled(len(seeds))
    for example, seed in zip(examples, seeds, strict=True):
        rng = np.random.default_rng([seed, 1])
        if rng.random() < _NO_EYE_SHARE:
            example["picture"], example["pupil_visible"] = render_no_eye(SIZE, rng), 0
            continue
        eye = random_eye(rng, rodent=rng.random() < rodent_share)
        if unseen := eye.rodent and rng.random() < _UNSEEN_PUPIL_SHARE:
            eye = replace(eye, pupil_radius=2.0)
        example["picture"], example["has_eye"] = render_eye(eye, SIZE, seed, hostile=True), True
        example["tilt"], example["lids"] = eye.tilt, eye.lid_points(SIZE, LID_POINTS)
        example["pupil_centre"], example["pupil_shape"] = eye.pupil(SIZE)
        example["pupil_visible"] = 0 if unseen else eye.pupil_between_lids()
    return examples


def read_meye(folder: Path) -> Examples:
    """Read the MEYE stills' pupils and blink flags, without the validation subjects. Mice are repeated."""
    labels = pd.read_csv(folder / "labels.csv")
    labels = labels[~labels.subject.isin(VALIDATION_SUBJECTS)]
    examples = unlabelled(len(labels))
    with zipfile.ZipFile(folder / "images.zip") as archive:
        for example, row in zip(examples, labels.to_dict("records"), strict=True):
            picture = np.asarray(
                cv2.imdecode(np.frombuffer(archive.read(row["image"]), np.uint8), cv2.IMREAD_GRAYSCALE)
            )
            scale = SIZE / len(picture)
            example["picture"], example["has_eye"] = _shrink(picture), row["eye"]
            example["tilt"] = np.nan if row["kind"] == "human" else 0  # some of the people look upside down
            if np.isnan(row["pupil_x"]):
                example["pupil_visible"] = 0
            elif not row["blink"]:  # in a blink the label is only the part that shows
                radii = np.diag([row["pupil_major"], row["pupil_minor"]]) * scale / 2
                example["pupil_centre"] = (np.array([row["pupil_x"], row["pupil_y"]]) + 0.5) * scale - 0.5
                example["pupil_shape"] = rotation(np.radians(row["pupil_angle"])) @ radii
                example["pupil_visible"] = 1
    return examples.repeat(labels.kind.map(_MEYE_WEIGHTS))


def read_headsets(folder: Path) -> Examples:
    """Sample the Neon and Pupil Invisible recordings. Their only label is which way is up."""
    pictures = [np.rot90(frame) for frame in _frames(folder / "invisible" / "eye.mp4", step=10)]
    for video in sorted((folder / "neon").glob("*.mp4")):
        pictures += [half for frame in _frames(video, step=10) for half in np.hsplit(frame, 2)]
    pictures = [picture for picture in pictures if 20 < picture.mean() < 200]  # not black or burnt out
    examples = unlabelled(len(pictures))
    examples["picture"], examples["has_eye"], examples["tilt"] = [_shrink(p) for p in pictures], True, 0
    return examples


def _frames(video: Path, step: int) -> Iterator[NDArray[Any]]:
    with av.open(video) as container:
        for frame in islice(container.decode(video=0), 0, None, step):
            yield frame.to_ndarray(format="gray")


def _shrink(picture: NDArray[Any]) -> NDArray[Any]:
    return cv2.resize(picture, (SIZE, SIZE), interpolation=cv2.INTER_AREA)
