"""Repairs that were run and seen to pass."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import onnx_ir as ir

from pytest_convert.backends.repair import converter_of
from pytest_convert.backends.target import Target
from pytest_convert.engine.job import Job
from pytest_convert.engine.ladder import Ladder
from pytest_convert.engine.subject import Subject
from pytest_convert.graph import Graph
from pytest_convert.search.course import Course
from pytest_convert.spec.signature import Case


@dataclass(frozen=True)
class Repairs:
    job: Job
    subject: Subject
    course: Course
    target: Target
    first: Sequence[Case] = ()
    """Inputs that are known to fail, which rule a set out quickest."""

    def cure(self, node: ir.Node | None) -> tuple[str, ...]:
        """What to add to the repairs that the test already allows, and that fail at this node."""
        graph, allowed = self.subject.graph, self.job.repairs(self.target)
        assert isinstance(graph, Graph)
        others = [repair for name, repair in self.target.repairs.items() if name not in allowed]
        if not any(repair.applies(graph.model) for repair in others):
            return ()
        applied = self.that_pass(self.target.repairs) or ()
        if converter := converter_of(applied, self.target.repairs):
            applied = tuple(name for name in applied if not self.target.repairs[name].converter)
            if converter != converter_of(self._fitting(allowed, graph), self.target.repairs):
                applied = (self._fault_at(node, converter, graph), *applied)
        return tuple(name for name in applied if name not in allowed)

    def _fitting(self, names: Sequence[str], graph: Graph) -> list[str]:
        return [name for name in names if self.target.repairs[name].applies(graph.model)]

    def _fault_at(self, node: ir.Node | None, converter: str, graph: Graph) -> str:
        """The name of one repair that leads to the converter, since any of them would do."""
        faults = [it for it in self.target.repairs.values() if it.converter == converter]
        names = [it.name for it in faults if node is not None and it.shows_at and it.shows_at(node)]
        names += [it.name for it in faults if it.certain]
        return next(iter(self._fitting(names, graph)), converter)

    def that_pass(self, repairs: Collection[str]) -> tuple[str, ...] | None:
        """Which of `repairs` were applied, if the target then passes the course."""
        with contextlib.ExitStack() as sessions:
            allowed = [name for name in self.target.repairs if name in repairs]
            ladder = Ladder(self.job, self.subject, self.course, self.target, sessions, allowed)
            if trial := ladder.start():
                self.course.run([trial], self.first)
                ladder.climb()
            passed = ladder.trial is not None and not ladder.trial.failed
            return ladder.trial.session.artifact.repairs if ladder.trial and passed else None
