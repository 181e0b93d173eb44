"""Ops that cut a tensor along its axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pytest_convert.backends.paddle.direct import sizes
from pytest_convert.backends.paddle.direct import tensors as t
from pytest_convert.backends.paddle.direct.ops.shapes import marked
from pytest_convert.backends.paddle.direct.registry import op
from pytest_convert.backends.paddle.direct.sizes import Size
from pytest_convert.backends.paddle.direct.tensors import Tensor

_ENDLESS = (1 << 31) - 1
"""Exporters write "to the end" as the largest int32 or int64."""


def by_axis(
    values: Tensor | Sequence[Any], axes: Tensor | Sequence[int] | None, defaults: Sequence[Size]
) -> list[Size]:
    """One value for each axis of a tensor, from values for the listed axes, or the first ones."""
    listed = t.as_sizes(values)
    spread = list(defaults)
    places = range(len(listed)) if axes is None else t.as_sizes(axes)
    for axis, value in zip(places, listed, strict=True):
        marks = marked([axis], len(spread))
        spread = [sizes.select(mark, value, old) for mark, old in zip(marks, spread, strict=True)]
    return spread


@op("Slice")
def slice_of(
    x: Tensor,
    starts: Tensor | Sequence[int],
    ends: Tensor | Sequence[int],
    axes: Tensor | Sequence[int] | None = None,
    steps: Tensor | None = None,
) -> Tensor:
    strides = [1] * x.rank if steps is None else by_axis(steps, axes, [1] * x.rank)
    firsts, lasts = by_axis(starts, axes, [0] * x.rank), by_axis(ends, axes, x.dims)
    for axis, (start, end, step) in enumerate(zip(firsts, lasts, strides, strict=True)):
        length, backwards = x.dims[axis], sizes.less(step, 0)
        start = _within(start, length, 0, length - backwards)
        end = _within(end, length, -backwards, length - backwards)
        count = sizes.steps_between(start, end, step)
        if step == 1:
            x = t.narrow(x, axis, start, count)
        else:
            x = t.take(x, t.arange(count) * step + start, axis)
    return x


def _within(index: Size, length: Size, low: Size, high: Size) -> Size:
    if sizes.fixed(index) and abs(index) >= _ENDLESS:
        return high if index > 0 else low
    return sizes.least(sizes.most(sizes.wrapped(index, length), low), high)


@op("Split")
def split(
    x: Tensor,
    split: Tensor | Sequence[int] | None = None,
    *,
    axis: int,
    outputs: int,
    num_outputs: int | None = None,
) -> list[Tensor]:
    if split is not None and t.as_sizes(split):
        return t.split(x, axis, t.as_sizes(split))
    length, parts = x.dims[x.axis(axis)], num_outputs or outputs
    each = sizes.floor_div(length, parts) if num_outputs is None else sizes.ceil_div(length, parts)
    last = each if num_outputs is None else length - each * (parts - 1)
    return t.split(x, axis, [*[each] * (parts - 1), last])
