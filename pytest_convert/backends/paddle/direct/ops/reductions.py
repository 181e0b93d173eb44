"""Reductions and running totals, over axes that may be known only when the model runs."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import paddle

from pytest_convert.backends.paddle.direct import sizes
from pytest_convert.backends.paddle.direct import tensors as t
from pytest_convert.backends.paddle.direct.dtypes import (
    DOUBLE,
    INT64,
)
from pytest_convert.backends.paddle.direct.ops.shapes import marked, without
from pytest_convert.backends.paddle.direct.registry import op
from pytest_convert.backends.paddle.direct.sizes import Size
from pytest_convert.backends.paddle.direct.tensors import Tensor


@dataclass(frozen=True)
class Axes:
    """Reduces tensors of one shape, and keeps the axes."""

    marks: Sequence[Size]
    """For each axis, 1 if it is reduced and else 0."""

    def __call__(self, reduction: t.Reduction, x: Tensor) -> Tensor:
        if sizes.fixed(*self.marks):
            return reduction(x, [axis for axis, mark in enumerate(self.marks) if mark])
        for axis, mark in enumerate(self.marks):
            # The axis is split in a part that stays and a part that goes. One of them is 1.
            before, size, after = t.around(x, axis).dims
            kept, gone = sizes.select(mark, 1, size), sizes.select(mark, size, 1)
            parts = t.reshape(x, [before * kept, gone, after])
            x = t.reshape(reduction(parts, [1]), x.with_size(axis, kept))
        return x

    def count(self, x: Tensor) -> Size:
        return sizes.product(map(sizes.select, self.marks, x.dims, itertools.repeat(1)))


def _reduction(name: str) -> Callable[[Callable[[Tensor, Axes], Tensor]], Any]:
    def register(function: Callable[[Tensor, Axes], Tensor]) -> Any:
        @op(name)
        def lowering(
            x: Tensor,
            axes: Tensor | Sequence[int] | None = None,
            *,
            keepdims: int,
            noop_with_empty_axes: int = 0,
        ) -> Tensor:
            listed = [] if axes is None else t.as_sizes(axes)
            if not listed and not noop_with_empty_axes:
                listed = list(range(x.rank))
            marks = marked(listed, x.rank)
            reduced = function(x, Axes(marks))
            if keepdims:
                return reduced
            return without(reduced, marks, sum(marks) if sizes.fixed(*marks) else len(listed))

        return function

    return register


@_reduction("ReduceSum")
def total(x: Tensor, over: Axes) -> Tensor:
    return over(t.total, x)


@_reduction("ReduceProd")
def product(x: Tensor, over: Axes) -> Tensor:
    return over(t.product, x)


@_reduction("ReduceMax")
def greatest(x: Tensor, over: Axes) -> Tensor:
    return over(t.greatest, x)


@_reduction("ReduceMin")
def least(x: Tensor, over: Axes) -> Tensor:
    return over(t.least, x)


@_reduction("ReduceMean")
def mean(x: Tensor, over: Axes) -> Tensor:
    if x.is_float:
        return over(t.mean, x)
    return t.cast(t.trunc_divide(over(t.total, t.cast(x, INT64)), over.count(x)), x.dtype)


@_reduction("ReduceSumSquare")
def sum_of_squares(x: Tensor, over: Axes) -> Tensor:
    return over(t.total, x * x)


@_reduction("ReduceL1")
def l1_norm(x: Tensor, over: Axes) -> Tensor:
    return over(t.total, t.absolute(x))


@_reduction("ReduceL2")
def l2_norm(x: Tensor, over: Axes) -> Tensor:
    real = x if x.is_float else t.cast(x, DOUBLE)
    return t.cast(t.sqrt(over(t.total, real * real)), x.dtype)


@_reduction("ReduceLogSum")
def log_sum(x: Tensor, over: Axes) -> Tensor:
    return t.log(over(t.total, x))


@_reduction("ReduceLogSumExp")
def log_sum_exp(x: Tensor, over: Axes) -> Tensor:
    real = x if x.is_float else t.cast(x, DOUBLE)
    peak = over(t.greatest, real)
    peak = t.where(t.is_infinite(peak), 0, peak)  # Or a masked row would give NaN.
    return t.cast(t.log(over(t.total, t.exp(real - peak))) + peak, x.dtype)


def flipped(x: Tensor, axis: int) -> Tensor:
    length = x.dims[x.axis(axis)]
    return t.take(x, -t.arange(length) + (length - 1), axis)


def _running(name: str, step: Callable[[Tensor, int], Tensor], of_nothing: int) -> None:
    @op(name)
    def lowering(x: Tensor, axis: Tensor, *, exclusive: int, reverse: int) -> Tensor:
        place = sizes.wrapped(t.as_size(axis), x.rank)
        rows, along = (x, place) if sizes.fixed(place) else (t.around(x, place), 1)
        if reverse:
            rows = flipped(rows, along)
        if exclusive:
            rows = t.narrow(t.pad(rows, along, 1, 0, of_nothing), along, 0, rows.dims[along])
        rows = step(rows, along)
        return t.reshape(flipped(rows, along) if reverse else rows, x.dims)


def _running_product(x: Tensor, axis: int) -> Tensor:
    return t.wrap(t.emit(x.dtype, x.dims, paddle.cumprod, x, axis))


_running("CumSum", t.running_total, 0)
_running("CumProd", _running_product, 1)
