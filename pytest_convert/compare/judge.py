"""Judging one target's outputs on one input. More runs are spent only on a close call."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from pytest_convert.arithmetic import Variant, formats
from pytest_convert.arithmetic.evaluation import Evaluation
from pytest_convert.compare import rows, ties
from pytest_convert.compare.output import Output
from pytest_convert.compare.verdict import Verdict
from pytest_convert.compare.witness import MOST_RUNS, Evaluate, Witness
from pytest_convert.core.arrays import Array, Arrays
from pytest_convert.core.results import Stage

_RUNS_FOR_NOISE = 4
"""The runs that measure a model's noise if it makes no decision. A flip would need many more."""


class Comparator:
    """Holds the reference's outputs on one input, and judges targets' outputs against them."""

    def __init__(
        self, judges: Sequence[Output], arrays: Arrays, outputs: list[Array], evaluate: Evaluate
    ) -> None:
        """There is one of `judges` for each of `outputs`."""
        self.arrays, self.outputs = arrays, outputs
        self.judges, self._evaluate = judges, evaluate
        self._own = Witness(evaluate, Variant(), Evaluation(outputs))

    def judge(self, outputs: Sequence[Array], hasty: bool = False) -> Verdict:
        if len(outputs) != len(self.outputs):
            return self._miscounted(outputs)
        if not self.judges[0].survey.ranks:
            return self._against(self._own, outputs, hasty)
        if not self._misses(self._own.evaluation, outputs):
            verdict = self._against(self._own, outputs, hasty)
            if verdict.ok:
                return verdict
        witness, on_indices = self._follow_ties(outputs)
        if not on_indices and self._misses(witness.evaluation, outputs):
            guessed = self._follow_rows(witness, outputs)
            if guessed is not None:
                verdict = self._against(guessed, outputs, hasty)
                if not verdict.wrong:
                    return verdict
        return self._against(witness, outputs, hasty, on_indices)

    def margin(self, outputs: Sequence[Array]) -> float:
        """The largest share of its tolerance that a passing output used."""
        return max(judge.margin(self._own, outputs[judge.index]) for judge in self.judges)

    def noise(self, index: int) -> Array:
        """How far legal evaluations move each element of an output."""
        judge = self.judges[index]
        witness = self._own.narrowed(judge.narrow)
        while witness.runs < (MOST_RUNS if judge.survey.decides else _RUNS_FOR_NOISE):
            witness.run_again()
        return witness.spreads[index].gap

    def compare_rerun(self, outputs: Sequence[Array]) -> Verdict:
        """Judge the reference against itself."""
        if len(outputs) != len(self.outputs):
            return self._miscounted(outputs)
        pairs = zip(self.judges, self.outputs, outputs, strict=True)
        return _combined([judge.compare_rerun(want, got) for judge, want, got in pairs])

    def _against(
        self, witness: Witness, outputs: Sequence[Array], hasty: bool, found: Sequence[Verdict] = ()
    ) -> Verdict:
        def fits(judge: Output) -> bool:
            want = witness.evaluation.outputs[judge.index]
            return judge.mismatch(want, outputs[judge.index]) is None

        verdicts = list(found)
        # A wrong shape or dtype says more than wrong values in another output, so it comes first.
        for judge in sorted(self.judges, key=fits):
            if any(verdict.wrong for verdict in verdicts):
                break
            verdicts.append(judge.judge(witness, outputs[judge.index], hasty))
        return _combined(verdicts)

    def _follow_ties(self, outputs: Sequence[Array]) -> tuple[Witness, list[Verdict]]:
        """The witness that ranks as the target did, and the verdicts on the target's indices."""
        if self._ranked is None:
            return self._own, []
        choices = ties.shown(self._ranked, outputs)
        for choice in choices:
            if reason := ties.impossible(choice, self._ranked.rankings[choice.ranking]):
                name = self.judges[choice.output].name
                cause = f"output {name} holds indices that no order gives: {reason}"
                return self._own, [Verdict(Stage.VALUES, cause, math.inf, math.inf, choice.output)]
        witness = ties.follow(self._evaluate, choices, lambda other: self._misses(other, outputs))
        if witness is None or len(witness.spreads) != len(outputs) + len(choices):
            return self._own, []
        verdicts = []
        for place, choice in enumerate(choices, len(outputs)):
            judge = self.judges[choice.output]
            want, got = self.outputs[choice.output], outputs[choice.output]
            wrong, undecided = self._misplaced(witness, place, choice.ranking, judge)
            if wrong.any():
                verdicts.append(judge.differing(want, got, wrong.reshape(got.shape)))
            elif undecided.any():
                verdicts.append(judge.undecided(want, got, undecided.reshape(got.shape)))
        return witness, verdicts

    def _follow_rows(self, witness: Witness, outputs: Sequence[Array]) -> Witness | None:
        """The witness that picks the rows that the target did, if some order picks them."""
        if (indices := rows.guess(self._evaluate, witness, outputs)) is None:
            return None
        number = len(witness.evaluation.rankings) - 1
        variant = replace(witness.variant, choices={**witness.variant.choices, number: indices})
        evaluation = self._evaluate(variant)
        if evaluation is None or number >= len(evaluation.rankings):
            return None
        tied = any(ranking.open for ranking in evaluation.rankings)
        guessed = Witness(self._evaluate, variant, evaluation, tied)
        judge = max(self.judges, key=lambda judge: judge.narrow is not None)
        wrong, undecided = self._misplaced(guessed, len(guessed.spreads) - 1, number, judge)
        return None if wrong.any() or undecided.any() else guessed

    @staticmethod
    def _misplaced(
        witness: Witness, place: int, ranking: int, judge: Output
    ) -> tuple[Array, Array]:
        format = formats.coarsest([judge.format, "float32"])
        return ties.misplaced(witness.narrowed(judge.narrow), place, ranking, format)

    @cached_property
    def _ranked(self) -> Evaluation | None:
        """The reference's own run, with its rankings."""
        return self._evaluate(Variant())

    def _misses(self, evaluation: Evaluation, outputs: Sequence[Array]) -> int:
        pairs = zip(self.judges, evaluation.outputs, outputs, strict=False)
        return sum(judge.misses(want, got) for judge, want, got in pairs)

    def _miscounted(self, outputs: Sequence[Array]) -> Verdict:
        title, count = self.judges[0].reference, len(self.outputs)
        return Verdict(Stage.SHAPE, f"{len(outputs)} outputs, where {title} has {count}")


def _combined(verdicts: Sequence[Verdict]) -> Verdict:
    if wrong := [verdict for verdict in verdicts if verdict.wrong]:
        return wrong[0]
    if open_ones := [verdict for verdict in verdicts if verdict.undecided]:
        marks = {index: mask for v in open_ones for index, mask in v.undecided.items()}
        return replace(open_ones[0], undecided=marks)
    return Verdict(error=max(v.error for v in verdicts), used=max(v.used for v in verdicts))
