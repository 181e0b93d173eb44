"""Judging one output against a witness."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace

import numpy as np

from pytest_convert.arithmetic import formats
from pytest_convert.arithmetic.evaluation import Survey
from pytest_convert.arithmetic.noise import MARGIN
from pytest_convert.compare import tolerance
from pytest_convert.compare.excuses import Excuses, Findings
from pytest_convert.compare.explicit import Explicit
from pytest_convert.compare.likeness import Rows
from pytest_convert.compare.tolerance import difference
from pytest_convert.compare.verdict import Verdict
from pytest_convert.compare.witness import Witness
from pytest_convert.core.arrays import Array
from pytest_convert.core.results import Stage
from pytest_convert.spec.criteria import Criterion, Unordered

_CLOSE = 0.25
"""The share of the floor from which a margin is worth measuring."""
_RUNS_FOR_A_MARGIN = 3
"""A margin is only reported, and decides no verdict, so a rough measure of the noise will do."""
_CLEARLY = 4
"""A change of this many times the floor is above it even where a neighbour sets the scale."""
_ROUNDINGS_OF_AN_OP = 3 * MARGIN
"""The noise that one op may be given: its own rounding, and the two of an approximated function."""


@dataclass(frozen=True)
class Output:
    """Judges one of a reference's outputs. Its fields are the same for every input."""

    index: int
    name: str
    reference: str
    """The reference's title."""
    survey: Survey
    explicit: Explicit
    narrow: str | None = None
    """The format that the graph computes it in, where that is coarser than the reference's."""
    usual: tolerance.Profile = ()
    held_as: str | None = None
    """The dtype that the graph gives it, where that is a narrower float than the reference's."""
    criterion: Criterion | None = None
    rows: Rows = field(default_factory=Rows)
    step: int | None = None
    """Which step's output it is, counting from 1, where the model is run in steps."""

    @property
    def title(self) -> str:
        return self.name if self.step is None else f"{self.name} at step {self.step}"

    @property
    def unordered(self) -> Unordered | None:
        return self.criterion if isinstance(self.criterion, Unordered) else None

    @property
    def format(self) -> str:
        """The least precise format that it may be computed in."""
        return formats.coarsest([self.survey.coarsest, self.narrow])

    def judge(self, witness: Witness, got: Array, hasty: bool) -> Verdict:
        """The verdict on a target's values for this output.

        `hasty` makes few runs, and none for a visible difference that no decision explains.
        """
        want, decides = witness.evaluation.outputs[self.index], self.survey.decides
        witness = witness.narrowed(self.narrow)
        if (mismatch := self.mismatch(want, got)) is not None:
            if (
                mismatch.stage is Stage.SHAPE
                and decides
                and witness.may_have(self.index, got.shape)
            ):
                return replace(mismatch, undecided={self.index: np.ones((), bool)})
            return mismatch
        if not want.size:
            return Verdict()

        error, floor = difference(want, got), self.floor(want)
        over = np.asarray(error > floor)
        if not over.any():
            return _passing(error, floor)
        stated = self._stated(want) is not None
        if stated and not decides:
            return self.differing(want, got, over, floor)
        excuses = Excuses(witness, self.index, got, error, over, self._format_of(want))
        if hasty and not decides and excuses.visible.any():
            return self.differing(want, got, over, floor)
        if self.survey.coarsest in formats.HALVES:
            witness.try_other_width()
        findings = excuses.glance() if hasty else excuses.find(decides)
        if stated and want.dtype.kind == "f":  # Only a decision or a tie excuses more than that.
            excused = ~findings.wrong if witness.tied else findings.undecided
            findings = Findings(~excused, excused, np.zeros(()))

        allowed = _raised(floor, over, findings.allowed)
        if findings.wrong.any():
            verdict = self.differing(want, got, _placed(findings.wrong, over), allowed)
            if witness.unmeasured:
                advice = "its rounding noise could not be measured, so it may need an `atol`"
                return replace(verdict, cause=f"{verdict.cause}; {advice}")
            return verdict
        if findings.undecided.any():
            return self.undecided(want, got, _placed(findings.undecided, over), allowed)
        return _passing(error, allowed)

    def margin(self, witness: Witness, got: Array) -> float:
        """A pass's share of its tolerance. `judge` stops measuring noise as soon as it passes."""
        want = witness.evaluation.outputs[self.index]
        if want.dtype.kind != "f" or want.shape != got.shape or not want.size:
            return 0.0
        error, allowed = difference(want, got), self.floor(want)
        close = np.asarray(error > _CLOSE * allowed)
        if close.any() and self._stated(want) is None:
            witness = witness.narrowed(self.narrow)
            while witness.runs < _RUNS_FOR_A_MARGIN:
                witness.run_again()
            excuses = Excuses(witness, self.index, got, error, close, self._format_of(want))
            allowed = _raised(allowed, close, excuses.so_far().allowed)
        return min(_passing(error, allowed).used, 1.0)

    def compare_rerun(self, want: Array, got: Array) -> Verdict:
        """Judge one run of the reference against another.

        No noise is measured: if the model is random, that would pass for noise and excuse itself.
        """
        if (mismatch := self.mismatch(want, got)) is not None:
            return mismatch
        allowed = self._stated(want)
        if allowed is None:
            allowed = tolerance.allowance(want) if want.dtype.kind == "f" else np.zeros(())
        over = difference(want, got) > allowed
        return self.differing(want, got, over, allowed) if over.any() else Verdict()

    def misses(self, want: Array, got: Array) -> int:
        """How many values differ visibly."""
        if self.mismatch(want, got) is not None:
            return max(want.size, got.size, 1)
        if want.dtype.kind != "f" or not want.size:
            return int((want != got).sum())
        return int((difference(want, got) > tolerance.cap(want, self._format_of(want))).sum())

    def mismatch(self, want: Array, got: Array) -> Verdict | None:
        dtype = want.dtype if got.dtype.name == self.held_as else got.dtype
        for stage, theirs, ours in (
            (Stage.SHAPE, got.shape, want.shape),
            (Stage.DTYPE, dtype, want.dtype),
        ):
            if theirs != ours:
                cause = (
                    f"output {self.title} has {stage} {theirs}, where {self.reference} has {ours}"
                )
                return Verdict(stage, cause, output=self.index)
        return None

    def differing(
        self, want: Array, got: Array, marked: Array, allowed: Array | float = 0.0
    ) -> Verdict:
        """A failing verdict that counts the marked elements, and describes the worst of them."""
        error = np.where(marked, difference(want, got), -1)
        worst = np.unravel_index(error.argmax(), want.shape)
        place = f" at {[int(i) for i in worst]}" if worst else ""
        cause = (
            f"output {self.title}: {np.count_nonzero(marked)} of {want.size} values differ; "
            f"the worst{place} is {got[worst]!s}, where {self.reference} has {want[worst]!s}"
        )
        limit = float(np.broadcast_to(allowed, want.shape)[worst])
        if limit and want.dtype.kind == "f" and math.isfinite(error[worst]):
            cause += f" (off by {error[worst]:.2g}, allowed {limit:.2g})"
        used = float(error[worst]) / limit if limit else math.inf
        return Verdict(Stage.VALUES, cause, float(error[worst]), used, self.index)

    def undecided(
        self, want: Array, got: Array, marked: Array, allowed: Array | float = 0.0
    ) -> Verdict:
        return replace(self.differing(want, got, marked, allowed), undecided={self.index: marked})

    def least_change(self, values: Array) -> Array:
        """How far some of its values must change before a target could not pass with the old."""
        format = formats.coarsest([values.dtype.name, self.narrow])
        noise = _ROUNDINGS_OF_AN_OP * formats.FORMATS[format].rounding * np.abs(values)
        return np.asarray(np.fmax(_CLEARLY * tolerance.floor(values.ravel(), format), noise))

    def floor(self, want: Array) -> Array:
        """The error that each element may have without its noise being measured."""
        if (stated := self._stated(want)) is not None:
            return stated
        return tolerance.floor(want, formats.coarsest([want.dtype.name, self.narrow]), self.usual)

    def in_floors(self, want: Array, got: Array) -> tuple[float, float]:
        """The largest error, and the largest as a multiple of its floor.

        That multiple is infinite for an output that is not plain float32, unless it is within 1.
        """
        if self.mismatch(want, got) is not None:
            return math.inf, math.inf
        if not want.size:
            return 0.0, 0.0
        found = _passing(difference(want, got), self.floor(want))
        is_plain = self._format_of(want) == want.dtype.name == "float32"
        if found.used > 1 and (not is_plain or self._stated(want) is not None):
            return found.error, math.inf
        return found.error, found.used

    def _stated(self, want: Array) -> Array | None:
        return self.explicit.allowance(self.name, want)

    def _format_of(self, want: Array) -> str:
        return formats.coarsest([want.dtype.name, self.format])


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
