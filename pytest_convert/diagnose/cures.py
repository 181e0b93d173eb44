"""The smallest set of repairs that was run and seen to pass."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from pytest_convert.graph import Graph
from pytest_convert.job import Job
from pytest_convert.ladder import Ladder
from pytest_convert.repairs import DEFAULT, REPAIRS
from pytest_convert.search.course import Course
from pytest_convert.spec.signature import Case
from pytest_convert.subject import Subject

_MOST_BYTES = 2 << 30
"""The budget: the weights that all the conversions of one search may go through."""


@dataclass(frozen=True)
class Repairs:
    job: Job
    subject: Subject
    course: Course
    target: str
    first: Sequence[Case] = ()
    """Inputs that are known to fail, which rule a set out quickest."""

    def cure(self) -> tuple[str, ...]:
        """What to add to the repairs that the test already allows."""
        graph, allowed = self.subject.graph, self.job.repairs
        assert isinstance(graph, Graph)
        others = [repair for name, repair in REPAIRS.items() if name not in allowed]
        if not self.job.target(self.target).converts or not any(
            r.applies(graph.model) for r in others
        ):
            return ()
        applied = self._applied(REPAIRS)
        if applied is None:
            return ()
        return tuple(
            name for name in self.fewest(applied, allowed, bare=False) if name not in allowed
        )

    def fewest(
        self, applied: Sequence[str], kept: Collection[str] = (), bare: bool = True
    ) -> tuple[str, ...]:
        """Drop each repair that a passing set can do without. `bare` tries with none at all too."""
        needed = list(applied)
        graph = self.subject.graph
        attempts = _MOST_BYTES // (graph.size if isinstance(graph, Graph) else 1)
        for name in [name for name in applied if name not in (*kept, *DEFAULT)][:attempts]:
            fewer = [other for other in needed if other != name]
            if (bare or set(fewer) - set(kept)) and self.pass_with([*fewer, *kept]):
                needed = fewer
        return tuple(needed)

    def pass_with(self, repairs: Collection[str]) -> bool:
        return self._applied(repairs) is not None

    def _applied(self, repairs: Collection[str]) -> tuple[str, ...] | None:
        """Which of `repairs` were applied, if the target then passes everything."""
        with contextlib.ExitStack() as sessions:
            target, allowed = self.job.target(self.target), [n for n in REPAIRS if n in repairs]
            ladder = Ladder(self.job, self.subject, self.course, target, sessions, allowed)
            if trial := ladder.start():
                self.course.run([trial], self.first)
                ladder.climb()
            passed = ladder.trial is not None and not ladder.trial.failed
            return ladder.trial.session.artifact.repairs if ladder.trial and passed else None
