"""A legal evaluation that a target is held to, and how far others like it stray."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from pytest_convert.arithmetic import Variant
from pytest_convert.arithmetic.evaluation import Evaluation
from pytest_convert.compare.tolerance import difference
from pytest_convert.core import progress
from pytest_convert.core.arrays import Array

Evaluate = Callable[[Variant], Evaluation | None]
MOST_RUNS = 48
"""A run flips a close decision about two times in five, so this many miss one flip in 10**10."""
_SCOUT_PAIRS = 3
"""Each pair of scouts moves every value both ways. Several cover more combinations of moves."""
_MERGE_EVERY = 4
"""One run in this many makes close values equal, since rounding can make a tie as well as break
one. The rest part equal values, which is the commoner effect."""
_WIDTH_SLACK = 2
"""A target that is like the run at the other width still has its own rounding on top of that."""


class Spread:
    """What the runs so far have made of one tensor."""

    def __init__(self, want: Array) -> None:
        self.want = want
        self.gap: Array = np.zeros(())
        """Each element's largest finite difference from `want`."""
        self.blown: Array = np.zeros((), bool)
        """Whether it ever differed by a NaN or an infinity."""
        self.other = want
        """For integers, another value that it took."""
        self.many: Array = np.zeros((), bool)
        """For integers, whether it took a third."""
        self.shapes = {want.shape}

    def add(self, values: Array, slack: float = 1) -> None:
        self.shapes.add(values.shape)
        if values.shape != self.want.shape:
            return
        gap = difference(self.want, values)
        if np.isinf(gap.max(initial=0)):
            self.blown = self.blown | np.isinf(gap)
            gap = np.where(np.isinf(gap), 0, gap)
        self.gap = np.maximum(slack * gap, self.gap, dtype=gap.dtype)
        if self.want.dtype.kind != "f":
            self.other = np.where(self.other == self.want, values, self.other)
            self.many = self.many | ((values != self.want) & (values != self.other))

    def spans(self, shape: tuple[int, ...]) -> bool:
        """Whether a shape lies among those that the runs gave."""
        if any(len(seen) != len(shape) for seen in self.shapes):
            return shape in self.shapes
        axes = zip(shape, *self.shapes, strict=True)
        return all(min(seen) <= size <= max(seen) for size, *seen in axes)


class Witness:
    """One legal evaluation, and the spread of runs with noise around it.

    Runs are made only when a difference needs explaining, and they serve every target.
    """

    def __init__(
        self, evaluate: Evaluate, variant: Variant, evaluation: Evaluation, tied: bool = False
    ) -> None:
        self._evaluate, self.variant, self.evaluation = evaluate, variant, evaluation
        self.tied = tied
        """Whether it had to guess how the target ordered some equal values."""
        self.runs = self._failed_runs = 0
        self.overflowed = False
        """Whether the model itself overflows on this input, and so says nothing about it."""
        self.spreads = self._blank()
        """One for each output, and then one for the operand of each ranking that was chosen."""
        self._narrowed: dict[str, Witness] = {}
        self._other_width: Evaluation | None = None

    @property
    def unmeasured(self) -> bool:
        """Whether the model has failed in every run with noise."""
        return 0 < self.runs == self._failed_runs

    def narrowed(self, format: str | None) -> Witness:
        """The same, with the noise of a coarser format."""
        if format is None:
            return self
        if format not in self._narrowed:
            variant = replace(self.variant, narrow=format)
            self._narrowed[format] = Witness(self._evaluate, variant, self.evaluation, self.tied)
        return self._narrowed[format]

    def run_again(self) -> bool:
        """Make one more run with noise. Returns False, and makes none, after `MOST_RUNS`."""
        if self.runs == MOST_RUNS:
            return False
        merges = self.runs % _MERGE_EVERY == _MERGE_EVERY - 1
        variant = replace(self.variant, seed=self.runs, merges=merges, ties="random")
        with progress.doing(f"measuring noise, run {self.runs + 1} of at most {MOST_RUNS}"):
            evaluation = self._add(self.spreads, variant)
        if evaluation is None:
            self._failed_runs += 1
        else:
            self.overflowed |= evaluation.overflowed
        self.runs += 1
        return True

    def may_have(self, index: int, shape: tuple[int, ...]) -> bool:
        """Whether a flipped decision, such as one more box above a threshold, explains a shape."""
        while not self.spreads[index].spans(shape):
            if len(self.scouts[index].shapes) == 1 or not self.run_again():
                return False
        return True

    def try_other_width(self) -> None:
        """Add the run in which 16-bit floats take their other width, and one with noise."""
        if self._other_width is None:
            self._other_width = self._evaluate(replace(self.variant, other_width=True))
            self._add_other_width(self.spreads)
            self.run_again()

    @cached_property
    def scouts(self) -> list[Spread]:
        """The spreads of a few runs with far more noise, which bound what other runs can reach."""
        variants = [
            replace(self.variant, seed=seed, scout=sign, ties="random")
            for seed in range(_SCOUT_PAIRS)
            for sign in (1, -1)
        ]
        variants.append(replace(self.variant, seed=0, scout=1, merges=True))
        spreads = self._blank()
        for number, variant in enumerate(variants, 1):
            with progress.doing(
                f"measuring how far noise can reach, run {number} of {len(variants)}"
            ):
                self._add(spreads, variant)
        self._add_other_width(spreads)
        return spreads

    def _add_other_width(self, spreads: Sequence[Spread]) -> None:
        if self._other_width is not None:
            for spread, values in zip(spreads, self._tensors(self._other_width), strict=False):
                spread.add(values, _WIDTH_SLACK)

    def _blank(self) -> list[Spread]:
        return [Spread(values) for values in self._tensors(self.evaluation)]

    def _add(self, spreads: Sequence[Spread], variant: Variant) -> Evaluation | None:
        if (evaluation := self._evaluate(variant)) is not None:
            for spread, values in zip(spreads, self._tensors(evaluation), strict=False):
                spread.add(values)
        return evaluation

    def _tensors(self, evaluation: Evaluation) -> list[Array]:
        rankings = evaluation.rankings
        chosen = [rankings[n].operand for n in self.variant.choices if n < len(rankings)]
        return [*evaluation.outputs, *chosen]
