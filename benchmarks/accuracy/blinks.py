"""Blinks against labels, against the other eye, and against known lid motion."""

import numpy as np
import pandas as pd

import eyestream
from benchmarks import DATA
from benchmarks.accuracy.tracking import OUTPUT, tracked
from eyestream.analysis.traces import runs
from eyestream.video.encoding import write_video
from eyestream_trainer.rendering.videos import Blink, animate, film

EVAL = DATA / "eval"


def labelled_blinks_found(blinks):
    """Return the labelled blinks with an event of their own, all of them, and the full blinks in open frames."""
    movement = pd.read_csv(EVAL / "dikablis" / "labels.csv").movement
    spans = list(zip(*runs((movement == "blink").to_numpy()), strict=True))
    found = sum(blinks.peak_frame.between(start, stop - 1).any() for start, stop in spans)
    return (
        found,
        len(spans),
        int(((blinks.kind == "full") & ~movement[blinks.peak_frame].isin(["blink", "error"]).to_numpy()).sum()),
    )


def plain_closures(eye):
    """Return the first and last rows of spells that a person would call one closure.

    Smoothed over a quarter of a second, the eye falls from above 60% of its open level to below 25%, and rises again.
    """
    level = eye["aperture"].to_series().rolling(31, center=True, min_periods=1).median()
    level /= level.quantile(0.9)
    state = pd.Series(np.select([level < 0.25, level > 0.6], [1, 0], np.nan)).ffill().fillna(0)
    return [
        (start, stop - 1)
        for start, stop in zip(*runs(state.to_numpy() == 1), strict=True)
        if start and stop < len(state)
    ]


def openness_agreement():
    """Return the F1 between the eyes over all Tobii traces, the plain closures that are one event, and all."""
    tables, single = [], []
    for path in sorted((EVAL / "openness").glob("*.tsv")):
        trace = eyestream.read_openness(path)
        tables.append(blinks := eyestream.find_blinks(trace))
        for name, eye in trace.children.items() if "long" in path.name or "slow" in path.name else ():
            own = blinks[blinks.eye == name]
            single += [
                ((own.onset_frame < last) & (own.offset_frame > first)).sum() == 1
                for first, last in plain_closures(eye)
            ]
    return pd.concat(tables).partner.notna().mean(), sum(single), len(single)


def rendered_errors(rate, seed):
    """Return the errors of onset (ms) and of peak closing velocity (shares) on a rendered video of three blinks."""
    true = [Blink(0.5 + 0.9 * i + 0.003 * seed, closing_s=closing) for i, closing in enumerate((0.06, 0.08, 0.11))]
    eyes, video = animate(np.arange(round(3.2 * rate)) / rate, true, seed), OUTPUT / f"rendered-{rate}-{seed}.mp4"
    if not video.exists():
        write_video(video, film(eyes, 192, 10**9 + seed), rate, options={"crf": "18"})
    found = eyestream.find_blinks(tracked(video))
    found = found.iloc[[abs(found.onset_s - blink.onset_s).argmin() for blink in true]]
    aperture = np.ptp(eyes[0].lid_points(192, 101)[..., 1], axis=0).max()
    speeds = np.array([aperture * np.pi / 2 / blink.closing_s for blink in true])
    return 1000 * (
        found.onset_s.to_numpy() - [blink.onset_s for blink in true]
    ), found.closing_peak_velocity.to_numpy() / speeds - 1


def score_blinks():
    """Print every figure on blinks."""
    for name in ("three-blinks.mp4", "mouse-no-blink.m4v"):
        print(f"Blinks in {name}: {eyestream.find_blinks(tracked(EVAL / 'clips' / name)).kind.tolist()}")
    found = labelled_blinks_found(eyestream.find_blinks(tracked(EVAL / "dikablis" / "eye.mp4")))
    print("dikablis: {} of {} labelled blinks found; {} full blinks where the labels say open".format(*found))
    print("openness: the eyes agree at F1 {:.3f}; {} of {} plain closures are one event".format(*openness_agreement()))
    for rate in (120, 200):
        onsets, speeds = abs(np.concatenate([rendered_errors(rate, seed) for seed in range(4)], 1))
        print(
            f"{len(onsets)} rendered blinks at {rate} Hz: onset off by median {np.median(onsets):.1f} ms, "
            f"worst {onsets.max():.1f} ms; "
            f"peak closing velocity by median {np.median(speeds):.1%}, worst {speeds.max():.1%}"
        )
