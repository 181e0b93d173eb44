"""Ops that make, read or change shapes."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from pytest_convert.backends.paddle.direct import forks, sizes
from pytest_convert.backends.paddle.direct import tensors as t
from pytest_convert.backends.paddle.direct.dtypes import (
    BOOL,
    DOUBLE,
    FLOAT,
    INT64,
    DType,
)
from pytest_convert.backends.paddle.direct.forks import Fork, Rest
from pytest_convert.backends.paddle.direct.program import Constant
from pytest_convert.backends.paddle.direct.refusal import Invalid
from pytest_convert.backends.paddle.direct.registry import op
from pytest_convert.backends.paddle.direct.sequences import Value
from pytest_convert.backends.paddle.direct.sizes import Size
from pytest_convert.backends.paddle.direct.tensors import Tensor

_IMAGE_RANK = 4


@op("Identity", "Optional", "OptionalGetElement", ignores=["type"])
def identity(x: Value = None) -> list[Value]:
    # PyTorch's exporter keeps one of several equal parameters, and makes the others identities of
    # it. Such vectors are the ones and zeros that norms start with, and must train apart.
    if (
        isinstance(x, Tensor)
        and isinstance(x.source, Constant)
        and x.source.trainable
        and x.rank == 1
    ):
        return [Tensor(x.dtype, replace(x.source))]
    return [x]


@op("OptionalHasElement")
def has_element(x: Value = None) -> Tensor:
    return t.constant(x is not None, BOOL)


@op("Constant")
def constant(
    *,
    value: Tensor | None = None,
    value_float: float | None = None,
    value_floats: Sequence[float] | None = None,
    value_int: int | None = None,
    value_ints: Sequence[int] | None = None,
) -> Tensor:
    if value is not None:
        return value
    if value_float is not None or value_floats is not None:
        return t.constant(value_floats if value_float is None else value_float, FLOAT)
    return t.constant(value_ints if value_int is None else value_int)


@op("ConstantOfShape")
def constant_of_shape(shape: Tensor, *, value: Tensor | None = None) -> Tensor:
    filler = t.constant(0, FLOAT) if value is None else t.reshape(value, [])
    return t.expand(filler, t.as_sizes(shape))


@op("Shape")
def shape_of(x: Tensor, *, start: int = 0, end: int | None = None) -> Tensor:
    return t.from_sizes(x.dims[start:end])


@op("Size")
def size_of(x: Tensor) -> Tensor:
    return t.from_sizes(x.size)


@op("Range", ignores=["stash_type"])
def number_range(start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
    start, limit, delta = (t.reshape(x, []) for x in (start, limit, delta))
    if start.is_float:
        span = t.cast(limit, DOUBLE) - t.cast(start, DOUBLE)
        count = t.as_size(t.cast(t.ceil(span / t.cast(delta, DOUBLE)), INT64))
    else:
        count = sizes.steps_between(*map(t.as_size, (start, limit, delta)))
    values = t.as_type_of(t.arange(sizes.most(count, 0)), start)
    if not _is(delta, 1):
        values = values * delta
    return values if _is(start, 0) else values + start


def _is(x: Tensor, number: int) -> bool:
    return x.folded is not None and bool(x.folded.item() == number)


@op("Reshape")
def reshape(x: Tensor, shape: Tensor, *, allowzero: int = 0) -> Tensor:
    request = t.as_sizes(shape)
    if not allowzero:
        request = [x.dims[x.axis(axis)] if size == 0 else size for axis, size in enumerate(request)]
    doubtful = [axis for axis, size in enumerate(request) if not sizes.nonnegative(size)]
    if len(doubtful) == 1 and request[doubtful[0]] == -1:
        others = sizes.product(size for size in request if size != -1)
        if (rest := sizes.quotient(x.size, others)) is not None:
            return t.reshape(x, [rest if size == -1 else size for size in request])
        if sizes.fixed(x.size, others):
            raise Invalid(f"a tensor of shape {list(x.dims)} cannot take the shape {request}")
    if not doubtful:
        return t.reshape(x, request)
    # Paddle reads a 0 and a -1 as ONNX does, so the sizes that they stand for are read afterwards.
    read = sizes.sign_of(x.size)
    dims = [read if axis in doubtful else size for axis, size in enumerate(request)]
    return t.reshape_as_asked(x, request, dims)


@op("Flatten")
def flatten(x: Tensor, *, axis: int) -> Tensor:
    return t.reshape(x, [sizes.product(x.dims[:axis]), sizes.product(x.dims[axis:])])


def marked(axes: Tensor | Sequence[int], rank: int) -> list[Size]:
    """For each axis, 1 if it is among `axes` and else 0."""
    listed = [
        t.normal_axis(axis, rank) if sizes.fixed(axis) else sizes.wrapped(axis, rank)
        for axis in t.as_sizes(axes)
    ]
    return [
        functools.reduce(sizes.most, [sizes.equal(axis, place) for axis in listed], 0)
        for place in range(rank)
    ]


def without(x: Tensor, marks: Sequence[Size], count: int) -> Tensor:
    """`x` without the `count` axes that are marked, which must have the size 1."""
    dims = [1] * (x.rank - count)
    for axis, (size, mark) in enumerate(zip(x.dims, marks, strict=True)):
        place = sizes.select(mark, -1, axis - sum(marks[:axis]))
        dims = [sizes.select(sizes.equal(place, at), size, old) for at, old in enumerate(dims)]
    return t.reshape(x, dims)


@op("Squeeze")
def squeeze(x: Tensor, axes: Tensor | Sequence[int] | None = None) -> Tensor | Fork:
    if axes is not None and t.as_sizes(axes):
        return without(x, marked(axes, x.rank), len(t.as_sizes(axes)))
    return _without_ones(x, [], x.dims)


def _without_ones(x: Tensor, kept: Sequence[Size], undecided: Sequence[Size]) -> Fork:
    """Each size that may be 1 is a fork."""

    def way(*size: Size) -> forks.Way:
        def go(rest: Rest) -> list[Value]:
            if len(undecided) > 1:
                return forks.settle(_without_ones(x, [*kept, *size], undecided[1:]), rest)
            return rest([t.reshape(x, [*kept, *size])])

        return go

    first = undecided[0] if undecided else 1
    return Fork(t.from_sizes(sizes.equal(first, 1), BOOL), way(), way(first))


@op("Unsqueeze")
def unsqueeze(x: Tensor, axes: Tensor | Sequence[int]) -> Tensor:
    marks = marked(axes, x.rank + len(t.as_sizes(axes)))
    return t.reshape(
        x,
        [
            sizes.select(mark, 1, sizes.pick(axis - sum(marks[:axis]), [*x.dims, 1]))
            for axis, mark in enumerate(marks)
        ],
    )


@op("Transpose")
def transpose(x: Tensor, *, perm: Sequence[int] | None = None) -> Tensor:
    return t.transpose(x, range(x.rank)[::-1] if perm is None else perm)


@op("Concat")
def concat(*parts: Tensor, axis: int) -> Tensor:
    return t.concat(parts, axis)


@op("Expand")
def expand(x: Tensor, shape: Tensor) -> Tensor:
    return t.expand(x, sizes.broadcast(x.dims, t.as_sizes(shape)))


@op("Tile")
def tile(x: Tensor, repeats: Tensor) -> Tensor:
    for axis, count in enumerate(t.as_sizes(repeats)):
        if count != 1:
            size = x.dims[x.axis(axis)]
            copies = t.expand(t.unsqueeze(x, axis), x.with_size(axis, count, size))
            x = t.reshape(copies, x.with_size(axis, count * size))
    return x


def _image(x: Tensor) -> sizes.Dims:
    if x.rank != _IMAGE_RANK:
        raise Invalid(f"it needs a tensor of rank {_IMAGE_RANK}")
    return x.dims


@op("DepthToSpace")
def depth_to_space(x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    batch, depth, height, width = _image(x)
    channels = sizes.floor_div(depth, blocksize**2)
    dims = [batch, channels, height * blocksize, width * blocksize]
    if mode == "DCR":
        blocks = t.reshape(x, [batch, blocksize, blocksize, channels, height, width])
        return t.reshape(t.transpose(blocks, [0, 3, 4, 1, 5, 2]), dims)
    blocks = t.reshape(x, [batch, channels, blocksize, blocksize, height, width])
    return t.reshape(t.transpose(blocks, [0, 1, 4, 2, 5, 3]), dims)


@op("SpaceToDepth")
def space_to_depth(x: Tensor, *, blocksize: int, mode: Literal["DCR", "CRD"] = "DCR") -> Tensor:
    batch, channels, *area = _image(x)
    height, width = (sizes.floor_div(size, blocksize) for size in area)
    blocks = t.reshape(x, [batch, channels, height, blocksize, width, blocksize])
    order = [0, 3, 5, 1, 2, 4] if mode == "DCR" else [0, 1, 3, 5, 2, 4]
    return t.reshape(t.transpose(blocks, order), [batch, channels * blocksize**2, height, width])


def _diagonals(x: Tensor) -> Tensor:
    """For each place of the last two axes, how far it lies above the main diagonal."""
    return t.arange(x.dims[x.axis(-1)]) - t.along(t.arange(x.dims[x.axis(-2)]), 0, 2)


@op("Trilu")
def triangle(x: Tensor, k: Tensor | None = None, *, upper: int) -> Tensor:
    limit = 0 if k is None else t.as_size(k)
    return t.where(_diagonals(x) >= limit if upper else _diagonals(x) <= limit, x, 0)


@op("EyeLike")
def eye_like(x: Tensor, *, k: int, dtype: int | None = None) -> Tensor:
    return t.cast(_diagonals(x).equals(k), x.dtype if dtype is None else DType(dtype))
