"""Nodes whose outputs depend on a condition that may not be known until the model runs.

Both ways are tried, each in a block of its own. Usually they are then joined at once. Where they
give different ranks, as the `If` that PyTorch writes for a squeeze does, the rest of the graph is
taken into both ways. A way on which the graph cannot run in any runtime is left out.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from pytest_convert.backends.paddle.direct import program, sequences
from pytest_convert.backends.paddle.direct import tensors as t
from pytest_convert.backends.paddle.direct.refusal import Invalid
from pytest_convert.backends.paddle.direct.sequences import Value
from pytest_convert.backends.paddle.direct.tensors import Tensor

Rest: TypeAlias = Callable[[list[Value]], list[Value]]
"""What follows a node: it takes the node's outputs, and gives the final ones."""
Way: TypeAlias = Callable[[Rest], list[Value]]


@dataclass(frozen=True)
class Fork:
    condition: Tensor
    then: Way
    otherwise: Way


def settle(outcome: Fork | list[Value], rest: Rest = list) -> list[Value]:
    if not isinstance(outcome, Fork):
        return rest(outcome)
    outer, key = program.current().block, _identity(outcome.condition)
    known = outcome.condition.known
    decided = outer.assumed.get(key) if known is None else known.item()
    if decided is not None:
        return outcome.then(rest) if decided else outcome.otherwise(rest)

    blocks, results, errors = [], [], []
    for holds, way in ((True, outcome.then), (False, outcome.otherwise)):
        with program.inside(program.new_block()) as block:
            block.assumed[key] = holds
            try:
                results.append(sequences.pack_all(way(rest)))
            except Invalid as error:
                errors.append(error)
            else:
                blocks.append(block)
    if not blocks:
        raise errors[0]
    if errors:
        outer.calls += blocks[0].calls
        return results[0]
    kinds = sequences.widened(*results)
    tensors = [list(sequences.tensors_of(values)) for values in results]
    return sequences.rebuilt(kinds, t.branch(outcome.condition, blocks, tensors))


def _identity(condition: Tensor) -> Any:
    source = condition.source
    return source.item() if isinstance(source, np.ndarray) else source
