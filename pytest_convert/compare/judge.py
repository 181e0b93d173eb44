"""Judging one target's outputs on one input. More runs are spent only on a close call."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from pytest_convert.arithmetic import Variant, formats
from pytest_convert.arithmetic.evaluation import Evaluation
from pytest_convert.compare import likeness, lossy, rows, ties, unordered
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
        self,
        judges: Sequence[Output],
        arrays: Arrays,
        outputs: list[Array],
        evaluate: Evaluate,
        is_ordinary: bool = True,
    ) -> None:
        """There is one of `judges` for each of `outputs`."""
        self.arrays, self.outputs, self.is_ordinary = arrays, outputs, is_ordinary
        self.judges, self._evaluate = judges, evaluate
        self._own = Witness(evaluate, Variant(), Evaluation(outputs))
        self._lossy = [judge for judge in judges if self._is_lossy(judge)]
        self._is_unordered = any(judge.unordered for judge in judges)

    def _is_lossy(self, judge: Output) -> bool:
        """Whether `lossy.judge` has the say on this input, in place of a tolerance."""
        if judge.unordered:
            return judge.unordered.is_lossy and not self.is_ordinary
        return judge.criterion is not None or (judge.explicit.is_lossy and not self.is_ordinary)

    def judge(self, outputs: Sequence[Array], hasty: bool = False) -> Verdict:
        if len(outputs) != len(self.outputs):
            return self._miscounted(outputs)
        verdicts, rest = self._by_criteria(outputs)
        if len(self._lossy) == len(outputs) or any(verdict.wrong for verdict in verdicts):
            return _combined(verdicts)
        verdict = self._by_tolerance(self.arranged(rest), hasty)
        if not verdict.ok and self._is_unordered and self.judges[0].survey.ranks:
            # Tied scores may have picked other rows, which shows only in the order as it came.
            as_it_came = self._by_tolerance(rest, hasty)
            verdict = verdict if as_it_came.wrong else as_it_came
        return _combined([*verdicts, verdict])

    def arranged(self, outputs: Sequence[Array]) -> Sequence[Array]:
        """The outputs, with any unordered detections in the reference's order."""
        if not self._is_unordered or len(outputs) != len(self.outputs):
            return outputs
        return unordered.arranged(self.judges, self.outputs, outputs)

    def _by_criteria(self, outputs: Sequence[Array]) -> tuple[list[Verdict], list[Array]]:
        """The verdicts on the lossy outputs, and the outputs with the reference's for those."""
        verdicts, rest = [], list(outputs)
        for judge in self._lossy:
            want, got = self.outputs[judge.index], outputs[judge.index]
            if judge.unordered and want.ndim == got.ndim and np.isfinite(want).all():
                want = np.zeros(got.shape, want.dtype)  # It may find more detections, or fewer.
            verdicts.append(lossy.judge(judge, want, got, self.is_ordinary))
            rest[judge.index] = self.outputs[judge.index]
        return verdicts, rest

    def _by_tolerance(self, outputs: Sequence[Array], hasty: bool) -> Verdict:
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
        verdicts, rest = self._by_criteria(outputs)
        margins = [judge.margin(self._own, got) for judge, got in self._pairs(self.arranged(rest))]
        return max([*margins, *(verdict.used for verdict in verdicts)])

    def _pairs(self, outputs: Sequence[Array]) -> Iterator[tuple[Output, Array]]:
        return zip(self.judges, outputs, strict=True)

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
        verdicts, rest = self._by_criteria(outputs)
        for judge, got in self._pairs(self.arranged(rest)):
            verdicts.append(judge.compare_rerun(self.outputs[judge.index], got))
        return _combined(verdicts)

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
                name = self.judges[choice.output].title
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
    return Verdict(
        error=max(verdict.error for verdict in verdicts),
        used=max(verdict.used for verdict in verdicts),
        loss=likeness.worst(verdict.loss for verdict in verdicts),
    )
