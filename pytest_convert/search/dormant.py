"""Finding a part of an output that a switch keeps silent, while the rest of the output moves.

A detector that returns `cat([where(score > 0.5, boxes, 0), score])` moves on every input, but its
boxes are checked only if it fires. That some elements stay as they are proves nothing, since
padding and dead channels do so too. So the reference is asked what would happen:

1. Take two inputs that move the output. A switch is *stuck* if it read different values on them,
   and still gave one and the same number throughout.
2. Run the first input again with that switch flipped. If that changes the output, but only in
   elements that the two inputs left alike, or by adding elements, then that part is *dormant*.

A guard such as `where(x > 20, x, softplus(x))` is stuck too, but flipping it changes elements that
do move, so it hides no part of the output.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from pytest_convert.arithmetic import Variant
from pytest_convert.arithmetic.evaluation import Evaluation
from pytest_convert.arithmetic.switches import Switch
from pytest_convert.compare.tolerance import difference
from pytest_convert.core.arrays import Array
from pytest_convert.core.errors import UsageError
from pytest_convert.reference.oracle import Oracle
from pytest_convert.spec.signature import Case

_MOST_FLIPS = 32
"""Each costs a run. The switches that act on an output alone are among a model's last."""


@dataclass(frozen=True)
class Dormant:
    output: int
    switches: Mapping[int, Switch]
    """Those that keep the part silent, by their number in the run."""

    def is_awake(self, run: Evaluation) -> bool:
        for number, stuck in self.switches.items():
            if number >= len(run.switches):
                return False
            now = run.switches[number]
            if now.op != stuck.op or now.position == stuck.position:
                return False
        return True


def watch(oracle: Oracle, case: Case, flipped: Sequence[int] = ()) -> Evaluation | None:
    try:
        arrays = oracle.arrays(case)
    except UsageError:  # With `examples=0`, an input may have no bounds.
        return None
    return oracle.variants.evaluate(arrays, Variant(flipped=tuple(flipped)))


def find(oracle: Oracle, pair: tuple[Case, Case], outputs: Sequence[int]) -> Iterator[Dormant]:
    """The dormant parts of those outputs, each of which the pair moves."""
    first, second = (watch(oracle, case) for case in pair)
    if first is None or second is None:
        return
    stuck = {
        number: one
        for number, (one, other) in enumerate(zip(first.switches, second.switches, strict=False))
        if _is_stuck(one, other)
    }
    explained: set[int] = set()
    for numbers in _flips(stuck):
        if explained.intersection(numbers) or not (flipped := watch(oracle, pair[0], numbers)):
            continue
        runs = first.outputs, second.outputs, flipped.outputs
        for index in outputs:
            if index < min(map(len, runs)) and _wakes(*(run[index] for run in runs)):
                explained.update(numbers)
                yield Dormant(index, {number: stuck[number] for number in numbers})


def _is_stuck(one: Switch, other: Switch) -> bool:
    if one.op != other.op or one.operands == other.operands:
        return False
    return one.position is not None and one.position == other.position


def _flips(stuck: Mapping[int, Switch]) -> Iterator[list[int]]:
    """Each switch alone, and then all that are off together, as `a & b` needs."""
    last = list(stuck)[-_MOST_FLIPS:]
    for number in last:
        yield [number]
    off = [number for number in last if stuck[number].position == 0]
    if len(off) > 1:
        yield off


def _wakes(first: Array, second: Array, flipped: Array) -> bool:
    if flipped.size > max(first.size, second.size):
        return True
    if not first.shape == second.shape == flipped.shape:
        return False
    changed, moving = difference(first, flipped) != 0, difference(first, second) != 0
    return bool(changed.any() and not (changed & moving).any())
