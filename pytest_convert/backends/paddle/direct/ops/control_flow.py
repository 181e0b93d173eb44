"""If, Loop and Scan."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Sequence

from pytest_convert.backends.paddle.direct import sequences
from pytest_convert.backends.paddle.direct import tensors as t
from pytest_convert.backends.paddle.direct.dtypes import (
    BOOL,
)
from pytest_convert.backends.paddle.direct.forks import Fork
from pytest_convert.backends.paddle.direct.ops.reductions import flipped
from pytest_convert.backends.paddle.direct.refusal import Invalid, Unsupported
from pytest_convert.backends.paddle.direct.registry import op
from pytest_convert.backends.paddle.direct.sequences import Value
from pytest_convert.backends.paddle.direct.sizes import Size
from pytest_convert.backends.paddle.direct.tensors import Tensor

Subgraph = Callable[..., list[Value]]
"""It takes its inputs, and may take a `forks.Rest` too."""


@op("If")
def if_else(condition: Tensor, *, then_branch: Subgraph, else_branch: Subgraph) -> Fork:
    return Fork(condition, functools.partial(then_branch, []), functools.partial(else_branch, []))


def _tensors(values: Sequence[Value]) -> list[Tensor]:
    if not all(isinstance(value, Tensor) for value in values):
        raise Invalid("only tensors can be collected from the steps of a loop")
    return list(sequences.tensors_of(values))


@op("Loop")
def loop(
    count: Tensor | None, condition: Tensor | None = None, *initial: Value, body: Subgraph
) -> list[Value]:
    kinds = sequences.pack_all(initial)
    limit = count and t.reshape(count, [])

    def allowed(step: Tensor, go: Tensor) -> Tensor:
        go = t.reshape(go, [])
        return go if limit is None else go & (step < limit)

    def one_step(step: Tensor, state: list[Tensor]) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        while True:  # Until what is taken for the shapes in its sequences still holds after it.
            go, *results = body([step, t.constant(True, BOOL), *sequences.rebuilt(kinds, state)])
            after = sequences.pack_all(results[: len(kinds)])
            widened = sequences.widened(kinds, after)
            if all(map(operator.is_, widened, kinds)):
                break
            kinds[:] = widened
        outputs = _tensors(results[len(kinds) :])
        return allowed(step + 1, _tensors([go])[0]), list(sequences.tensors_of(after)), outputs

    start = allowed(t.constant(0), condition or t.constant(True, BOOL))
    last, outputs = t.loop(start, list(sequences.tensors_of(kinds)), one_step)
    return [*sequences.rebuilt(kinds, last), *outputs]


_UNBATCHED_SINCE = 9


@op("Scan")
def scan(
    *inputs: Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    version: int = _UNBATCHED_SINCE,
    directions: Sequence[int] = (),
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> list[Tensor]:
    if version < _UNBATCHED_SINCE:
        one = functools.partial(
            scan, body=body, num_scan_inputs=num_scan_inputs, scan_input_directions=directions
        )
        return _for_each_row(one, *inputs)
    initial, scanned = inputs[:-num_scan_inputs], list(inputs[-num_scan_inputs:])
    for index, axis in enumerate(scan_input_axes):
        scanned[index] = t.move_axis(scanned[index], axis, 0)
    scanned = _turned(scanned, scan_input_directions)

    def one_step(step: Size, state: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        results = _tensors(body([*state, *(t.select(x, 0, step) for x in scanned)]))
        return results[: len(state)], results[len(state) :]

    last, outputs = t.repeat(scanned[0].dims[0], initial, one_step)
    outputs = _turned(outputs, scan_output_directions)
    for index, axis in enumerate(scan_output_axes):
        outputs[index] = t.move_axis(outputs[index], 0, axis)
    return [*last, *outputs]


def _for_each_row(
    function: Callable[..., list[Tensor]], lengths: Tensor | None, *batches: Tensor
) -> list[Tensor]:
    if lengths is not None:
        raise Unsupported("its lengths, which only opset 8 has, are not converted")

    def one_row(row: Size, _: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        return [], function(*(t.select(x, 0, row) for x in batches))

    return t.repeat(batches[0].dims[0], [], one_row)[1]


def _turned(tensors: Sequence[Tensor], directions: Sequence[int]) -> list[Tensor]:
    pairs = itertools.zip_longest(tensors, directions)
    return [flipped(x, 0) if backwards else x for x, backwards in pairs]
