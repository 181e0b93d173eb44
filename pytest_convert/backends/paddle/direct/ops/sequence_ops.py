"""Ops on sequences of tensors."""

from __future__ import annotations

from collections.abc import Callable

from pytest_convert.backends.paddle.direct import sequences, sizes
from pytest_convert.backends.paddle.direct import tensors as t
from pytest_convert.backends.paddle.direct.dtypes import (
    FLOAT,
    INT64,
    DType,
)
from pytest_convert.backends.paddle.direct.refusal import Invalid
from pytest_convert.backends.paddle.direct.registry import op
from pytest_convert.backends.paddle.direct.sequences import Listed, Packed
from pytest_convert.backends.paddle.direct.sizes import Size
from pytest_convert.backends.paddle.direct.tensors import Tensor

AnySequence = Listed | Packed


def _length(sequence: AnySequence) -> Size:
    return len(sequence.items) if isinstance(sequence, Listed) else sequence.length


def _place(sequence: AnySequence, position: Tensor | None, default: Size) -> Size:
    return default if position is None else sizes.wrapped(t.as_size(position), _length(sequence))


@op("SequenceEmpty")
def empty(*, dtype: int = FLOAT) -> Listed:
    return Listed(DType(dtype), [])


@op("SequenceConstruct")
def construct(*items: Tensor) -> Listed:
    return Listed(items[0].dtype, items)


@op("SequenceLength")
def length(sequence: AnySequence) -> Tensor:
    return t.from_sizes(_length(sequence))


@op("SequenceAt")
def at(sequence: AnySequence, position: Tensor) -> Tensor:
    place = _place(sequence, position, 0)
    if isinstance(sequence, Listed) and sizes.fixed(place):
        if not 0 <= place < len(sequence.items):
            raise Invalid(f"a sequence of {len(sequence.items)} has no item {place}")
        item: Tensor = sequence.items[place]
        return item
    return sequences.packed(sequence).at(place)


@op("SequenceInsert")
def insert(sequence: AnySequence, item: Tensor, position: Tensor | None = None) -> AnySequence:
    place = _place(sequence, position, _length(sequence))
    if isinstance(sequence, Listed) and sizes.fixed(place):
        return Listed(item.dtype, [*sequence.items[:place], item, *sequence.items[place:]])
    return sequences.packed(sequence).insert(place, item)


@op("SequenceErase")
def erase(sequence: AnySequence, position: Tensor | None = None) -> AnySequence:
    place = _place(sequence, position, _length(sequence) - 1)
    if isinstance(sequence, Listed) and sizes.fixed(place):
        return Listed(sequence.dtype, [*sequence.items[:place], *sequence.items[place + 1 :]])
    return sequences.packed(sequence).erase(place)


@op("SplitToSequence")
def split(x: Tensor, split: Tensor | None = None, *, axis: int, keepdims: int) -> AnySequence:
    whole = x.dims[x.axis(axis)]
    if split is not None and split.rank:
        counts = t.cast(split, INT64)
    else:
        each = 1 if split is None else t.as_size(split)
        starts = t.arange(sizes.ceil_div(whole, each)) * each
        counts = t.minimum(starts.like(whole) - starts, each)
    ends = t.running_total(counts, 0)

    def part(index: Size) -> Tensor:
        end, count = (t.as_size(t.select(it, 0, index)) for it in (ends, counts))
        if split is None:
            return t.narrow(x, axis, index, 1) if keepdims else t.select(x, axis, index)
        return t.narrow(x, axis, end - count, count)

    if sizes.fixed(counts.size):
        return Listed(x.dtype, [part(index) for index in range(counts.size)])
    return _collected(counts.size, x.dtype, part)


def _collected(count: Size, dtype: DType, item: Callable[[Size], Tensor]) -> Packed:
    kinds = [sequences.packed(Listed(dtype, []))]

    def append(step: Size, state: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        before = Packed(state[0], state[1], None)
        kinds.append(before.insert(before.length, item(step)))
        return [kinds[-1].values, kinds[-1].table], []

    (values, table), _ = t.repeat(count, list(sequences.tensors_of(kinds)), append)
    return Packed(values, table, kinds[-1].shape)


@op("ConcatFromSequence")
def concat(sequence: AnySequence, *, axis: int, new_axis: int) -> Tensor:
    if isinstance(sequence, Listed):
        return t.stack(sequence.items, axis) if new_axis else t.concat(sequence.items, axis)

    def item(place: Size) -> Tensor:
        return t.unsqueeze(sequence.at(place), axis) if new_axis else sequence.at(place)

    def append(step: Size, state: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        return [t.concat([state[0], item(step + 1)], axis)], []

    return t.repeat(sequence.length - 1, [item(0)], append)[0][0]


@op("SequenceMap")
def map_over(
    *inputs: Tensor | AnySequence, body: Callable[..., list[Tensor]], outputs: int
) -> list[AnySequence]:
    def results(place: Size) -> list[Tensor]:
        position = t.from_sizes(place)
        return body([x if isinstance(x, Tensor) else at(x, position) for x in inputs])

    first = inputs[0]
    assert not isinstance(first, Tensor)
    count = _length(first)
    if sizes.fixed(count) and count:
        return [construct(*items) for items in zip(*map(results, range(count)), strict=True)]
    return [
        _collected(count, sample.dtype, lambda place, index=index: results(place)[index])  # type: ignore[misc]
        for index, sample in enumerate(results(sizes.least(count, 0)))
    ]
