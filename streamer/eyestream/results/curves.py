"""Eyelids and pupils as lines of pixels, from the parameters that a result stores."""

import numpy as np
import xarray as xr

from eyestream.compiled import Array
from eyestream.errors import EyestreamError
from eyestream.results.layout import ELLIPSE


def lid_curves(eye: xr.Dataset | xr.DataTree, points: int = 100) -> xr.DataArray:
    """Return both lids from the left corner to the right, as (frame, lid, point, space) pixels.

    `eye` is one eye of a result, or any selection of its frames. The curves take 1.6 kB a frame, so select
    first from long recordings. A lid that was not found is NaN.
    """
    if "lid_coefficients" not in eye.data_vars:
        raise EyestreamError('lid_curves takes one eye of a result, such as result["left"] or result["eye"]')
    coefficients = eye.data_vars["lid_coefficients"]
    corners = np.ascontiguousarray(eye.data_vars["corners"].values).view(np.complex64)  # x + iy makes turning a product
    left, right = corners[..., :1, :], corners[..., 1:, :]
    u = np.linspace(-1, 1, points, dtype=np.float32)
    v = coefficients.values @ u ** np.arange(coefficients.sizes["power"], dtype=np.float32)[:, None]
    curves = (left + right) / 2 + (right - left) / 2 * (u + 1j * v)
    coordinates = {name: values for name, values in coefficients.coords.items() if name != "power"}
    dimensions = (*coefficients.dims[:-1], "point", "space")
    return xr.DataArray(
        curves[..., None].view(np.float32),
        coordinates | {"space": ["x", "y"]},
        dimensions,
        "lid_curves",
        {"units": "px"},
    )


def pupil_outlines(eye: xr.Dataset, points: int) -> Array:
    """Return each frame's ellipse as a closed line of (frame, point, 2) pixels."""
    x, y, major, minor, angle = (eye[name].values[..., None] for name in ELLIPSE)
    turn = np.linspace(0, 2 * np.pi, points, dtype=np.float32)
    outline = x + 1j * y + (major * np.cos(turn) + 1j * minor * np.sin(turn)) / 2 * np.exp(1j * np.radians(angle))
    return np.stack([outline.real, outline.imag], -1)
