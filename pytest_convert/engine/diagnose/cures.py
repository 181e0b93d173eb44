"""A set of repairs that was run and seen to pass, with none in it that can be left out."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from pytest_convert.backends.repair import select
from pytest_convert.backends.target import Target
from pytest_convert.engine.job import Job
from pytest_convert.engine.ladder import Ladder
from pytest_convert.engine.subject import Subject
from pytest_convert.graph import Graph
from pytest_convert.search.course import Course
from pytest_convert.spec.signature import Case

_MOST_BYTES = 2 << 30
"""The weights that may go through the converter to see which repairs can be left out."""


@dataclass(frozen=True)
class Cure:
    repairs: tuple[str, ...] = ()
    untried: tuple[str, ...] = ()
    """Those that might be left out, had the model been small enough to try."""


@dataclass(frozen=True)
class Repairs:
    job: Job
    subject: Subject
    course: Course
    target: Target
    first: Sequence[Case] = ()
    """Inputs that are known to fail, which rule a set out quickest."""

    def cure(self) -> Cure:
        """What to add to the repairs that the test already allows, and that have failed."""
        graph, allowed = self.subject.graph, self.job.repairs(self.target)
        assert isinstance(graph, Graph)
        others = [repair for name, repair in self.target.repairs.items() if name not in allowed]
        if not any(repair.applies(graph.model) for repair in others):
            return Cure()
        # Two inputs rule most sets out, so only the set that is left takes the whole course.
        for course in (self.course.glance(), self.course):
            if (applied := self._applied(self.target.repairs, course)) is None:
                break
            found = self._without_spares(applied, course, failing=allowed)
            if course is self.course or self.pass_with([*found.repairs, *allowed]):
                return Cure(tuple(n for n in found.repairs if n not in allowed), found.untried)
        return Cure()

    def fewest(self, applied: Sequence[str]) -> tuple[str, ...]:
        """Of repairs that pass together, those that are needed."""
        guess = self._without_spares(applied, self.course.glance()).repairs
        if len(guess) == len(applied) or self.pass_with(guess):
            return guess
        return self._without_spares(applied, self.course).repairs

    def pass_with(self, repairs: Collection[str]) -> bool:
        return self._applied(repairs, self.course) is not None

    def _without_spares(
        self, applied: Sequence[str], course: Course, failing: Collection[str] | None = None
    ) -> Cure:
        """Drop each repair that a passing set can do without. `failing` is in every set tried."""
        graph, needed, kept = self.subject.graph, list(applied), set(failing or ())
        attempts = _MOST_BYTES // (graph.size if isinstance(graph, Graph) else 1)
        spares = [
            name for name in applied if name not in (*kept, *select(None, self.target.repairs))
        ]
        for name in spares[:attempts]:
            fewer = kept.union(needed) - {name}
            if (failing is None or fewer != kept) and self._applied(fewer, course) is not None:
                needed.remove(name)
        return Cure(tuple(needed), tuple(spares[attempts:]))

    def _applied(self, repairs: Collection[str], course: Course) -> tuple[str, ...] | None:
        """Which of `repairs` were applied, if the target then passes the course."""
        with contextlib.ExitStack() as sessions:
            allowed = [name for name in self.target.repairs if name in repairs]
            ladder = Ladder(self.job, self.subject, course, self.target, sessions, allowed)
            if trial := ladder.start():
                course.run([trial], self.first)
                ladder.climb()
            passed = ladder.trial is not None and not ladder.trial.failed
            return ladder.trial.session.artifact.repairs if ladder.trial and passed else None
