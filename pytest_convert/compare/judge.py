"""Judging one target's outputs on one input. More runs are spent only on a close call."""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pytest_convert.compare import tolerance
from pytest_convert.errors import StageError
from pytest_convert.reference import Alternative, Reference, Survey
from pytest_convert.results import Stage
from pytest_convert.spec.tensor import Array, Arrays

FEW = 64
"""An output with fewer values says too little about its own noise in one run."""


@dataclass(frozen=True)
class Verdict:
    stage: Stage | None = None
    """Where it failed; None for a pass."""
    cause: str = ""
    error: float = 0.0
    used: float = 0.0
    """The largest error as a share of its tolerance."""
    output: int | None = None
    hung: bool = False
    died: bool = False
    unsteady: bool = False
    """It failed only where the reference's own rounding moves the output about as far."""

    @classmethod
    def of(cls, error: StageError) -> Verdict:
        return cls(error.stage, error.cause, hung=error.hung, died=error.died)

    @property
    def ok(self) -> bool:
        return self.stage is None


@dataclass(frozen=True)
class Calibration:
    """What holds for a reference on every input."""

    survey: Survey
    typical: Sequence[float]
    precise: bool
    explicit: tolerance.Explicit


class Expected:
    """The reference's outputs on one input."""

    def __init__(
        self,
        reference: Reference,
        calibration: Calibration,
        arrays: Arrays,
        outputs: list[Array],
        ordinary: bool,
        reruns: Iterator[list[Array]],
    ) -> None:
        self.arrays, self.outputs = arrays, outputs
        self._reference, self._calibration, self._ordinary = reference, calibration, ordinary
        self._ease = 1
        self._noise: list[list[Array]] = []
        self._reruns = reruns
        self._alternatives: Iterator[Alternative] = iter(())
        if calibration.survey.decides:
            self._alternatives = reference.variants().alternatives(arrays)

    def judge(self, outputs: Sequence[Array]) -> Verdict:
        if len(outputs) != len(self.outputs):
            cause = f"{len(outputs)} outputs, where {self._reference.title} has {len(self.outputs)}"
            return Verdict(Stage.SHAPE, cause)
        verdicts = [self._judge(index, output) for index, output in enumerate(outputs)]
        if failed := [verdict for verdict in verdicts if not verdict.ok]:
            return min(
                failed, key=lambda v: (v.unsteady, list(Stage).index(v.stage or Stage.VALUES))
            )
        return Verdict(error=max(v.error for v in verdicts), used=max(v.used for v in verdicts))

    def margin(self, outputs: Sequence[Array]) -> float:
        """A pass's share of the whole tolerance. `judge` stops measuring noise once it passes."""
        thorough = copy.copy(self)
        thorough._ease = 4
        return thorough.judge(outputs).used

    def compare_rerun(self, outputs: Sequence[Array]) -> Verdict:
        """Judge the reference against itself. Its noise is no excuse: that is what is in doubt."""
        rerun = copy.copy(self)
        rerun._noise, rerun._reruns, rerun._alternatives = [], iter(()), iter(())
        return rerun.judge(outputs)

    def _judge(self, index: int, got: Array) -> Verdict:
        want, names = self.outputs[index], self._reference.output_names
        name = names[index] if index < len(names) else str(index)
        for stage, theirs, ours in (
            (Stage.SHAPE, got.shape, want.shape),
            (Stage.DTYPE, got.dtype, want.dtype),
        ):
            if theirs != ours and not (stage is Stage.SHAPE and self._is_alternative(index, got)):
                cause = f"output {name} has {stage} {theirs}, where {self._reference.title} has"
                return Verdict(stage, f"{cause} {ours}", output=index)
        if got.shape != want.shape or not want.size:
            return Verdict()

        error = difference(want, got)
        allowed = self._calibration.explicit.allowance(name, want)
        excused, noise = np.zeros((), bool), None
        if allowed is None:
            allowed, excused, noise = self._calibrate(index, error)
        if ((error > allowed) & ~excused).any():
            excused = excused | self._flipped(index, got, allowed, (error > allowed) & ~excused)
        if excused.any():
            error = np.where(excused, 0, error)
        with np.errstate(all="ignore"):
            used = np.where(error > 0, error / np.asarray(allowed, np.float64), 0)
        if used.max() <= 1:
            return Verdict(error=float(error.max()), used=float(used.max()))
        worst = np.unravel_index(np.where(used > 1, error, 0).argmax(), want.shape)
        cause = (
            f"output {name}: {np.count_nonzero(used > 1)} of {want.size} values differ; the worst"
            f"{f' at {[int(i) for i in worst]}' if worst else ''} is {got[worst]!s}, "
            f"where {self._reference.title} has {want[worst]!s}"
        )
        if (limit := np.broadcast_to(allowed, want.shape)[worst]) and math.isfinite(error[worst]):
            cause += f" (off by {error[worst]:.2g}, allowed {limit:.2g})"
        reach = 0 if noise is None else tolerance.reach(want, noise, self._typical(index))
        unsteady = bool(((used <= 1) | (error <= reach)).all())
        return Verdict(
            Stage.VALUES, cause, float(error[worst]), float(used.max()), index, unsteady=unsteady
        )

    def _calibrate(self, index: int, error: Array) -> tuple[Any, Array, Array | None]:
        """The allowed error, the elements that cannot be judged on this input, and the noise."""
        want, excused = self.outputs[index], np.zeros((), bool)
        if want.dtype.kind != "f":
            return 0, excused, None
        typical, coarsest = self._typical(index), self._calibration.survey.coarsest
        decides = self._calibration.survey.decides
        allowed = tolerance.allowance(want, None, typical)
        noise = np.zeros(want.shape)
        for count in range(9 if want.size < FEW else 3):
            if not ((error > allowed / self._ease) & ~excused).any():
                break
            self._noise += itertools.islice(self._reruns, count >= len(self._noise))
            rerun = self._noise[count] if count < len(self._noise) else []
            if len(rerun) != len(self.outputs) or rerun[index].shape != want.shape:
                continue
            gap = difference(want, rerun[index])
            noise = np.maximum(noise, gap)
            allowed = tolerance.allowance(want, noise, typical, coarsest)
            if not self._ordinary:
                # Zeros and repeats can leave a model dividing rounding errors by each other.
                # An ordinary input is not excused: at most it is `unsteady`, and another decides.
                excused = excused | tolerance.unstable(want, gap, typical, coarsest)
            elif not decides and (error > tolerance.farthest(want, typical, coarsest)).any():
                break  # No further noise could explain it.
        return allowed, excused, noise

    def _typical(self, index: int) -> float:
        typical = self._calibration.typical
        return typical[index] if index < len(typical) else 0.0

    def _others(self, index: int) -> Iterator[tuple[Array, bool]]:
        self._alternatives, alternatives = itertools.tee(self._alternatives)
        return ((a.outputs[index], a.tied) for a in alternatives if index < len(a.outputs))

    def _is_alternative(self, index: int, got: Array) -> bool:
        """Whether a flipped decision, such as one more box above a threshold, explains a shape."""
        for other, _ in self._others(index):
            if other.shape == got.shape:
                allowed = 0
                if other.dtype.kind == "f":
                    allowed = 4 * tolerance.allowance(other, None, self._typical(index))
                if (difference(other, got) <= allowed).all():
                    return True
        return False

    def _flipped(self, index: int, got: Array, allowed: Any, wrong: Array) -> Array:
        """Which wrong elements are what the reference gives when a close decision flips."""
        want = low = high = self.outputs[index]
        explained = np.zeros(want.shape, bool)
        for count, (other, tied) in enumerate(self._others(index)):
            if other.shape == want.shape:
                explained |= difference(other, got) <= allowed
                if tied:
                    explained |= difference(other, want) > allowed
                elif want.dtype.kind == "f":
                    # Several flips can add up in one value, so anything between them is possible.
                    low, high = np.fmin(low, other), np.fmax(high, other)
                    explained |= (low - allowed <= got) & (got <= high + allowed)
            left = np.count_nonzero(wrong & ~explained)
            if not left or (count >= 7 and 16 < left == np.count_nonzero(wrong)):
                break
        return explained & wrong


def difference(want: Array, got: Array) -> Array:
    """Absolute differences. NaN and infinities are equal to themselves, and far from all else."""
    if want.dtype.kind != "f":
        gap = np.abs(want.astype(np.float64) - got)
        return np.where(want == got, 0, np.maximum(gap, 1))
    with np.errstate(all="ignore"):
        gap = np.abs(np.subtract(want, got, dtype=np.result_type(want, got, np.float32)))
    if math.isfinite(gap.max(initial=0)):
        return np.asarray(gap)
    same = (want == got) | (np.isnan(want) & np.isnan(got))
    return np.where(same, 0, np.where(np.isnan(gap), np.inf, gap))
