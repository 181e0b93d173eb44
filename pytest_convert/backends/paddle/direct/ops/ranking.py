"""Ops that order elements, and so must break ties as ONNX says."""

from __future__ import annotations

import functools

from pytest_convert.backends.paddle.direct import sizes
from pytest_convert.backends.paddle.direct import tensors as t
from pytest_convert.backends.paddle.direct.dtypes import (
    BOOL,
    INT32,
    INT64,
)
from pytest_convert.backends.paddle.direct.ops.reductions import flipped
from pytest_convert.backends.paddle.direct.registry import op
from pytest_convert.backends.paddle.direct.sizes import Size
from pytest_convert.backends.paddle.direct.tensors import Tensor


def _extreme(
    largest: bool, x: Tensor, *, axis: int, keepdims: int, select_last_index: int = 0
) -> Tensor:
    if select_last_index:
        places = -t.first_extreme(flipped(x, axis), axis, largest) + (x.dims[axis] - 1)
    else:
        places = t.first_extreme(x, axis, largest)
    return places if keepdims else t.squeeze(places, axis)


op("ArgMax")(functools.partial(_extreme, True))
op("ArgMin")(functools.partial(_extreme, False))


@op("TopK", ignores=["sorted"])
def top_k(x: Tensor, k: Tensor | int, *, axis: int, largest: int = 1) -> list[Tensor]:
    rows, count = t.move_axis(x, axis, -1), t.as_size(k)
    places = t.top_places(rows, count, bool(largest))
    return [t.move_axis(each, -1, axis) for each in (t.take_along(rows, places, -1), places)]


@op("Unique")
def unique(x: Tensor, *, sorted: int, axis: int | None = None) -> list[Tensor]:
    """By sorting the rows, last column first. Paddle's own kernel loses the first places."""
    x = t.flatten(x) if axis is None else t.move_axis(x, axis, 0)
    count, width = x.dims[0], sizes.product(x.dims[1:])
    rows = t.reshape(t.cast(x, INT32) if x.dtype == BOOL else x, [count, width])

    def by_column(step: Size, state: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        column = t.take(t.select(rows, 1, width - 1 - step), state[0])
        return [t.take(state[0], t.top_places(column, count, largest=False))], []

    start = [t.arange(count)]
    (order,), _ = by_column(0, start) if width == 1 else t.repeat(width, start, by_column)
    in_order = t.take(rows, order)
    previous = t.narrow(t.pad(in_order, 0, 1, 0), 0, 0, count)
    is_new = t.flatten(t.greatest(~in_order.equals(previous), [1])) | t.arange(count).equals(0)
    starts = t.true_places(is_new)
    firsts = t.take(order, starts)
    counts = t.narrow(t.pad(starts, 0, 0, 1, count), 0, 1, starts.size) - starts
    groups = t.take(t.running_total(t.cast(is_new, INT64), 0) - 1, t.inverse_order(order))
    if not sorted:
        by_first = t.top_places(firsts, firsts.size, largest=False)
        firsts, counts = t.take(firsts, by_first), t.take(counts, by_first)
        groups = t.take(t.inverse_order(by_first), groups)
    return [t.move_axis(t.take(x, firsts), 0, axis or 0), firsts, groups, counts]
