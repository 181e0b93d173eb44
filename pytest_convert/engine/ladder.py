"""The artifacts that one target tries, from the least repaired up, until one passes."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pytest_convert.backends import placement
from pytest_convert.backends.paddle.repairs import DEFAULT, REPAIRS
from pytest_convert.backends.session import Session
from pytest_convert.backends.target import Artifact, Target
from pytest_convert.core.errors import StageError
from pytest_convert.core.results import Stage
from pytest_convert.engine.job import Job
from pytest_convert.engine.subject import Subject
from pytest_convert.graph import Graph
from pytest_convert.search.course import Course
from pytest_convert.search.trial import Trial


class Ladder:
    def __init__(
        self,
        job: Job,
        subject: Subject,
        course: Course,
        target: Target,
        sessions: contextlib.ExitStack,
        allowed: Sequence[str] | None = None,
    ) -> None:
        self._job, self._subject, self._course, self._target = job, subject, course, target
        self._sessions = sessions
        self._rungs = self._artifacts(job.repairs if allowed is None else allowed)
        self.trial: Trial | None = None
        self.refusal: StageError | None = None
        """Why there is no trial, if there is none."""

    def start(self) -> Trial | None:
        self.trial = next(map(self._open, self._rungs), None)
        return self.trial

    def climb(self) -> None:
        """If no rung passes, the failure that stays is the most repaired graph's own."""
        while self.trial and (failing := self.trial.first_failure):
            artifact = next(self._rungs, None)
            if artifact is None:
                return
            self.trial.session.close()
            self._course.run([trial := self._open(artifact)], [failing])
            if not (trial.failed and artifact.settings):
                self.trial = trial
            if trial.failed:
                trial.session.close()

    def audit(self) -> None:
        if self.trial and not self.trial.failed:
            session = self.trial.session
            try:
                notes = self._target.audit(session, self._subject)
                session.artifact = replace(
                    session.artifact, notes=(*session.artifact.notes, *notes)
                )
            except StageError as error:
                error.repairs, error.tool = session.artifact.repairs, self._target.tool
                if session.device == "cuda" and self._passes_audit_on_cpu(session):
                    error.stage, error.tool = Stage.RUN, self._target.kernels
                    error.cause += ", on CUDA alone"
                self.trial, self.refusal = None, error
                return
            if session.device == "cuda":
                self._prove_placement(self.trial)

    def _passes_audit_on_cpu(self, failed: Session) -> bool:
        with Session(self._target, failed.artifact, "cpu", failed.settings) as session:
            try:
                self._target.audit(session, self._subject)
            except StageError:
                return False
        return True

    def _prove_placement(self, trial: Trial) -> None:
        """The smallest and the largest input, since a graph may take a branch by size."""
        graph = self._subject.graph
        by_size = sorted(trial.ran, key=lambda case: sum(case.sizes.values()))
        inputs = map(trial.oracle.arrays, dict.fromkeys([by_size[0], by_size[-1]]))
        trial.session.close()
        trial.session.placement = placement.prove(
            trial.session, inputs, graph if isinstance(graph, Graph) else None
        )

    def _open(self, artifact: Artifact) -> Trial:
        job, target = self._job, self._target
        session = Session(target, artifact, job.cell.device, job.settings(target))
        return Trial(self._subject.oracle, self._sessions.enter_context(session))

    def _artifacts(self, allowed: Sequence[str]) -> Iterator[Artifact]:
        graph, target = self._subject.graph, self._target
        if target.name in self._subject.artifacts:
            yield self._subject.artifacts[target.name]
        elif not target.reads_onnx:
            try:
                yield target.prepare_module(self._subject, self._job.scratch())
            except StageError as error:
                self.refusal = error
        elif isinstance(graph, Graph):
            yield from self._repaired(graph, allowed if target.converts else ())
        else:
            self.refusal = graph

    def _repaired(self, graph: Graph, allowed: Sequence[str]) -> Iterator[Artifact]:
        """The conversions, and then each of them under each setting that a repair offers."""
        target = self._target
        fitting = [REPAIRS[name] for name in allowed if REPAIRS[name].applies(graph.model)]
        sets = [[name for name in allowed if not REPAIRS[name].settings]]
        if len(allowed) == len(REPAIRS):  # "auto" leaves alone what converts as it is.
            least = [r.name for r in fitting if r.certain or r.name in DEFAULT]
            sets = [least, *sets * any(not r.settings and r.name not in least for r in fitting)]
        made: list[Artifact] = []
        for repairs in sets:
            try:
                made.insert(0, target.prepare(graph, self._job.scratch(), repairs))
                yield made[0]
            except StageError as error:
                self.refusal = error
        own = self._job.settings(target)
        for repair in fitting:
            wanted = repair.settings or {}
            usable = wanted and wanted.keys() <= target.settings.keys() - own.keys()
            for artifact in made if usable else ():
                yield replace(
                    artifact,
                    repairs=(*artifact.repairs, repair.name),
                    notes=(*artifact.notes, f"deploy it with the settings {wanted}"),
                    settings=wanted,
                )
