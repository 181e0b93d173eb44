"""Reading and writing a tensor at places that another tensor gives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import paddle

from pytest_convert.backends.paddle.direct import sizes
from pytest_convert.backends.paddle.direct.dtypes import BOOL, INT32, INT64
from pytest_convert.backends.paddle.direct.sizes import COUNT, Size
from pytest_convert.backends.paddle.direct.tensors.numbers import cast, where
from pytest_convert.backends.paddle.direct.tensors.shapes import (
    along,
    arange,
    expand,
    flatten,
    full,
    narrow,
    reshape,
)
from pytest_convert.backends.paddle.direct.tensors.tensor import (
    Tensor,
    as_size,
    emit,
    fold,
    is_small,
)


def from_start(indices: Tensor, length: Size) -> Tensor:
    """Indices that may count from the end, as int64 ones that count from the start."""
    indices = cast(indices, INT64)
    known = indices.known
    if known is not None and (known >= 0).all():
        return indices
    return where(indices < 0, indices + length, indices)


def take(x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    """As numpy's, for indices that are not negative."""
    axis = x.axis(axis)
    dims = x.with_size(axis, *indices.dims)
    known = indices.known
    if known is not None and is_small(dims):

        def move(array: Any) -> Any:
            return np.take(array, known, axis)

        if folded := fold(x.dtype, [x], move, move):
            return folded
    if known is not None and known.size == 1:
        return reshape(narrow(x, axis, as_size(indices), 1), dims)
    if x.dtype == BOOL:
        return cast(take(cast(x, INT32), indices, axis), BOOL)
    if x.is_float and x.rank == 2 and axis == 0 and indices.rank > 1 and sizes.fixed(*x.dims):
        return emit(x.dtype, dims, paddle.nn.functional.embedding, indices, x)
    listed = flatten(indices)
    # `gather` is the quicker, and gets the shape of an empty result wrong.
    function = paddle.index_select if sizes.often_empty(dims) else paddle.gather
    taken = emit(x.dtype, x.with_size(axis, listed.size), function, x, listed, axis)
    return reshape(taken, dims)


def flat_places(dims: Sequence[Size], coordinates: Sequence[Tensor]) -> Tensor:
    """Where the element at these coordinates lies, once the axes `dims` are flattened into one."""
    places = coordinates[0]
    for size, coordinate in zip(dims[1:], coordinates[1:], strict=True):
        places = places * size + coordinate
    return places


def places_along(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """The flat places in `x` of the elements that `take_along` takes."""
    coordinates = [along(arange(size), each, x.rank) for each, size in enumerate(indices.dims)]
    coordinates[x.axis(axis)] = indices
    return expand(flat_places(x.dims, coordinates), indices.dims)


def take_along(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """Each index is a place along the axis. On the other axes, it keeps its own place."""
    return take(flatten(x), places_along(x, indices, axis))


def put(x: Tensor, places: Tensor, rows: Tensor) -> Tensor:
    """`x` with these rows at these places of its first axis."""
    if x.dtype == BOOL:
        return cast(put(cast(x, INT32), places, cast(rows, INT32)), BOOL)
    if places.size == 0:
        return x
    return emit(x.dtype, x.dims, paddle.scatter, x, places, rows)


def put_sum(x: Tensor, places: Tensor, rows: Tensor) -> Tensor:
    """`x` with these rows added at these places of its first axis, which may repeat."""
    if places.size == 0:
        return x
    return emit(x.dtype, x.dims, paddle.scatter_nd_add, x, along(places, 0, 2), rows)


def nonzero(x: Tensor) -> Tensor:
    """A row of coordinates for each element that is not zero."""
    mask = cast(x, BOOL)
    return fold(INT64, [mask], np.argwhere) or emit(INT64, [COUNT, x.rank], paddle.nonzero, mask)


def true_places(mask: Tensor) -> Tensor:
    return flatten(nonzero(flatten(mask)))


def inverse_order(order: Tensor) -> Tensor:
    """The places that undo taking a vector's elements in this order."""
    return put(full(order.dims, 0, INT64), order, arange(order.size))
