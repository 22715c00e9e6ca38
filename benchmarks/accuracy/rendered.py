"""Steadiness and honesty on rendered pictures that training did not see."""

from dataclasses import replace

import numpy as np

import eyestream
from benchmarks.accuracy.tracking import options
from eyestream.results.layout import Status
from eyestream_trainer.rendering.anatomy import Eye
from eyestream_trainer.rendering.pictures import render_no_eye
from eyestream_trainer.rendering.videos import film

_FACES = range(10**9, 10**9 + 10)  # seeds beyond any that training uses
_SIZE, _NOISE = 400, 3.0


def score_rendered():
    """Print jitter on a still eye, the diameter's drift under a lid, and what pictures of no eye give."""
    tracker, still = eyestream.Tracker(**options), Eye()
    drooping = [replace(still, closure=closure) for closure in np.linspace(0, 0.7, 36)]
    drooping = [eye for eye in drooping if eye.pupil_between_lids() >= 0.6]
    jitter, drift = [], []
    for seed in _FACES:
        found = tracker.process(list(film([still] * 100, _SIZE, seed, _NOISE)))
        jitter.append([np.hypot(found.pupil_x.std(), found.pupil_y.std()), found.pupil_major.std()])
        covered = tracker.process(list(film(drooping, _SIZE, seed, _NOISE))).pupil_major
        drift.append(abs(covered / found.pupil_major.mean() - 1).fillna(np.inf).max())
    for name, values in zip(("centre", "diameter"), np.transpose(jitter), strict=True):
        print(
            f"Jitter of the {name} over {len(_FACES)} faces: median {np.median(values):.3f} px, "
            f"worst {max(values):.3f} px"
        )
    print(
        f"Largest change of diameter as a lid covers up to 40%: median {np.median(drift):.1%}, worst {max(drift):.1%}"
    )

    rng = np.random.default_rng(_FACES[0])
    empty = tracker.process([render_no_eye(128, rng) for _ in range(1000)])
    print(
        f"Pictures of no eye: a pupil in {empty.pupil_x.notnull().mean():.1%}, "
        f"status no_eye in {(empty.status == Status.NO_EYE).mean():.1%}"
    )
