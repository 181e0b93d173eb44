"""Steps that move values about without changing them."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle

from pytest_convert.backends.paddle.direct import releases, runtime_sizes, sizes
from pytest_convert.backends.paddle.direct.dtypes import INT64, DType
from pytest_convert.backends.paddle.direct.refusal import Invalid
from pytest_convert.backends.paddle.direct.sizes import COUNT, Size
from pytest_convert.backends.paddle.direct.tensors.tensor import (
    LONGEST_SHAPE,
    Tensor,
    as_sizes,
    constant,
    emit,
    fold,
    from_sizes,
    is_small,
    normal_axis,
    outside_onednn,
    shape_argument,
)

_HIGHEST_RANK = 6
"""Of the tensors that Paddle can slice and expand."""
_INFERRED, _COPIED = -1, 0


def reshape(x: Tensor, dims: Sequence[Size]) -> Tensor:
    dims = tuple(map(sizes.plain, dims))
    if dims == x.dims:
        return x
    if sizes.fixed(*dims, *x.dims):
        if sizes.product(dims) != x.size:
            raise Invalid(f"a tensor of shape {list(x.dims)} cannot take the shape {list(dims)}")
        move = functools.partial(_reshaped, dims=dims)
        if folded := fold(x.dtype, [x], move, move):
            return folded
    if 0 in dims:  # Paddle's API would read that as "as before".
        return full(dims, 0, x.dtype)
    return reshape_as_asked(x, _shortest_request(x, dims), dims)


def _reshaped(array: Any, dims: Sequence[int]) -> Any:
    return array.reshape(dims)


def _shortest_request(x: Tensor, dims: Sequence[Size]) -> Sequence[Size]:
    """The sizes with Paddle's "as before" and "the rest", if that leaves only numbers."""
    request = list(dims)
    if all(map(sizes.positive, x.dims)):  # In an empty tensor, a 0 means 0.
        for axis, (old, new) in enumerate(zip(x.dims, dims, strict=False)):
            if old == new and not sizes.fixed(new):
                request[axis] = _COPIED
    unknown = [axis for axis, size in enumerate(request) if not sizes.fixed(size)]
    if len(unknown) == 1:
        request[unknown[0]] = _INFERRED
    return request if sizes.fixed(*request) else dims


def reshape_as_asked(x: Tensor, request: Sequence[Size], dims: Sequence[Size]) -> Tensor:
    """`request` may hold a 0 or a -1 when the model runs. `dims` is what is known of the result."""
    return emit(x.dtype, dims, paddle.reshape, x, shape_argument(request))


def flatten(x: Tensor) -> Tensor:
    return reshape(x, [x.size])


def unsqueeze(x: Tensor, *axes: int) -> Tensor:
    dims = list(x.dims)
    for axis in sorted(normal_axis(axis, x.rank + len(axes)) for axis in axes):
        dims.insert(axis, 1)
    return reshape(x, dims)


def squeeze(x: Tensor, axis: int) -> Tensor:
    return reshape(x, x.with_size(axis))


def along(x: Tensor, axis: int, rank: int) -> Tensor:
    """`x` with axes of size 1 behind it, so that it starts at `axis` in a tensor of `rank`."""
    return reshape(x, [*x.dims, *[1] * (rank - normal_axis(axis, rank) - x.rank)])


def transpose(x: Tensor, order: Sequence[int]) -> Tensor:
    order = [x.axis(axis) for axis in order]
    if sorted(order) != list(range(x.rank)):
        raise Invalid(f"{order} is no order of the axes of a tensor of rank {x.rank}")
    dims = [x.dims[axis] for axis in order]
    moved = [axis for axis in order if x.dims[axis] != 1]
    if moved == sorted(moved):
        return reshape(x, dims)
    move = functools.partial(np.transpose, axes=order)
    return fold(x.dtype, [x], move, move) or emit(x.dtype, dims, paddle.transpose, x, order)


def move_axis(x: Tensor, source: int, destination: int) -> Tensor:
    order = list(range(x.rank))
    order.insert(x.axis(destination), order.pop(x.axis(source)))
    return transpose(x, order)


def expand(x: Tensor, dims: Sequence[Size]) -> Tensor:
    """`dims` are those of the result."""
    dims = tuple(map(sizes.plain, dims))
    if is_small(dims):
        move = functools.partial(np.broadcast_to, shape=dims)
        if folded := fold(x.dtype, [x], move, move):
            return folded
    if x.rank < len(dims):
        x = reshape(x, (1,) * (len(dims) - x.rank) + x.dims)
    if x.dims == dims:
        return x
    if x.rank <= _HIGHEST_RANK:
        request = [-1 if old == new else new for old, new in zip(x.dims, dims, strict=True)]
        return emit(x.dtype, dims, paddle.expand, x, shape_argument(request))
    for axis, size in enumerate(dims):
        if x.dims[axis] != size:
            rows = around(x, axis)
            x = reshape(expand(rows, rows.with_size(1, size)), x.with_size(axis, size))
    return x


def around(x: Tensor, axis: Size) -> Tensor:
    """`x` with three axes: all those before `axis`, that one, and all those after it."""
    places = range(x.rank)
    before = sizes.pick(axis, [sizes.product(x.dims[:place]) for place in places])
    after = sizes.pick(axis, [sizes.product(x.dims[place + 1 :]) for place in places])
    return reshape(x, [before, sizes.pick(axis, x.dims), after])


def full(dims: Sequence[Size], value: Any, dtype: DType) -> Tensor:
    return expand(constant(value, dtype), dims)


def arange(count: Size) -> Tensor:
    if is_small([count]):
        return constant(np.arange(int(count)))
    end = int(count) if sizes.fixed(count) else runtime_sizes.single(count)
    return emit(INT64, [count], paddle.arange, 0, end, 1, "int64")


def concat(parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    # PyTorch lets an empty vector be joined to a tensor of any rank.
    filled = [part for part in parts if part.dims != (0,)] or parts[:1]
    axis = filled[0].axis(axis)
    if len({part.rank for part in filled}) > 1:
        raise Invalid("tensors of different ranks cannot be joined")
    filled = [part for part in filled if part.dims[axis] != 0] or filled[:1]
    if len(filled) == 1:
        return filled[0]
    dtype = filled[0].dtype
    dims = list(map(_best_known, zip(*(part.dims for part in filled), strict=True)))
    dims[axis] = sum(part.dims[axis] for part in filled)

    def join(*arrays: Any) -> Any:
        return np.concatenate(arrays, axis)

    if folded := fold(dtype, filled, join, join):
        return folded
    is_a_shape = dtype == INT64 and len(dims) == 1 and is_small(dims) and dims[0] <= LONGEST_SHAPE
    if is_a_shape and any(part.folded is not None for part in filled):
        return from_sizes([size for part in filled for size in as_sizes(part)])
    return emit(dtype, dims, releases.concat, filled, axis)


def _best_known(equal_sizes: Sequence[Size]) -> Size:
    return max(equal_sizes, key=lambda size: (sizes.fixed(size), sizes.positive(size)))


def stack(parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    return concat([unsqueeze(part, axis) for part in parts], axis)


def narrow(x: Tensor, axis: int, start: Size, count: Size) -> Tensor:
    """`count` places along an axis, which must all lie within it."""
    axis, start, count = x.axis(axis), sizes.plain(start), sizes.plain(count)
    if start == 0 and count == x.dims[axis]:
        return x
    dims, end = x.with_size(axis, count), sizes.plain(start + count)
    if sizes.fixed(start, count):
        move = functools.partial(np.take, indices=range(start, end), axis=axis)
        if count and (folded := fold(x.dtype, [x], move, move)):
            return folded
    if count == 0:
        return full(dims, 0, x.dtype)
    if x.rank > _HIGHEST_RANK:
        return reshape(narrow(around(x, axis), 1, start, count), dims)
    bounds = shape_argument([start]), shape_argument([end])
    function = paddle.slice if sizes.positive(count) else outside_onednn(paddle.slice, x)
    return emit(x.dtype, dims, function, x, [axis], *bounds)


def select(x: Tensor, axis: int, index: Size) -> Tensor:
    """One place along an axis, without that axis."""
    return squeeze(narrow(x, axis, index, 1), axis)


def split(x: Tensor, axis: int, counts: Sequence[Size]) -> list[Tensor]:
    return [narrow(x, axis, sum(counts[:index]), count) for index, count in enumerate(counts)]


def unstack(x: Tensor, axis: int, count: int) -> list[Tensor]:
    return [select(x, axis, index) for index in range(count)]


def pad(x: Tensor, axis: int, before: Size, after: Size, value: Any = 0) -> Tensor:
    """A negative amount cuts the tensor. Paddle's own `pad` corrupts the heap under oneDNN."""
    if not sizes.fixed(before, after):
        # At least one place is added at each end, since Paddle 2 cannot make an empty tensor.
        more = [sizes.most(amount, 1) for amount in (before, after)]
        length = x.dims[x.axis(axis)] + before + after
        return narrow(_joined_to_filler(x, axis, more, value), axis, more[0] - before, length)
    longer = _joined_to_filler(x, axis, [max(before, 0), max(after, 0)], value)
    return narrow(longer, axis, max(-before, 0), x.dims[axis] + before + after)


def _joined_to_filler(x: Tensor, axis: int, amounts: Sequence[Size], value: Any) -> Tensor:
    filler = reshape(x.like(value), [])
    left, right = (expand(filler, x.with_size(axis, amount)) for amount in amounts)
    return concat([left, x, right], axis)


def counted(x: Tensor, axis: int) -> Tensor:
    """`x`, with the knowledge that this axis is often empty."""
    return emit(x.dtype, x.with_size(axis, COUNT), paddle.tile, x, [1])
