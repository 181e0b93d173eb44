"""Steps that combine the elements along axes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import paddle

from pytest_convert.backends.paddle.direct import dtypes, sizes
from pytest_convert.backends.paddle.direct.dtypes import BOOL, INT32, INT64, DType
from pytest_convert.backends.paddle.direct.program import Constant
from pytest_convert.backends.paddle.direct.refusal import Invalid
from pytest_convert.backends.paddle.direct.sizes import Size
from pytest_convert.backends.paddle.direct.tensors.indexing import take_along
from pytest_convert.backends.paddle.direct.tensors.numbers import (
    cast,
    number,
    remainder,
    trunc_divide,
    where,
)
from pytest_convert.backends.paddle.direct.tensors.shapes import (
    arange,
    full,
    move_axis,
    narrow,
    pad,
    reshape,
    squeeze,
    unsqueeze,
)
from pytest_convert.backends.paddle.direct.tensors.tensor import (
    Tensor,
    emit,
    emit_many,
    fold,
    from_sizes,
    ordered,
    relabelled,
    wrap,
)

Reduction = Callable[[Tensor, Sequence[int]], Tensor]
"""Each keeps the axes that it reduces, with a size of 1."""


def _reduce(
    x: Tensor,
    axes: Sequence[int],
    function: Callable[..., Any],
    step: Any,
    formula: Callable[[Size, Size], Size],
    of_nothing: Any,
) -> Tensor:
    axes = sorted({x.axis(axis) for axis in axes if x.dims[x.axis(axis)] != 1})
    dims = [1 if axis in axes else size for axis, size in enumerate(x.dims)]
    if not axes:
        return x
    if x.size == 0:
        return full(dims, of_nothing, x.dtype)

    def on_formulas(array: Any) -> Any:
        for axis in axes:
            array = np.frompyfunc(formula, 2, 1).reduce(array, axis, keepdims=True)
        return array

    on_numbers = functools.partial(step.reduce, axis=tuple(axes), keepdims=True)
    if folded := fold(x.dtype, [x], on_numbers, on_formulas):
        return folded
    for axis in axes:
        if sizes.often_empty([x.dims[axis]]):
            x = pad(x, axis, 1, 0, of_nothing)
    return emit(x.dtype, dims, function, x, axes, keepdim=True)


def total(x: Tensor, axes: Sequence[int]) -> Tensor:
    if dtypes.carrier(x.dtype) == "int32":  # Paddle adds these up in int64.
        return cast(total(cast(x, INT64), axes), x.dtype)
    return wrap(_reduce(x, axes, paddle.sum, np.add, lambda a, b: a + b, 0))


def product(x: Tensor, axes: Sequence[int]) -> Tensor:
    return wrap(_reduce(x, axes, paddle.prod, np.multiply, lambda a, b: a * b, 1))


def mean(x: Tensor, axes: Sequence[int]) -> Tensor:
    axes = sorted({x.axis(axis) for axis in axes})
    count = sizes.product(x.dims[axis] for axis in axes)
    if count == 1:
        return x
    if not x.is_float:
        return cast(trunc_divide(total(cast(x, INT64), axes), count), x.dtype)
    if x.folded is not None or sizes.often_empty(x.dims):
        return total(x, axes) / number(count, x.dtype)
    dims = [1 if axis in axes else size for axis, size in enumerate(x.dims)]
    return emit(x.dtype, dims, paddle.mean, x, axes, keepdim=True)


def extremes(dtype: DType) -> tuple[Any, Any]:
    """What no value of the type is below, and what none is above."""
    return (-np.inf, np.inf) if dtype in dtypes.FLOATS else dtypes.bounds(dtype)


# oneDNN's `max` and `min` turn an infinity into the largest float. It has no `amax` or `amin`.


def greatest(x: Tensor, axes: Sequence[int]) -> Tensor:
    if x.dtype == BOOL:
        return greatest(cast(x, INT32), axes) > 0
    lowest = extremes(INT64 if x.dtype == dtypes.UINT64 else x.dtype)[0]
    return ordered(_reduce(ordered(x), axes, paddle.amax, np.maximum, sizes.most, lowest))


def least(x: Tensor, axes: Sequence[int]) -> Tensor:
    if x.dtype == BOOL:
        return least(cast(x, INT32), axes) > 0
    highest = extremes(INT64 if x.dtype == dtypes.UINT64 else x.dtype)[1]
    return ordered(_reduce(ordered(x), axes, paddle.amin, np.minimum, sizes.least, highest))


def first_extreme(x: Tensor, axis: int, largest: bool = True) -> Tensor:
    """The first place of the greatest or the least element. It keeps the axis."""
    axis, x = x.axis(axis), ordered(x)
    on_numbers = functools.partial(np.argmax if largest else np.argmin, axis=axis, keepdims=True)
    function = paddle.argmax if largest else paddle.argmin
    dims = x.with_size(axis, 1)
    if folded := fold(INT64, [x], on_numbers):
        return folded
    return emit(INT64, dims, function, x, axis, keepdim=True)


def running_total(x: Tensor, axis: int) -> Tensor:
    on_numbers = functools.partial(np.cumsum, axis=axis)
    if folded := fold(x.dtype, [x], on_numbers, on_numbers):
        return wrap(folded)
    return wrap(emit(x.dtype, x.dims, paddle.cumsum, x, x.axis(axis), dtypes.carrier(x.dtype)))


def top_places(x: Tensor, count: Size, largest: bool = True) -> Tensor:
    """The places of the `count` best elements on the last axis, best first.

    Of equal elements the earlier is the better. Paddle orders those as it happens to, so its choice
    gives only the values. The places are then chosen and ordered by integer keys that have no ties.
    """
    if x.dtype == dtypes.UINT64:
        x = relabelled(ordered(x), INT64)
    # Paddle's kernel takes no empty tensor and no count of 0, so those get one place more.
    dims, worst = x.with_size(-1, count), extremes(x.dtype)[0 if largest else 1]
    for axis, size in enumerate(x.dims):
        if not sizes.positive(size):
            x = pad(x, axis, 0, 1, worst)
    places = _top_places(x, sizes.most(count, 1), largest)
    for axis, size in enumerate(dims):
        places = narrow(places, axis, 0, size)
    return places


def _top_places(x: Tensor, count: Size, largest: bool) -> Tensor:
    length = x.dims[-1]
    places = arange(length)
    values = _top(x, count, largest)[0]
    worst = narrow(values, -1, count - 1, 1)
    is_better = x > worst if largest else x < worst
    tier = where(is_better, from_sizes(0), where(x.equals(worst), from_sizes(1), 2))
    chosen = _top(tier * length + places, count, largest=False)[1]

    values, order = _top(take_along(x, chosen, -1), count, largest)
    previous = narrow(pad(values, -1, 1, 0), -1, 0, count)
    group = running_total(cast(~values.equals(previous), INT64), -1)
    keys = group * length + take_along(chosen, order, -1)
    return remainder(_top(keys, count, largest=False)[0], length)


def _top(x: Tensor, count: Size, largest: bool) -> list[Tensor]:
    dims = x.with_size(-1, count)
    k = int(count) if sizes.fixed(count) else from_sizes([count], INT32)
    return emit_many([(x.dtype, dims), (INT64, dims)], paddle.topk, x, k, -1, largest)


def matmul(a: Tensor, b: Tensor, flip_a: bool = False, flip_b: bool = False) -> Tensor:
    """As numpy's. A flipped operand has its last two axes swapped first."""
    if not a.rank or not b.rank:
        raise Invalid("a scalar has no matrix product")
    if a.rank == 1:
        return squeeze(matmul(unsqueeze(a, 0), b, flip_b=flip_b), -1 if b.rank == 1 else -2)
    if b.rank == 1:
        return squeeze(matmul(a, unsqueeze(b, 1), flip_a), -1)
    inner_a, inner_b = (-2 if flip_a else -1), (-1 if flip_b else -2)
    inner = a.dims[inner_a], b.dims[inner_b]
    if sizes.fixed(*inner) and inner[0] != inner[1]:
        raise Invalid(f"a matrix product cannot join the sizes {inner[0]} and {inner[1]}")
    if sizes.often_empty(inner):  # oneDNN leaves the result of an empty sum unwritten.
        a, b = pad(a, inner_a, 1, 0), pad(b, inner_b, 1, 0)
    if 1 in (a.dims[inner_a], b.dims[inner_b]):  # oneDNN can leave this one unwritten too.
        column, row = move_axis(a, inner_a, -1), move_axis(b, inner_b, -2)
        return reshape(column, column.with_size(-1, 1)) * reshape(row, row.with_size(-2, 1))
    if not a.is_float:  # Paddle's kernel would round them to float32.
        terms = unsqueeze(move_axis(a, inner_a, -1), -1) * unsqueeze(move_axis(b, inner_b, -2), -3)
        return squeeze(total(terms, [-2]), -2)
    if flip_b and b.rank == 2 and isinstance(b.source, Constant):
        # Paddle turns a weight once, as it loads, and then has a faster kernel.
        return matmul(a, move_axis(b, 0, 1), flip_a)
    rows, columns = a.dims[-1 if flip_a else -2], b.dims[-2 if flip_b else -1]
    dims = (*sizes.broadcast(a.dims[:-2], b.dims[:-2]), rows, columns)
    if 2 < min(a.rank, b.rank) < len(dims):
        a, b = (reshape(x, (1,) * (len(dims) - x.rank) + x.dims) for x in (a, b))
    return emit(a.dtype, dims, paddle.matmul, a, b, flip_a, flip_b)
