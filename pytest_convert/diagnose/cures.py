"""The smallest set of repairs that was run and seen to pass."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from pytest_convert.errors import StageError
from pytest_convert.graph import Graph
from pytest_convert.job import Job
from pytest_convert.repairs import DEFAULT, REPAIRS
from pytest_convert.search.course import Course
from pytest_convert.spec.signature import Case
from pytest_convert.subject import Subject
from pytest_convert.targets.session import Session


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
        for name in [name for name in applied if name not in (*kept, *DEFAULT)]:
            fewer = [other for other in needed if other != name]
            if (bare or set(fewer) - set(kept)) and self.pass_with([*fewer, *kept]):
                needed = fewer
        return tuple(needed)

    def pass_with(self, repairs: Collection[str]) -> bool:
        return self._applied(repairs) is not None

    def _applied(self, repairs: Collection[str]) -> tuple[str, ...] | None:
        """Which of `repairs` were applied, if the target then passes everything."""
        job, target, graph = self.job, self.job.target(self.target), self.subject.graph
        assert isinstance(graph, Graph)
        try:
            artifact = target.prepare(graph, job.scratch(), [n for n in REPAIRS if n in repairs])
        except StageError:
            return None
        session = Session(target, artifact, job.cell.device, job.settings(target))
        return artifact.repairs if self.course.passes(session, self.first) else None
