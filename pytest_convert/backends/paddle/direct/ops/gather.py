"""Ops that read a tensor at given places."""

from __future__ import annotations

from pytest_convert.backends.paddle.direct import sizes
from pytest_convert.backends.paddle.direct import tensors as t
from pytest_convert.backends.paddle.direct.dtypes import (
    INT64,
)
from pytest_convert.backends.paddle.direct.refusal import Invalid, RanksDiffer
from pytest_convert.backends.paddle.direct.registry import op
from pytest_convert.backends.paddle.direct.tensors import Tensor


@op("Gather")
def gather(x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    length, index = x.dims[x.axis(axis)], indices.folded
    if index is not None and index.size == 1:
        place = sizes.wrapped(t.as_size(indices), length)
        if sizes.fixed(place, length) and not 0 <= place < length:
            raise Invalid(f"index {index.item()} is outside an axis of size {length}")
        if sizes.fixed(index.item()):
            return t.reshape(t.narrow(x, axis, place, 1), x.with_size(axis, *indices.dims))
    return t.take(x, t.from_start(indices, length), axis)


@op("GatherElements")
def gather_elements(x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    return t.take_along(x, t.from_start(indices, x.dims[x.axis(axis)]), axis)


def rows_at(x: Tensor, indices: Tensor, depth: int, batch_dims: int = 0) -> tuple[Tensor, Tensor]:
    """`x` with the axes that the indices run over as one, and the place of each index in that."""
    rank, indexed = indices.rank - 1, x.dims[: batch_dims + depth]
    coordinates = [t.along(t.arange(x.dims[axis]), axis, rank) for axis in range(batch_dims)]
    for column, length in zip(t.unstack(indices, -1, depth), indexed[batch_dims:], strict=True):
        coordinates.append(t.from_start(column, length))
    rows = t.reshape(x, [sizes.product(indexed), *x.dims[len(indexed) :]])
    places = t.flat_places(indexed, coordinates) if coordinates else t.constant(0)
    return rows, t.expand(places, indices.dims[:-1])


@op("GatherND")
def gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    if not sizes.fixed(indices.dims[-1]):
        raise RanksDiffer
    return t.take(*rows_at(x, indices, indices.dims[-1], batch_dims))


@op("Compress")
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    return t.take(t.flatten(x) if axis is None else x, t.true_places(condition), axis or 0)


@op("NonZero")
def nonzero(x: Tensor) -> Tensor:
    return t.transpose(t.nonzero(x if x.rank else t.flatten(x)), [1, 0])


@op("OneHot")
def one_hot(indices: Tensor, depth: Tensor, values: Tensor, *, axis: int) -> Tensor:
    count = t.as_size(t.cast(depth, INT64))
    wanted = t.unsqueeze(t.from_start(indices, count), axis)
    off, on = t.unstack(values, 0, 2)
    return t.where(wanted.equals(t.along(t.arange(count), axis, wanted.rank)), on, off)


@op("ReverseSequence")
def reverse_sequence(x: Tensor, lengths: Tensor, *, batch_axis: int, time_axis: int) -> Tensor:
    steps = t.along(t.arange(x.dims[time_axis]), time_axis, 2)
    ends = t.along(t.cast(lengths, INT64), batch_axis, 2)
    sources = t.where(steps < ends, ends - 1 - steps, steps)
    rows = t.reshape(x, [x.dims[0] * x.dims[1], *x.dims[2:]])
    coordinates = [t.along(t.arange(x.dims[batch_axis]), batch_axis, 2)] * 2
    coordinates[time_axis] = sources
    return t.reshape(t.take(rows, t.flat_places(x.dims[:2], coordinates)), x.dims)
