"""Ops that read an image between its pixels."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Literal

from paddle.nn import functional

from pytest_convert.backends.paddle.direct import sizes
from pytest_convert.backends.paddle.direct import tensors as t
from pytest_convert.backends.paddle.direct.dtypes import (
    DOUBLE,
    INT64,
)
from pytest_convert.backends.paddle.direct.ops import windows
from pytest_convert.backends.paddle.direct.registry import op
from pytest_convert.backends.paddle.direct.sizes import Size
from pytest_convert.backends.paddle.direct.tensors import Tensor

Padding = Literal["zeros", "border", "reflection"]
_GRID_CUBIC = -0.75
"""The coefficient of GridSample's cubic filter."""


def linear_weight(distance: Tensor) -> Tensor:
    return t.maximum(1 - distance, 0)


def cubic_weight(distance: Tensor, a: float) -> Tensor:
    near = (distance * (a + 2) - (a + 3)) * distance * distance + 1
    far = ((distance * a - 5 * a) * distance + 8 * a) * distance - 4 * a
    return t.where(distance <= 1, near, t.where(distance < 2, far, 0))


def _taps(coordinate: Tensor, mode: str) -> list[tuple[Tensor, Tensor]]:
    """The pixels that a coordinate lies among, each with its weight."""
    if mode == "nearest":
        return [(t.rint(coordinate), coordinate.like(1))]
    pixels = [
        t.floor(coordinate) + step for step in ((0, 1) if mode == "linear" else (-1, 0, 1, 2))
    ]
    weight = linear_weight if mode == "linear" else functools.partial(cubic_weight, a=_GRID_CUBIC)
    return [(pixel, weight(t.absolute(coordinate - pixel))) for pixel in pixels]


def _inside(
    tap: tuple[Tensor, Tensor], length: Size, padding: Padding, align_corners: int
) -> tuple[Tensor, Tensor]:
    pixel, weight = tap
    if padding == "reflection":
        # The mirror stands on the outermost pixels' centres, or on their outer edges.
        period = sizes.most(2 * (length - align_corners), 1)
        pixel = t.remainder(pixel, period)
        pixel = t.minimum(pixel, pixel.like(period - 1 + align_corners) - pixel)
    inside = t.clamp(pixel, 0, length - 1)
    if padding == "zeros":
        weight = t.where(inside.equals(pixel), weight, 0)
    return t.cast(inside, INT64), weight


def _sampled(
    x: Tensor, coordinates: Sequence[Tensor], mode: str, padding: Padding, align_corners: int = 0
) -> Tensor:
    """Each coordinate is [batch, points], in pixels. The result is [batch, channels, points]."""
    batch, channels, *area = x.dims
    pixels = t.reshape(t.move_axis(x, 1, -1), [batch * sizes.product(area), channels])
    by_axis = [
        [_inside(tap, length, padding, align_corners) for tap in _taps(coordinate, mode)]
        for coordinate, length in zip(coordinates, area, strict=True)
    ]
    terms = []
    for corner in itertools.product(*by_axis):
        places, weights = zip(*corner, strict=True)
        rows = t.flat_places([batch, *area], [t.along(t.arange(batch), 0, 2), *places])
        weight = t.expand(functools.reduce(operator.mul, weights), rows.dims)
        terms.append(t.take(pixels, rows) * t.unsqueeze(t.as_type_of(weight, x), 2))
    return t.move_axis(functools.reduce(operator.add, terms), -1, 1)


@op("GridSample")
def grid_sample(
    x: Tensor,
    grid: Tensor,
    *,
    align_corners: Literal[0, 1],
    mode: Literal["nearest", "linear", "bilinear", "cubic", "bicubic"],
    padding_mode: Padding,
) -> Tensor:
    batch, points, area = x.dims[0], grid.dims[1:-1], x.dims[2:]
    dims, kind = [*x.dims[:2], *points], mode.removeprefix("bi")
    if x.rank == 4 and kind == "linear" and x.is_float and padding_mode != "reflection":
        grid = t.reshape(t.as_type_of(grid, x), [batch, *points, 2])
        return t.emit(
            x.dtype,
            dims,
            functional.grid_sample,
            x,
            grid,
            "bilinear",
            padding_mode,
            bool(align_corners),
        )
    columns = t.unstack(t.reshape(grid, [batch, sizes.product(points), len(area)]), 2, len(area))
    coordinates = [
        (column + 1) / 2 * (length - 1) if align_corners else ((column + 1) * length - 1) / 2
        for column, length in zip(reversed(columns), area, strict=True)
    ]
    real = x if x.is_float else t.cast(x, DOUBLE)
    return t.cast(
        t.reshape(_sampled(real, coordinates, kind, padding_mode, align_corners), dims), x.dtype
    )


@op("DeformConv")
def deform_conv(
    x: Tensor,
    weight: Tensor,
    offset: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    *,
    group: int,
    offset_group: int,
    kernel_shape: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
) -> Tensor:
    kernel, area = kernel_shape or weight.dims[2:], offset.dims[2:]
    along = windows.over(x, windows.declared(kernel, strides, dilations, pads), "NOTSET")
    batch, channels, rank = x.dims[0], x.dims[1], len(along)
    images, taps, points = batch * offset_group, sizes.product(kernel), sizes.product(area)
    shifts = t.unstack(t.reshape(offset, [images, taps, rank, points]), 2, rank)
    coordinates = []
    for axis, (window, shift) in enumerate(zip(along, shifts, strict=True)):
        dims = [1] * 2 * rank
        dims[axis], dims[rank + axis] = window.kernel, area[axis]
        places = t.reshape(t.transpose(window.places(area[axis]), [1, 0]), dims) - window.before
        regular = t.reshape(t.expand(places, [*kernel, *area]), [taps, points])
        coordinates.append(t.reshape(shift + t.as_type_of(regular, x), [images, taps * points]))
    grouped = t.reshape(x, [images, sizes.floor_div(channels, offset_group), *x.dims[2:]])
    columns = _sampled(grouped, coordinates, "linear", "zeros")
    if mask is not None:
        columns = columns * t.reshape(mask, [images, 1, taps * points])
    filters, inner = weight.dims[0], weight.dims[1] * taps
    matrices = t.reshape(weight, [group, sizes.floor_div(filters, group), inner])
    y = t.matmul(matrices, t.reshape(columns, [batch, group, inner, points]))
    y = t.reshape(y, [batch, filters, *area])
    return y if bias is None else y + t.along(bias, 1, y.rank)
