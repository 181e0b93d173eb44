"""Which differences in one output a legal evaluation could make.

An element that is off by more than the floor needs a witness: runs with noise must move it as far.
Then it passes if the difference is small, and is undecided if it is visible. Without a witness it
is wrong. Runs are added until no element is wrong, or until it is clear that some will stay so.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pytest_convert.compare import tolerance
from pytest_convert.compare.witness import Spread, Witness
from pytest_convert.core.arrays import Array

_BORROWED = 16
"""A few runs may move an element little by chance. It may borrow the mean noise of those like it,
up to this many times its own."""
_FLIP_SLACK = 1.25
"""A flipped decision moves an element by a fixed step, and rounding comes on top of that."""
_TIE_SLACK = 4
"""The runs try only some of the orders that ties allow."""
_FEW_FLIPS = 0.25
"""Where more of an integer output's elements flip, that a run gave the same value is chance."""
_SCOUT_AFTER = 8
"""The runs to make before asking the scouts. Rounding alone is nearly always explained sooner."""
_HASTY_RUNS = 5
"""The runs that `glance` makes at most. Shrinking judges many inputs that do fail, and each would
else take every run there is. Five include one that merges close values."""
_MOSTLY = 0.5
"""Where the scouts reach a smaller share of the wrong elements, more runs would be wasted."""
_SCOUTS_MISS, _SCOUTS_MISS_SHARE = 8, 0.1
"""How many flips the scouts may miss by chance, and what share of all flips besides. A decision
among several close values, such as which is the largest, may go one way in every scout."""


@dataclass(frozen=True)
class Findings:
    """For each element above the floor: whether it is wrong or undecided, and its allowed error."""

    wrong: Array
    undecided: Array
    allowed: Array


class Excuses:
    """Holds the elements of one output that are above the floor to a witness's runs."""

    def __init__(
        self, witness: Witness, index: int, got: Array, error: Array, over: Array, format: str
    ) -> None:
        """`over` marks the elements above the floor."""
        self._witness, self._index, self._over = witness, index, over
        self._got, self._error = got[over], error[over]
        self._cap = self._pick(tolerance.cap(witness.evaluation.outputs[index], format))
        self.visible: Array = self._error > self._cap

    def find(self, decides: bool) -> Findings:
        """Add runs until no element is wrong, or until more runs cannot help.

        `decides` says whether the model makes decisions, which noise may flip.
        """
        witness = self._witness
        findings = self.so_far()
        while findings.wrong.any():
            due = witness.runs >= _SCOUT_AFTER or (findings.wrong & self.visible).any()
            if due and self._beyond_scouts(findings.wrong, decides):
                break
            if not witness.run_again():
                break
            findings = self.so_far()
        return findings

    def glance(self) -> Findings:
        """As `find`, but after a few runs what is left counts as wrong."""
        findings = self.so_far()
        while findings.wrong.any() and self._witness.runs < _HASTY_RUNS:
            self._witness.run_again()
            findings = self.so_far()
        return findings

    def so_far(self) -> Findings:
        """The findings from the runs that have been made."""
        spread, error = self._witness.spreads[self._index], self._error
        gap = allowed = self._pick(spread.gap)
        if spread.want.dtype.kind == "f":
            if spread.gap.shape == spread.want.shape:
                borrowed = self._pick(tolerance.alike(spread.gap, np.mean))
                allowed = np.clip(borrowed, gap, _BORROWED * gap)
            allowed = np.minimum(allowed, self._cap)
            passed = error <= allowed
            possible = self.visible & (error <= _FLIP_SLACK * gap)
            # What was only ever NaN or infinite in the runs has no measured noise.
            possible |= self._pick(spread.blown) & (np.isinf(error) | (gap == 0))
        else:
            many = self._pick(spread.many)
            possible = (self._got == self._pick(spread.other)) | (many & (error <= 2 * gap))
            passed = possible & ~self.visible
            if not self._witness.tied and len(error) <= max(1, _FEW_FLIPS * spread.want.size):
                passed |= possible & ~many
        if self._witness.tied:
            possible |= self.visible & (error <= self._reach_of_ties(spread))
            if spread.want.dtype.kind != "f":
                possible |= gap > 0
        # With other shapes about, one element more or less shifts all that follow it.
        if len(spread.shapes) > 1 or self._witness.overflowed:
            possible.fill(True)
        return Findings(~passed & ~possible, ~passed & possible, allowed)

    def _beyond_scouts(self, wrong: Array, decides: bool) -> bool:
        """Whether most wrong elements are out of the reach of far more noise."""
        scouts: Spread = self._witness.scouts[self._index]
        if len(scouts.shapes) > 1:
            return False
        gap = self._pick(scouts.gap)
        if scouts.want.dtype.kind != "f":
            reached = gap > 0
        else:
            reach = self._reach_of_ties(scouts) if self._witness.tied else _FLIP_SLACK * gap
            reached = (self._error <= reach) | self._pick(scouts.blown)
        by_chance = _SCOUTS_MISS + _SCOUTS_MISS_SHARE * np.count_nonzero(self.visible)
        if decides and np.count_nonzero(wrong & ~reached) <= by_chance:
            return False
        return bool(reached[wrong].mean() < _MOSTLY)

    def _reach_of_ties(self, spread: Spread) -> Array:
        """How far a tie may move each element: as far as it has moved any of those like it."""
        return _TIE_SLACK * self._pick(tolerance.alike(spread.gap, np.max))

    def _pick(self, amounts: Array) -> Array:
        return np.asarray(np.broadcast_to(amounts, self._over.shape)[self._over])
