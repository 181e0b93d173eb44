"""ONNX's sequences of tensors, which Paddle has no type for.

A sequence whose length is known is a Python list. Any other is packed in two tensors: the values
of all its items in one vector, and a table with each item's start and shape.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from pytest_convert.backends.paddle.direct import sizes
from pytest_convert.backends.paddle.direct import tensors as t
from pytest_convert.backends.paddle.direct.dtypes import INT64, DType
from pytest_convert.backends.paddle.direct.refusal import RanksDiffer
from pytest_convert.backends.paddle.direct.sizes import Size
from pytest_convert.backends.paddle.direct.tensors import Tensor

_ROW = 10
"""A start, and as many sizes as a tensor of Paddle's can have."""
Shape: TypeAlias = tuple[int | None, ...]


@dataclass(frozen=True)
class Listed:
    dtype: DType
    items: Sequence[Tensor]


@dataclass(frozen=True)
class Packed:
    """The values and the table each start with a filler, so that neither is ever empty."""

    values: Tensor
    table: Tensor
    shape: Shape | None
    """The sizes that all items share. None until the sequence has had an item."""

    @property
    def length(self) -> Size:
        return self.table.dims[0] - 1

    def at(self, position: Size) -> Tensor:
        if self.shape is None:
            raise RanksDiffer
        row = t.select(self.table, 0, position + 1)
        start, *read = (sizes.most(size, 0) for size in t.as_sizes(row))
        dims = [
            size if known is None else known for known, size in zip(self.shape, read, strict=False)
        ]
        return t.reshape(t.narrow(self.values, 0, start, sizes.product(dims)), dims)

    def insert(self, position: Size, item: Tensor) -> Packed:
        row = t.from_sizes([[self.values.size, *item.dims, *[0] * (_ROW - 1 - item.rank)]])
        before, after = t.split(self.table, 0, [position + 1, self.length - position])
        table = t.concat([before, row, after])
        shape = shared_shape(self.shape, shape_of(item))
        return Packed(t.concat([self.values, t.flatten(item)]), table, shape)

    def erase(self, position: Size) -> Packed:
        before, _, after = t.split(self.table, 0, [position + 1, 1, self.length - position - 1])
        return replace(self, table=t.concat([before, after]))


Value: TypeAlias = Tensor | Listed | Packed | None
"""What flows along an edge of the graph. None is an optional that holds nothing."""


def shape_of(item: Tensor) -> Shape:
    return tuple(size if sizes.fixed(size) else None for size in item.dims)


def shared_shape(a: Shape | None, b: Shape | None) -> Shape | None:
    if a is None or b is None:
        return b if a is None else a
    if len(a) != len(b):
        raise RanksDiffer
    return tuple(x if x == y else None for x, y in zip(a, b, strict=True))


def packed(sequence: Listed | Packed) -> Packed:
    if isinstance(sequence, Packed):
        return sequence
    made = Packed(t.full([1], 0, sequence.dtype), t.full([1, _ROW], 0, INT64), None)
    for item in sequence.items:
        made = made.insert(made.length, item)
    return made


def pack_all(values: Sequence[Value]) -> list[Value]:
    """Values in the form in which they can pass through a branch or a loop."""
    return [packed(value) if isinstance(value, Listed) else value for value in values]


def tensors_of(values: Sequence[Value]) -> Iterator[Tensor]:
    for value in values:
        if isinstance(value, Packed):
            yield from (value.values, value.table)
        elif isinstance(value, Tensor):
            yield value


def rebuilt(models: Sequence[Value], tensors: Sequence[Tensor]) -> list[Value]:
    """Values of the same kinds as `models`, from the tensors that `tensors_of` gave for them."""
    source = iter(tensors)
    values: list[Value] = []
    for model in models:
        if isinstance(model, Packed):
            values.append(Packed(next(source), next(source), model.shape))
        else:
            values.append(None if model is None else next(source))
    return values


def widened(first: Sequence[Value], second: Sequence[Value]) -> list[Value]:
    """`first`, with only those shapes of its sequences that `second` has too."""
    values: list[Value] = []
    for a, b in zip(first, second, strict=True):
        if type(a) is not type(b):
            raise RanksDiffer
        if (
            isinstance(a, Packed)
            and isinstance(b, Packed)
            and a.shape != shared_shape(a.shape, b.shape)
        ):
            a = replace(a, shape=shared_shape(a.shape, b.shape))
        values.append(a)
    return values
