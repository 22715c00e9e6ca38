"""Wide 3x3 convolutions as matrix products with a quarter of the multiplications (Lavin and Gray 2016).

They are half of a ResNet's time, and OpenVINO runs them directly. Each 4x4 tile of the output comes from a 6x6 tile
of the input: both that and the filter are evaluated at six points a side, multiplied, and interpolated back.
"""

from typing import Any

import numpy as np
from openvino import opset13 as ops

from eyestream.compiled import Array

_TILE, _PATCH = 4, 6
_POINTS = (0, 1, -1, 2, -0.5)  # and infinity; these round least (Barabasz et al. 2020)
_FEWEST_CHANNELS = 128  # with fewer, moving the tiles about costs more than it saves
_MOST_PRODUCTS = 0.5  # of the direct convolution's; tiles overhang a small picture


def speed_up_convolutions(graph: Any) -> None:
    """Rewrite, in place, the float convolutions of a graph of fixed shapes that gain by it."""
    for node in graph.get_ordered_ops():
        if node.get_type_name() == "Convolution" and _gains(node):
            node.output(0).replace(_as_products(node).output(0))


def _gains(node: Any) -> bool:
    weights = node.input_value(1).get_node()
    if weights.get_type_name() != "Constant" or node.get_output_partial_shape(0).is_dynamic:
        return False
    filters, channels, *kernel = weights.shape
    settings, (*_, height, width) = node.get_attributes(), node.input_value(0).shape
    if kernel != [3, 3] or settings["strides"] != [1, 1] or min(filters, channels) < _FEWEST_CHANNELS:
        return False
    tiles = np.prod([len(starts) for starts in map(_tile_starts, (height, width), settings["dilations"])])
    keeps_size = settings["pads_begin"] == settings["pads_end"] == settings["dilations"]
    return keeps_size and tiles * _PATCH**2 < _MOST_PRODUCTS * 9 * height * width


def _as_products(node: Any) -> Any:
    weights = node.input_value(1).get_node().data
    (batch, channels, height, width), filters = node.input_value(0).shape, len(weights)
    patch_rows, pixel_rows = _tiling(batch, height, width, node.get_attributes()["dilations"])
    of_filter, of_patch, to_tile = (
        np.kron(matrix, matrix).astype(np.float32)
        for matrix in (_powers(3), np.linalg.inv(_powers(_PATCH)).T, _powers(_TILE).T)
    )
    transformed = ops.constant((of_filter @ weights.reshape(-1, 9).T).reshape(-1, filters, channels))

    pixels = ops.reshape(ops.transpose(node.input_value(0), [0, 2, 3, 1]), [-1, channels], False)
    patches = ops.gather(ops.concat([pixels, ops.constant(np.zeros((1, channels), np.float32))], 0), patch_rows, 0)
    patches = ops.matmul(of_patch, ops.reshape(patches, [_PATCH**2, -1], False), False, False)
    products = ops.matmul(ops.reshape(patches, [_PATCH**2, -1, channels], False), transformed, False, True)
    tiles = ops.matmul(to_tile, ops.reshape(products, [_PATCH**2, -1], False), False, False)
    return ops.transpose(ops.gather(ops.reshape(tiles, [-1, filters], False), pixel_rows, 0), [0, 3, 1, 2])


def _powers(terms: int) -> Array:
    """Return the matrix that evaluates a polynomial of so many terms at each point."""
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


def _tile_starts(length: int, dilation: int) -> Array:
    """Return where tiles begin along one axis. A dilated tile takes every so many pixels."""
    return np.flatnonzero(np.arange(length) % (_TILE * dilation) < dilation)


def _tiling(batch: int, height: int, width: int, dilations: list[int]) -> tuple[Array, Array]:
    """Return the patches' (place, tile) pixels, one past the last for padding, and where each pixel is in the tiles."""
    rows, columns = (
        _tile_starts(length, step) + step * np.arange(-1, _PATCH - 1)[:, None]
        for length, step in zip((height, width), dilations, strict=True)
    )
    rows, columns, count = rows[:, None, None, :, None], columns[None, :, None, None, :], batch * height * width
    inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    patches = np.where(inside, (np.arange(batch)[:, None, None] * height + rows) * width + columns, count)
    tiles = patches[1:-1, 1:-1].ravel()
    return patches.reshape(_PATCH**2, -1), np.argsort(tiles)[:count].reshape(batch, height, width)
