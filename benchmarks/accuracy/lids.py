"""The lids against labels, and what is reported while the eye is shut."""

import numpy as np
import pandas as pd
from natsort import natsorted

import eyestream
from benchmarks import DATA
from benchmarks.accuracy.tracking import draw_worst, tracked

EVAL = DATA / "eval"
# Model-labelled frames at or near which the eye is shut.
SHUT = {
    EVAL / "dikablis" / "eye.mp4": [range(1520, 1601), range(2660, 2761)],
    EVAL / "clips" / "three-blinks.mp4": [range(frame, frame + 1) for frame in (23, 136, 209)],
}
WITH_BLINKS = [
    *SHUT,
    EVAL / "pylids-blink" / "eye.mp4",
    EVAL / "giw" / "eye.mp4",
    EVAL / "clips" / "core-192-overexposed.avi",
]


def _distances(points, curves):
    """Return each point's distance to the nearest of the curves; infinite if there is none."""
    return np.nan_to_num(np.linalg.norm(points[:, None] - curves.reshape(1, -1, 2), axis=2), nan=np.inf).min(1)


def score_against_pylids():
    """Print the mean distance from pylids' curves to ours while the eye is more than half open."""
    source, labels = EVAL / "pylids-blink" / "eye.mp4", pd.read_csv(EVAL / "pylids-blink" / "lids.csv")
    curves = eyestream.lid_curves(tracked(source), 1000).values
    opening = (labels.lower_y - labels.upper_y).groupby(labels.frame).max()
    errors, points = np.full((len(curves), 2), np.nan), [[]] * len(curves)
    for frame in opening.index[opening > opening.max() / 2]:
        lids = [labels[labels.frame == frame][["x", f"{lid}_y"]].dropna().to_numpy() for lid in ("upper", "lower")]
        errors[frame] = [_distances(lid, curve).mean() for lid, curve in zip(lids, curves[frame], strict=True)]
        points[frame] = np.vstack(lids)
    draw_worst("pylids-blink", source, errors.max(1), points)
    print("Lids on pylids-blink, mean: upper {:.2f} px, lower {:.2f} px".format(*np.nanmean(errors, 0)))


def score_mouse_lids():
    """Print the median distance from the labelled points round a mouse's eye to our curves."""
    source, labels = EVAL / "mouse-lids" / "images", pd.read_csv(EVAL / "mouse-lids" / "labels.csv", index_col="image")
    labels = labels.loc[natsorted(labels.index)]
    points = np.stack([labels.filter(like=axis).to_numpy(float) for axis in "xy"], 2)
    errors = np.array(
        [_distances(*pair) for pair in zip(points, eyestream.lid_curves(tracked(source), 400).values, strict=True)]
    )
    draw_worst("mouse-lids", source, np.median(errors, 1), points)
    print(
        f"Lids on mouse-lids: median {np.median(errors):.2f} px; "
        f"no lids in {np.isinf(errors[:, 0]).mean():.0%} of stills"
    )


def score_shut_eyes():
    """Print how often a shut eye gets a pupil, and how far its aperture falls."""
    pupils = []
    for source, spells in SHUT.items():
        eye = tracked(source)
        shut = eye.isel(frame=np.concatenate(spells))
        pupils += list(np.isfinite(shut.pupil_x.values))
        share = (shut.aperture / eye.aperture.median()).fillna(np.inf)
        print(
            f"Shut frames of {source.parent.name}/{source.name}: median aperture {share.median():.1%} of open, "
            f"{(share < 0.1).mean():.0%} under 10%"
        )
    print(f"Pupils reported on {len(pupils)} shut frames: {np.mean(pupils):.2%}")
    for source in WITH_BLINKS:
        aperture = tracked(source).aperture
        lowest = aperture.rolling(frame=3).median().min() / aperture.median()
        print(
            f"Lowest aperture over three frames of {source.parent.name}/{source.name}: {lowest:.1%} of open; "
            f"lids in {aperture.notnull().mean():.1%} of frames"
        )
