"""Whether a target's greedy decoding would give the reference's tokens.

Each step is fed the reference's token. Up to the first step whose highest score is another one,
that is just what the target would have fed itself.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pytest_convert.core.arrays import Array
from pytest_convert.core.results import Point, Tokens
from pytest_convert.spec.signature import Case


class Decoding:
    def __init__(self) -> None:
        self._steps = 0
        self._differences: list[tuple[int, int, Case]] = []

    def see(self, case: Case, wanted: Sequence[Array], got: Sequence[Array]) -> None:
        """Each holds one array of scores for each step."""
        self._steps = max(self._steps, len(wanted))
        for step, (ours, theirs) in enumerate(zip(wanted, got, strict=False), 1):
            if ours.shape != theirs.shape:
                self._differences.append((step, 0, case))
                return
            if len(rows := np.flatnonzero(ours.argmax(-1) != theirs.argmax(-1))):
                self._differences.append((step, int(rows[0]), case))
                return

    @property
    def tokens(self) -> Tokens | None:
        """None if nothing was decoded."""
        if not self._differences:
            return Tokens(True, self._steps) if self._steps else None
        step, row, case = min(self._differences, key=lambda difference: difference[0])
        return Tokens(False, self._steps, step, row, Point(case.sizes, case.draw, case.sample))
