"""What a target's earlier errors, which measured noise has explained, say of its later ones.

A run with noise takes about 20 times as long as a plain one, and a deep model would need some on
every input. But its rounding errors are much alike from input to input. So once noise has explained
an output's error, an error of about that size passes on a heavy input without being measured again.
A fault that is always there is met on the first input, which has no precedent. A later one can hide
only below a quarter of the least visible error, which is as far as a precedent reaches.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from pytest_convert.compare.judge import Comparator
from pytest_convert.compare.verdict import Verdict
from pytest_convert.core.arrays import Array

_ROOM = 4
"""How many times an explained error the next input's may be. The noise itself has a margin of 8."""
_MOST_FLOORS = 16


class Precedents:
    def __init__(self) -> None:
        self._floors: dict[str, float] = {}
        """By output, the error that passes, as a multiple of its floor."""

    def judge(self, expected: Comparator, outputs: Sequence[Array], hasty: bool) -> Verdict:
        judges = expected.judges
        if len(outputs) != len(judges) or any(judge.criterion for judge in judges):
            return expected.judge(outputs, hasty)
        pairs = zip(judges, expected.outputs, outputs, strict=True)
        errors, floors = zip(
            *(judge.in_floors(want, got) for judge, want, got in pairs), strict=True
        )
        named = [(judge.name, each) for judge, each in zip(judges, floors, strict=True)]
        if (used := self._used(named)) <= 1 and not judges[0].survey.ranks:
            return Verdict(error=max(errors), used=used)
        verdict = expected.judge(outputs, hasty)
        if not verdict.ok:
            return verdict
        for name, each in named:
            if 1 < each <= _MOST_FLOORS:
                allowed = min(_ROOM * each, _MOST_FLOORS)
                self._floors[name] = max(allowed, self._floors.get(name, 1))
        return replace(verdict, used=min(verdict.used, self._used(named)))

    def _used(self, named: Sequence[tuple[str, float]]) -> float:
        return max(floors / self._floors.get(name, 1) for name, floors in named)
