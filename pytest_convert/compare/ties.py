"""Following a target through the ties of a sort or a top-k.

Where an output holds a ranking's indices, the target's choice is known. It must be one that some
order gives, and the reference is then run again with it, so that all that follows is checked as
usual. Where no output shows the choice, the likeliest orders are tried, and the closest is taken.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pytest_convert.arithmetic import Ties, Variant
from pytest_convert.arithmetic.evaluation import Evaluation
from pytest_convert.arithmetic.ranking import Ranker, Ranking
from pytest_convert.compare import tolerance
from pytest_convert.compare.witness import Evaluate, Witness
from pytest_convert.core.arrays import Array

_OTHER_ORDERS: tuple[Ties, ...] = ("own", "last")
_HOPELESS = 256
"""A pick that is off by this many times the largest noise in its operand needs no more runs."""
_RUNS_BEFORE_GIVING_UP = 2
"""One run may move the operand little by chance."""


@dataclass(frozen=True)
class Choice:
    """The indices that a target gave for a ranking."""

    ranking: int
    output: int
    indices: Array


def shown(own: Evaluation, outputs: Sequence[Array]) -> list[Choice]:
    """The choices in the outputs where the reference has a ranking's indices, or the first few."""
    found: dict[int, Choice] = {}
    for index, (want, got) in enumerate(zip(own.outputs, outputs, strict=True)):
        if want.shape != got.shape or want.dtype != got.dtype or want.dtype.kind == "b":
            continue
        for number, ranking in reversed(list(enumerate(own.rankings))):
            if (leading := _leading(ranking, want.size)) is None:
                continue
            if np.array_equal(leading.ravel(), want.ravel()):
                if number not in found or found[number].indices.size < got.size:
                    found[number] = Choice(number, index, got.reshape(leading.shape))
                break
    return list(found.values())


def impossible(choice: Choice, ranking: Ranking) -> str | None:
    """Why no order gives these indices, whatever the values are."""
    indices, length = choice.indices, ranking.operand.shape[ranking.axis]
    outside = ~((indices >= 0) & (indices < length) & (indices % 1 == 0))
    if outside.any():
        return f"{indices[outside][0]} is no index of the {length} values that it ranks"
    if (np.diff(np.sort(indices, ranking.axis), axis=ranking.axis) == 0).any():
        return "it names one of the ranked values twice"
    return None


def follow(
    evaluate: Evaluate, choices: Sequence[Choice], misses: Callable[[Evaluation], int]
) -> Witness | None:
    """The evaluation that makes these choices, and otherwise comes closest to the target's."""
    known = {choice.ranking: choice.indices.astype(np.int64) for choice in choices}
    variant = Variant(ties="first", choices=known)  # As ONNX defines TopK.
    if (evaluation := evaluate(variant)) is None:
        return None
    tied = any(ranking.open for ranking in evaluation.rankings)
    fewest = misses(evaluation) if tied else 0
    for ties in _OTHER_ORDERS:
        if not fewest:
            break
        other = evaluate(replace(variant, ties=ties))
        if other is None:
            continue
        count = misses(other)
        if count < fewest:
            variant, evaluation, fewest = replace(variant, ties=ties), other, count
    return Witness(evaluate, variant, evaluation, tied)


def misplaced(witness: Witness, place: int, number: int, format: str) -> tuple[Array, Array]:
    """Which indices point at a value that does not belong there, and which are undecided.

    `number` is the ranking's, and `place` is that of its operand among the witness's spreads.
    """
    ranking = witness.evaluation.rankings[number]
    operand, axis, chosen = ranking.operand, ranking.axis, witness.variant.choices[number]
    best = Ranker(Variant(ties="first")).rank(ranking).take(range(chosen.shape[axis]), axis)

    def at(amounts: Array, indices: Array) -> Array:
        return np.take_along_axis(np.broadcast_to(amounts, operand.shape), indices, axis)

    if not ranking.ordered:
        order = np.argsort(at(operand, chosen), axis)
        if ranking.descending:
            order = np.flip(order, axis)
        chosen = np.take_along_axis(chosen, order, axis)
    error = tolerance.difference(at(operand, best), at(operand, chosen))
    spread = witness.spreads[place]
    while True:
        # Two values change places if each moves half the way.
        allowed = 2 * np.maximum(at(spread.gap, best), at(spread.gap, chosen))
        wrong = error > allowed
        if ranking.stable:
            wrong |= (chosen != best) & (allowed == 0)
        hopeless = (
            witness.runs >= _RUNS_BEFORE_GIVING_UP and error.max() >= _HOPELESS * spread.gap.max()
        )
        if not wrong.any() or hopeless or not witness.run_again():
            return wrong, error > 2 * at(tolerance.cap(operand, format), best)


def _leading(ranking: Ranking, size: int) -> Array | None:
    """The first indices of each row, `size` in all."""
    count = ranking.indices.shape[ranking.axis]
    if not 0 < size <= ranking.indices.size or size * count % ranking.indices.size:
        return None
    if size < ranking.indices.size and not ranking.ordered:
        return None
    return ranking.indices.take(range(size * count // ranking.indices.size), ranking.axis)
