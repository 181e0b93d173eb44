"""Branches and loops over tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import paddle
from paddle import static

from pytest_convert.backends.paddle.direct import program, sizes
from pytest_convert.backends.paddle.direct.dtypes import BOOL, INT64
from pytest_convert.backends.paddle.direct.program import Block
from pytest_convert.backends.paddle.direct.refusal import RanksDiffer
from pytest_convert.backends.paddle.direct.sizes import ANY, COUNT, SOME, Dims, Size
from pytest_convert.backends.paddle.direct.tensors.shapes import (
    arange,
    concat,
    counted,
    flatten,
    narrow,
    pad,
    reshape,
)
from pytest_convert.backends.paddle.direct.tensors.tensor import (
    Tensor,
    as_sizes,
    constant,
    emit_many,
    from_sizes,
)

Tensors = Sequence[Tensor]
Body = Callable[[Tensor, list[Tensor]], tuple[Tensor, Tensors, Tensors]]
"""From a step's number and the state: whether to go on, the next state, and that step's outputs."""


def common_dims(first: Sequence[Size], second: Sequence[Size]) -> Dims:
    """What is known of a tensor that has one shape or the other."""
    if len(first) != len(second):
        raise RanksDiffer
    return tuple(a if a == b else _either(a, b) for a, b in zip(first, second, strict=True))


def _either(*options: Size) -> str:
    kinds = {size if isinstance(size, str) else sizes.sign_of(size) for size in options}
    return next(kind for kind in (COUNT, ANY, SOME) if kind in kinds)


def branch(condition: Tensor, blocks: Sequence[Block], results: Sequence[Tensors]) -> list[Tensor]:
    """The results of the first block where the condition holds, and else those of the second."""
    shapes = [common_dims(a.dims, b.dims) for a, b in zip(*results, strict=True)]
    # Paddle loses an empty tensor on its way out, so such an axis gets one place more until then.
    short = [
        [axis for axis, size in enumerate(dims) if sizes.often_empty([size])] for dims in shapes
    ]
    for block, tensors in zip(blocks, results, strict=True):
        with program.inside(block):
            _finish(block, list(map(_lengthened, tensors, short)))
    outputs = [
        (x.dtype, [SOME if axis in axes else size for axis, size in enumerate(dims)])
        for x, dims, axes in zip(results[0], shapes, short, strict=True)
    ]
    joined = emit_many(outputs, static.nn.cond, reshape(condition, [1]), *blocks)
    return list(map(_shortened, joined, short))


def _lengthened(x: Tensor, axes: Sequence[int]) -> Tensor:
    for axis in axes:
        x = pad(x, axis, 0, 1)
    return x


def _shortened(x: Tensor, axes: Sequence[int]) -> Tensor:
    for axis in axes:
        x = narrow(x, axis, 0, x.dims[axis] - 1)
    return x


def _finish(block: Block, results: Tensors) -> None:
    with program.inside(block):
        block.results = [tensor.operand() for tensor in results]


def loop(
    go: Tensor, state: Tensors, body: Body, count: Size | None = None
) -> tuple[list[Tensor], list[Tensor]]:
    """Runs `body` while it says to go on. Returns the last state, and each output of all steps.

    The body is first tried on tensors of the initial sizes. Each size that it changes is then
    made a symbol, and it is tried again, until the sizes that come out fit those that went in.
    """
    shapes = [tensor.dims for tensor in state]
    while True:
        outer = set(program.current().origins)
        with program.inside(program.new_block()) as block:
            step = _argument(block, INT64, [1])
            _argument(block, BOOL, [1])
            given = [_argument(block, x.dtype, dims) for x, dims in zip(state, shapes, strict=True)]
            go_on, after, outputs = body(reshape(step, []), given)
        widened = [_loop_dims(*each) for each in zip(shapes, given, after, strict=True)]
        if widened == shapes:
            break
        shapes = widened

    # The steps' outputs are joined as vectors, behind one element so that none is ever empty.
    # A size of theirs that is not known outside the body is handed out as well.
    inner = [size for y in outputs for size in y.dims if not sizes.symbols(size) <= outer]
    with program.inside(block):
        joined = [concat([_argument(block, y.dtype, [SOME]), flatten(y)]) for y in outputs]
        _argument(block, INT64, [len(inner) + 1])
        results = [step + 1, reshape(go_on, [1]), *after, *joined, from_sizes([*inner, 0])]
    _finish(block, results)
    initial = [constant([0]), reshape(go, [1]), *state]
    initial += [constant([0], y.dtype) for y in outputs] + [constant(np.zeros(len(inner) + 1))]
    kinds = [(1,), (1,), *shapes, *[(SOME,)] * len(outputs), (len(inner) + 1,)]
    typed = [(x.dtype, dims) for x, dims in zip(initial, kinds, strict=True)]
    steps, _, *finals, measured = emit_many(typed, _while, block, initial)

    known = dict(zip(inner, map(sizes.magnitude, as_sizes(measured)), strict=False))
    if count is None:
        count = counted(arange(sizes.most(as_sizes(steps)[0], 0)), 0).size
    stacked = []
    for vector, y in zip(finals[len(state) :], outputs, strict=True):
        dims = [count, *(known.get(size, size) for size in y.dims)]
        stacked.append(reshape(narrow(vector, 0, 1, vector.size - 1), dims))
    return finals[: len(state)], stacked


def _argument(block: Block, dtype: Any, dims: Sequence[Size]) -> Tensor:
    block.arguments.append(program.result(None, dims))
    return Tensor(dtype, block.arguments[-1])


def _loop_dims(assumed: Dims, given: Tensor, after: Tensor) -> Dims:
    if given.rank != after.rank:
        raise RanksDiffer
    sizes_met = zip(assumed, given.dims, after.dims, strict=True)
    return tuple(kept if old == new else _either(kept, new) for kept, old, new in sizes_met)


def _while(body: Callable[..., list[Any]], initial: Sequence[Any]) -> Any:
    # Paddle writes each step's state over the tensors that it was started with.
    copies = [paddle.assign(x) for x in initial]
    return static.nn.while_loop(lambda step, go, *_: go, body, copies)


def repeat(
    count: Size, state: Tensors, body: Callable[[Size, list[Tensor]], tuple[Tensors, Tensors]]
) -> tuple[list[Tensor], list[Tensor]]:
    """`loop` for a number of steps. The body gets the step as a size, and cannot stop early."""

    def step(number: Tensor, state: list[Tensor]) -> tuple[Tensor, Tensors, Tensors]:
        return number + 1 < count, *body(as_sizes(number)[0], state)

    return loop(from_sizes(sizes.less(0, count), BOOL), state, step, count)
