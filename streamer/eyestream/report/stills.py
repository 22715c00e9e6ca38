"""Frames for the report, with their fits as lines to draw over them."""

import base64
from dataclasses import dataclass

import cv2
import numpy as np
import xarray as xr

from eyestream.compiled import Array
from eyestream.errors import EyestreamError
from eyestream.report.footage import Footage
from eyestream.results.curves import lid_curves, pupil_outlines
from eyestream.results.layout import Status
from eyestream.video.view import View

_SIDE = 220
_POINTS = 25


@dataclass(frozen=True)
class Still:
    """One frame's crop, and SVG point lists in the stored frame's pixels."""

    caption: str
    box: tuple[int, int, int, int]
    jpeg: str | None  # base 64
    lines: dict[str, str]  # by upper, lower and pupil


def half_shut(eye: xr.Dataset) -> Array:
    """Return the rows with under half of the usual aperture, in which the pupil is expected to be hidden."""
    aperture = eye["aperture"].values
    known = aperture[np.isfinite(aperture)]
    return aperture < (np.median(known) / 2 if len(known) else 0)


def choose_stills(eye: xr.Dataset, footage: Footage, count: int) -> tuple[list[Still], list[Still], str]:
    """Return the least confident frames, some spread over the recording, and why they lack pictures if they do."""
    if not count:
        return [], [], ""
    pupil = np.where(
        half_shut(eye),
        np.nan,
        eye["pupil_confidence"].values,
    )
    confidence = np.fmin(np.fmin.reduce(eye["lid_confidence"].values, 1), pupil)
    decoded = eye["status"].values < Status.UNDECODABLE
    # The worst of each twentieth, so that one bad moment does not fill the sheet.
    sections = [rows for rows in np.array_split(np.flatnonzero(decoded), max(20, count)) if len(rows)]
    candidates = np.array([rows[np.nan_to_num(confidence[rows], nan=1).argmin()] for rows in sections], int)
    worst = candidates[np.argsort(confidence[candidates])][:count].tolist()
    spread = [int(rows[len(rows) // 2]) for rows in np.array_split(np.flatnonzero(decoded), count) if len(rows)]
    problem, frames = "", {}
    try:
        frames = {row: next(footage.frames(eye, range(row, row + 1))) for row in sorted({*worst, *spread})}
    except EyestreamError as error:
        problem = str(error)
    stills = {row: _still(eye.isel(frame=row), frames.get(row), confidence[row]) for row in {*worst, *spread}}
    return [stills[row] for row in worst], [stills[row] for row in spread], problem


def _still(fit: xr.Dataset, frame: Array | None, confidence: float) -> Still:
    drawn = [*lid_curves(fit, _POINTS).values, pupil_outlines(fit, _POINTS)]
    size = (fit.attrs["frame_width"], fit.attrs["frame_height"]) if frame is None else frame.shape[::-1]
    if None in size:  # fitted from a table
        size = tuple(int(1.2 * reach) for reach in np.nan_to_num(np.concatenate(drawn)).clip(1, 1e5).max(0))
    box, jpeg = View.recorded(fit.attrs).box(*size), None
    if frame is not None:
        shrink = min(_SIDE / max(box[2:]), 1)
        small = cv2.resize(
            box.cut(frame),
            (max(round(box.width * shrink), 1), max(round(box.height * shrink), 1)),
            interpolation=cv2.INTER_AREA,
        )
        jpeg = base64.b64encode(cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 65])[1].tobytes()).decode()
    curves = zip(("upper", "lower", "pupil"), drawn, strict=True)
    lines = {
        name: " ".join(f"{value:.1f}" for value in curve.ravel()) for name, curve in curves if np.isfinite(curve).all()
    }
    when = f", {float(fit['time']):.2f} s" if np.isfinite(fit["time"]) else ""
    return Still(f"frame {int(fit['frame']):,}{when}, confidence {confidence:.2f}", box, jpeg, lines)
