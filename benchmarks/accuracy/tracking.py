"""Running the product on the evaluation data, and drawing its worst frames."""

import warnings
from functools import cache
from pathlib import Path

import av
import cv2
import numpy as np
from natsort import natsorted

import eyestream
from benchmarks import WORK

OUTPUT = WORK / "accuracy"
options = {}  # passed to every `track`
_TILE, _COLUMNS, _WORST = 240, 8, 24


@cache
def tracked(source, **extra):
    """Return the one eye that `eyestream.track` finds in a video or an image folder, with default settings."""
    with warnings.catch_warnings(action="ignore"):  # that stills have no times
        store = OUTPUT / f"{source.parent.name}-{source.stem}-{len(extra)}.zarr"
        return eyestream.track(source, store, overwrite=True, **(options | extra))["eye"].to_dataset().load()


@cache
def grey_frames(source: Path):
    """Return every frame of a video or an image folder."""
    if source.is_dir():
        return [cv2.imread(path, cv2.IMREAD_GRAYSCALE) for path in natsorted(source.iterdir())]
    with av.open(source) as container:
        return [frame.to_ndarray(format="gray") for frame in container.decode(video=0)]


def draw_worst(name, source, errors, labels):
    """Draw the frames with the largest errors: our fits in green and red, and the labelled points in yellow."""
    eye, frames, tiles, shown = tracked(source), grey_frames(source), [], []
    spacing = 0 if source.is_dir() else len(frames) // 400  # neighbouring frames fail alike
    for row in np.argsort(-np.nan_to_num(errors, nan=-1, posinf=1e9), kind="stable"):
        if len(shown) < _WORST and all(abs(row - other) > spacing for other in shown):
            shown.append(row)
    for row in shown:
        fit, scale = eye.isel(frame=row), _TILE / max(frames[row].shape)
        tile = np.zeros((_TILE, _TILE, 3), np.uint8)
        picture = cv2.normalize(cv2.resize(frames[row], None, fx=scale, fy=scale), None, 0, 255, cv2.NORM_MINMAX)
        tile[: picture.shape[0], : picture.shape[1]] = picture[..., None]
        for curve in eyestream.lid_curves(fit).values:
            if np.isfinite(curve).all():
                cv2.polylines(tile, [((curve + 0.5) * scale).astype(np.int32)], False, (0, 0, 255))
        if np.isfinite(fit.pupil_x):
            x, y, major, minor = (float(fit[f"pupil_{part}"]) * scale for part in ("x", "y", "major", "minor"))
            cv2.ellipse(
                tile, ((x + scale / 2 - 0.5, y + scale / 2 - 0.5), (major, minor), float(fit.pupil_angle)), (0, 255, 0)
            )
        for point in np.reshape(labels[row], (-1, 2)):
            if np.isfinite(point).all():
                cv2.circle(tile, ((point + 0.5) * scale).astype(int).tolist(), 1, (0, 255, 255), -1)
        caption = f"{row}: {errors[row]:.1f} px, p {float(fit.pupil_confidence):.2f}"
        tiles.append(cv2.putText(tile, caption, (3, _TILE - 5), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 0)))
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % _COLUMNS)
    cv2.imwrite(
        OUTPUT / f"worst-{name}.png",
        np.vstack([np.hstack(tiles[i : i + _COLUMNS]) for i in range(0, len(tiles), _COLUMNS)]),
    )
