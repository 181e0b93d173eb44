"""Judging one target's outputs on one input. More runs are spent only on a close call."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pytest_convert.arithmetic import Variant, formats
from pytest_convert.compare import ties, tolerance
from pytest_convert.compare.excuses import Excuses, Findings
from pytest_convert.compare.explicit import Explicit
from pytest_convert.compare.tolerance import difference
from pytest_convert.compare.verdict import Verdict
from pytest_convert.compare.witness import Evaluate, Witness
from pytest_convert.reference import Evaluation, Survey
from pytest_convert.results import Stage
from pytest_convert.spec.tensor import Array, Arrays

__all__ = ["Calibration", "Expected", "Output", "Verdict", "difference"]
_CLOSE = 0.25
"""The share of the floor from which a margin is worth measuring."""
_RUNS_FOR_A_MARGIN = 3


@dataclass(frozen=True)
class Output:
    """What holds for one output on every input."""

    name: str
    format: str
    """The least precise format that it may be computed in."""
    narrow: str | None = None
    """That format, where the graph computes in it and the reference does not."""
    usual: tolerance.Profile = ()


@dataclass(frozen=True)
class Calibration:
    """What holds for a reference on every input."""

    title: str
    survey: Survey
    outputs: Sequence[Output]
    explicit: Explicit

    def output(self, index: int) -> Output:
        """Some models give more outputs on some inputs than on the example."""
        if index < len(self.outputs):
            return self.outputs[index]
        return Output(str(index), self.survey.coarsest)


class Expected:
    """The reference's outputs on one input."""

    def __init__(
        self, calibration: Calibration, arrays: Arrays, outputs: list[Array], evaluate: Evaluate
    ) -> None:
        self.arrays, self.outputs = arrays, outputs
        self._calibration, self._evaluate = calibration, evaluate
        self._own = Witness(evaluate, Variant(), Evaluation(outputs))
        self._own_floors: dict[int, Array] = {}

    def judge(self, outputs: Sequence[Array], hasty: bool = False) -> Verdict:
        """`hasty` takes a visible difference for wrong at once, unless a decision could make it."""
        if len(outputs) != len(self.outputs):
            return self._miscounted(outputs)
        if not self._calibration.survey.ranks:
            return self._against(self._own, outputs, hasty)
        if not self._misses(self._own.evaluation, outputs):
            verdict = self._against(self._own, outputs, hasty)
            if verdict.ok:
                return verdict
        witness, on_indices = self._follow_ties(outputs)
        return self._against(witness, outputs, hasty, on_indices)

    def _against(
        self, witness: Witness, outputs: Sequence[Array], hasty: bool, found: Sequence[Verdict] = ()
    ) -> Verdict:
        verdicts = list(found)
        wanted = witness.evaluation.outputs
        # A wrong shape or dtype says more than wrong values in another output, so it comes first.
        for index in sorted(
            range(len(outputs)), key=lambda i: self._mismatch(i, wanted[i], outputs[i]) is None
        ):
            # Once one output is wrong, the noise of the others no longer matters.
            if not any(verdict.wrong for verdict in verdicts):
                verdicts.append(self._judge(witness, index, outputs[index], hasty))
        return _combined(verdicts)

    def margin(self, outputs: Sequence[Array]) -> float:
        """A pass's share of its tolerance. `judge` stops measuring noise as soon as it passes."""
        used = 0.0
        for index, (want, got) in enumerate(zip(self.outputs, outputs, strict=True)):
            if want.dtype.kind != "f" or want.shape != got.shape or not want.size:
                continue
            error, allowed = difference(want, got), self._floor(self._own.evaluation, index)
            close = np.asarray(error > _CLOSE * allowed)
            if close.any() and self._stated(index, want) is None:
                witness = self._own.narrowed(self._calibration.output(index).narrow)
                while witness.runs < _RUNS_FOR_A_MARGIN:
                    witness.run_again()
                excuses = Excuses(witness, index, got, error, close, self._format(index, want))
                allowed = _raised(allowed, close, excuses.so_far().allowed)
            used = max(used, _passing(error, allowed).used)
        return min(used, 1.0)

    def compare_rerun(self, outputs: Sequence[Array]) -> Verdict:
        """Judge the reference against itself. Its noise is no excuse: that is what is in doubt."""
        if len(outputs) != len(self.outputs):
            return self._miscounted(outputs)
        for index, (want, got) in enumerate(zip(self.outputs, outputs, strict=True)):
            if (mismatch := self._mismatch(index, want, got)) is not None:
                return mismatch
            allowed = self._stated(index, want)
            if allowed is None:
                allowed = tolerance.allowance(want) if want.dtype.kind == "f" else np.zeros(())
            error = difference(want, got)
            if (error > allowed).any():
                return self._differing(index, want, got, error > allowed, allowed)
        return Verdict()

    def _judge(self, witness: Witness, index: int, got: Array, hasty: bool) -> Verdict:
        want = witness.evaluation.outputs[index]
        output, survey = self._calibration.output(index), self._calibration.survey
        noisy = witness.narrowed(output.narrow)
        if (mismatch := self._mismatch(index, want, got)) is not None:
            if want.dtype == got.dtype and survey.decides and _may_have(noisy, index, got.shape):
                return replace(mismatch, undecided={index: np.ones((), bool)})
            return mismatch
        if not want.size:
            return Verdict()

        error, floor = difference(want, got), self._floor(witness.evaluation, index)
        over = np.asarray(error > floor)
        if not over.any():
            return _passing(error, floor)
        stated = self._stated(index, want) is not None
        if stated and not survey.decides:
            return self._differing(index, want, got, over, floor)
        excuses = Excuses(noisy, index, got, error, over, self._format(index, want))
        if hasty and not survey.decides and excuses.visible.any():
            return self._differing(index, want, got, over, floor)
        if survey.coarsest in formats.HALVES:
            noisy.try_other_width()
        findings = excuses.find()
        if stated and want.dtype.kind == "f":  # Only a flipped decision excuses more than that.
            findings = Findings(~findings.undecided, findings.undecided, np.zeros(()))

        allowed = _raised(floor, over, findings.allowed)
        if findings.wrong.any():
            return self._differing(index, want, got, _placed(findings.wrong, over), allowed)
        if not findings.undecided.any():
            return _passing(error, allowed)
        undecided = _placed(findings.undecided, over)
        verdict = self._differing(index, want, got, undecided, allowed)
        return replace(verdict, undecided={index: undecided})

    def _follow_ties(self, outputs: Sequence[Array]) -> tuple[Witness, list[Verdict]]:
        """The witness that ranks as the target did, and the verdicts on the target's indices."""
        if self._ranked is None:
            return self._own, []
        choices = ties.shown(self._ranked, outputs)
        for choice in choices:
            if reason := ties.impossible(choice, self._ranked.rankings[choice.ranking]):
                name = self._calibration.output(choice.output).name
                cause = f"output {name} holds indices that no order gives: {reason}"
                return self._own, [Verdict(Stage.VALUES, cause, math.inf, math.inf, choice.output)]
        witness = ties.follow(self._evaluate, choices, lambda other: self._misses(other, outputs))
        if witness is None or len(witness.spreads) != len(outputs) + len(choices):
            return self._own, []
        verdicts = []
        for place, choice in enumerate(choices, len(outputs)):
            index, output = choice.output, self._calibration.output(choice.output)
            want, got = self.outputs[index], outputs[index]
            format = formats.coarsest([output.format, "float32"])
            wrong, undecided = ties.misplaced(
                witness.narrowed(output.narrow), place, choice, format
            )
            if wrong.any() or undecided.any():
                marked = (wrong if wrong.any() else undecided).reshape(got.shape)
                verdict = self._differing(index, want, got, marked, np.zeros(()))
                verdicts.append(replace(verdict, undecided={} if wrong.any() else {index: marked}))
        return witness, verdicts

    @cached_property
    def _ranked(self) -> Evaluation | None:
        """The reference's own run, with its rankings."""
        return self._evaluate(Variant())

    def _misses(self, evaluation: Evaluation, outputs: Sequence[Array]) -> int:
        """How many values differ visibly from an evaluation's."""
        count = 0
        for index, (want, got) in enumerate(zip(evaluation.outputs, outputs, strict=False)):
            if want.shape != got.shape or want.dtype != got.dtype:
                count += max(want.size, got.size, 1)
            elif want.dtype.kind != "f":
                count += int((want != got).sum())
            elif want.size:
                cap = tolerance.cap(want, self._format(index, want))
                count += int((difference(want, got) > cap).sum())
        return count

    def _floor(self, evaluation: Evaluation, index: int) -> Array:
        own = evaluation is self._own.evaluation
        if own and index in self._own_floors:
            return self._own_floors[index]
        want, output = evaluation.outputs[index], self._calibration.output(index)
        floor = self._stated(index, want)
        if floor is None:
            format = formats.coarsest([want.dtype.name, output.narrow])
            floor = tolerance.floor(want, format, output.usual)
        if own:
            self._own_floors[index] = floor
        return floor

    def _stated(self, index: int, want: Array) -> Array | None:
        return self._calibration.explicit.allowance(self._calibration.output(index).name, want)

    def _format(self, index: int, want: Array) -> str:
        return formats.coarsest([want.dtype.name, self._calibration.output(index).format])

    def _miscounted(self, outputs: Sequence[Array]) -> Verdict:
        title = self._calibration.title
        return Verdict(
            Stage.SHAPE, f"{len(outputs)} outputs, where {title} has {len(self.outputs)}"
        )

    def _mismatch(self, index: int, want: Array, got: Array) -> Verdict | None:
        name, title = self._calibration.output(index).name, self._calibration.title
        for stage, theirs, ours in (
            (Stage.SHAPE, got.shape, want.shape),
            (Stage.DTYPE, got.dtype, want.dtype),
        ):
            if theirs != ours:
                cause = f"output {name} has {stage} {theirs}, where {title} has {ours}"
                return Verdict(stage, cause, output=index)
        return None

    def _differing(
        self, index: int, want: Array, got: Array, marked: Array, allowed: Array
    ) -> Verdict:
        error = np.where(marked, difference(want, got), -1)
        worst = np.unravel_index(error.argmax(), want.shape)
        place = f" at {[int(i) for i in worst]}" if worst else ""
        cause = (
            f"output {self._calibration.output(index).name}: {np.count_nonzero(marked)} of "
            f"{want.size} values differ; the worst{place} is {got[worst]!s}, "
            f"where {self._calibration.title} has {want[worst]!s}"
        )
        limit = float(np.broadcast_to(allowed, want.shape)[worst])
        if limit and want.dtype.kind == "f" and math.isfinite(error[worst]):
            cause += f" (off by {error[worst]:.2g}, allowed {limit:.2g})"
        used = float(error[worst]) / limit if limit else math.inf
        return Verdict(Stage.VALUES, cause, float(error[worst]), used, index)


def _may_have(witness: Witness, index: int, shape: tuple[int, ...]) -> bool:
    """Whether a flipped decision, such as one more box above a threshold, explains a shape."""
    while not witness.spreads[index].spans(shape):
        if len(witness.scouts[index].shapes) == 1 or not witness.run_again():
            return False
    return True


def _passing(error: Array, allowed: Array) -> Verdict:
    with np.errstate(all="ignore"):
        used = np.fmax.reduce(error / allowed, axis=None, initial=0)
    return Verdict(error=float(error.max()), used=float(used))


def _raised(floor: Array, over: Array, noise: Array) -> Array:
    """The allowed error of a whole output, given the noise of the elements above the floor."""
    allowed = np.broadcast_to(floor, over.shape).astype(np.result_type(floor, np.float32))
    allowed[over] = np.maximum(allowed[over], noise)
    return allowed


def _placed(marks: Array, over: Array) -> Array:
    """Marks on the elements above the floor, in the shape of the whole output."""
    placed = np.zeros(over.shape, bool)
    placed[over] = marks
    return placed


def _combined(verdicts: Sequence[Verdict]) -> Verdict:
    if wrong := [verdict for verdict in verdicts if verdict.wrong]:
        return wrong[0]
    if open_ones := [verdict for verdict in verdicts if verdict.undecided]:
        marks = {index: mask for v in open_ones for index, mask in v.undecided.items()}
        return replace(open_ones[0], undecided=marks)
    return Verdict(error=max(v.error for v in verdicts), used=max(v.used for v in verdicts))
