"""A runtime that computes 3x3 convolutions by Winograd's F(4x4, 3x3) in float32, as cuDNN may.

Each 6x6 tile `d` of the input and each filter `g` give a 4x4 tile of the output,
A' [(G g G') * (B' d B)] A, where the products are summed over the input channels. The matrices are
Lavin and Gray's (2016). Their entries, from 1/24 to 8, are what magnifies the rounding.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from benchmarks.verdicts.simulated.interpreter import Array, Interpreter

_INPUT_TILE = 6
_OUTPUT_TILE = 4
_INPUT_TRANSFORM = np.array(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ],
    np.float32,
)
_FILTER_TRANSFORM = np.array(
    [
        [1 / 4, 0, 0],
        [-1 / 6, -1 / 6, -1 / 6],
        [-1 / 6, 1 / 6, -1 / 6],
        [1 / 24, 1 / 12, 1 / 6],
        [1 / 24, -1 / 12, 1 / 6],
        [0, 0, 1],
    ],
    np.float32,
)
_OUTPUT_TRANSFORM = np.array(
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]], np.float32
)


def fits(attributes: Mapping[str, Any]) -> bool:
    """Whether a Conv with these attributes is a dense 3x3 one with steps of 1."""
    steps = {*attributes.get("strides", ()), *attributes.get("dilations", ())}
    return (
        attributes.get("kernel_shape") == [3, 3]
        and attributes.get("group", 1) == 1
        and "auto_pad" not in attributes
        and steps <= {1}
    )


def _transform(matrix: Array, tiles: Array) -> Array:
    """`matrix @ tile @ matrix.T` for tiles that lie along the first two axes."""
    rows, columns = matrix.shape
    once = (matrix @ tiles.reshape(columns, -1)).reshape(rows, columns, -1)
    return (matrix @ once).reshape(rows, rows, *tiles.shape[2:])


def conv(
    x: Array,
    weight: Array,
    bias: Array | None = None,
    pads: Sequence[int] = (0, 0, 0, 0),
    **attributes: Any,
) -> Array | None:
    if not fits(attributes):
        return None
    batch, channels, height, width = x.shape
    top, left, bottom, right = pads
    height, width = height + top + bottom - 2, width + left + right - 2
    down, across = math.ceil(height / _OUTPUT_TILE), math.ceil(width / _OUTPUT_TILE)
    bottom += down * _OUTPUT_TILE - height
    right += across * _OUTPUT_TILE - width
    padded = np.pad(x, [(0, 0), (0, 0), (top, bottom), (left, right)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (_INPUT_TILE,) * 2, axis=(2, 3))
    tiles = windows[:, :, ::_OUTPUT_TILE, ::_OUTPUT_TILE].transpose(4, 5, 1, 0, 2, 3)

    data = _transform(_INPUT_TRANSFORM, tiles.reshape(_INPUT_TILE, _INPUT_TILE, channels, -1))
    filters = _transform(_FILTER_TRANSFORM, weight.transpose(2, 3, 0, 1))
    result = _transform(_OUTPUT_TRANSFORM, filters @ data)

    result = result.reshape(_OUTPUT_TILE, _OUTPUT_TILE, len(weight), batch, down, across)
    result = result.transpose(3, 2, 4, 0, 5, 1).reshape(batch, len(weight), down * _OUTPUT_TILE, -1)
    result = result[:, :, :height, :width]
    return result if bias is None else result + bias[:, None, None]


class Winograd(Interpreter):
    kernels = {"Conv": conv}
