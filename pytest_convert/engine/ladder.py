"""The artifacts that one target tries, from the least repaired up, until one passes."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pytest_convert.backends import placement
from pytest_convert.backends.artifact import Artifact, Note, NoteKind, Settings
from pytest_convert.backends.repair import Repair, converter_of
from pytest_convert.backends.session import Session
from pytest_convert.backends.target import Target
from pytest_convert.core import progress
from pytest_convert.core.errors import StageError, UsageError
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
        self._rungs = self._artifacts(job.repairs(target) if allowed is None else allowed)
        self.trial: Trial | None = None
        self.refusal: StageError | None = None
        """Why there is no trial, if there is none."""

    def start(self) -> Trial | None:
        self.trial = next(map(self._open, self._rungs), None)
        return self.trial

    @property
    def needs_the_module(self) -> bool:
        """Whether starting runs the module, so that the reference cannot run meanwhile."""
        return not self._target.reads_onnx

    def load(self) -> None:
        """Start, and wait until the first artifact is loaded."""
        if trial := self.start():
            trial.session.load_ahead()

    def climb(self) -> None:
        """If no rung passes, the failure that stays is the most repaired graph's own."""
        while self.trial and (failing := self.trial.first_failure):
            artifact = next(self._rungs, None)
            if artifact is None:
                return
            self.trial.session.close()
            trial = self._open(artifact)
            self._course.run([trial], [failing])
            if trial.failed and artifact.settings:
                trial.session.close()
            else:
                self.trial = trial

    def audit(self) -> None:
        """Once the outputs agree: the target's own further check, and where its work ran."""
        if self.trial is None or self.trial.failed:
            return
        target, session = self._target, self.trial.session
        try:
            notes = self._audit(session)
        except StageError as error:
            error.repairs, error.tool = session.artifact.repairs, target.tool
            if target.accelerator and self._passes_audit_on_cpu(session):
                error.stage, error.tool = Stage.RUN, target.kernels
                error.cause += f", on {target.accelerator.name} alone"
            self.trial, self.refusal = None, error
            return
        session.artifact = replace(session.artifact, notes=(*session.artifact.notes, *notes))
        self._prove_placement(self.trial)

    def _audit(self, session: Session) -> list[Note]:
        graph, oracle = self._subject.graph, self._subject.oracle
        if not isinstance(graph, Graph):
            return []
        example = functools.partial(oracle.arrays, oracle.signature.example)
        return self._target.audit(
            graph,
            lambda method: session.ask(method, example()),
            lambda: oracle.reference.trained(example()),
        )

    def _passes_audit_on_cpu(self, failed: Session) -> bool:
        settings = self._target.without_accelerator(failed.settings)
        with Session(self._target, failed.artifact, "cpu", settings) as session:
            try:
                self._audit(session)
            except StageError:
                return False
        return True

    def _prove_placement(self, trial: Trial) -> None:
        """On the smallest and the largest input, since a graph may take a branch by size."""
        graph, accelerator = self._subject.graph, self._target.accelerator
        if accelerator is None:
            return
        by_size = sorted(trial.ran, key=lambda case: sum(case.sizes.values()))
        inputs = map(trial.oracle.arrays, dict.fromkeys([by_size[0], by_size[-1]]))
        trial.session.close()
        trial.session.placement = placement.prove(
            trial.session, accelerator, inputs, graph if isinstance(graph, Graph) else None
        )

    def _open(self, artifact: Artifact) -> Trial:
        deployment = self._target.deployment
        session = Session(self._target, artifact, deployment.device, deployment.settings)
        return Trial(self._subject.oracle, self._sessions.enter_context(session))

    def _artifacts(self, allowed: Sequence[str]) -> Iterator[Artifact]:
        graph, target = self._subject.graph, self._target
        if target.name in self._subject.artifacts:
            yield self._subject.artifacts[target.name]
        elif not target.reads_onnx:
            try:
                with progress.doing(f"tracing and converting for {target.title}"):
                    artifact = self._traced()
            except StageError as error:
                self.refusal = error
            else:
                yield artifact
        elif isinstance(graph, Graph):
            yield from self._repaired(graph, [target.repairs[name] for name in allowed])
        else:
            self.refusal = graph

    def _traced(self) -> Artifact:
        exporter = self._subject.exporter
        if exporter is None:
            name = self._target.name
            raise UsageError(f"target {name} converts a module: use it with convert_roundtrip")
        arrays = self._subject.example
        example = {tensor.name: arrays[tensor.name] for tensor in exporter.reference.call.tensors}
        save = functools.partial(exporter.save_trace, arrays)
        return self._target.prepare_trace(save, example, self._job.scratch())

    def _repaired(self, graph: Graph, allowed: Sequence[Repair]) -> Iterator[Artifact]:
        """The conversions, and then each of them under each setting that a repair offers."""
        target = self._target
        fitting = [repair for repair in allowed if repair.applies(graph.model)]
        made: list[Artifact] = []
        sets = self._sets(allowed, fitting)
        for number, repairs in enumerate(sets, 1):
            step = f"converting for {target.title}, attempt {number} of {len(sets)}"
            try:
                with progress.doing(step if target.converts else f"preparing {target.title}"):
                    artifact = target.prepare(graph, self._job.scratch(), repairs)
            except StageError as error:
                self.refusal = error
                continue
            if not isinstance(artifact, Artifact):
                raise target.mistake(f"`prepare` must return an Artifact, not {artifact!r}")
            made.insert(0, artifact)
            yield artifact
        free = target.settings.keys() - target.deployment.settings.keys()
        for repair in fitting:
            if repair.settings and repair.settings.keys() <= free:
                for artifact in made:
                    with contextlib.suppress(StageError):  # The failure without it stays.
                        yield self._under(repair.name, repair.settings, artifact, graph)

    def _under(self, repair: str, settings: Settings, artifact: Artifact, graph: Graph) -> Artifact:
        artifact = self._target.prepare_under(settings, artifact, graph, self._job.scratch())
        note = Note(f"deploy it with the settings {settings}", NoteKind.CAVEAT)
        repairs, notes = (*artifact.repairs, repair), (*artifact.notes, note)
        return replace(artifact, repairs=repairs, notes=notes, settings=settings)

    def _sets(self, allowed: Sequence[Repair], fitting: Sequence[Repair]) -> list[list[str]]:
        """The sets of repairs to convert with. "auto" first tries only what cannot be left out."""
        every = [repair.name for repair in allowed if not repair.settings]
        if len(allowed) < len(self._target.repairs):
            return [every]
        changes = [repair for repair in fitting if not repair.settings]
        least = [repair.name for repair in changes if repair.certain or repair.default]
        if len(least) == len(changes) or converter_of(least, self._target.repairs):
            return [least]
        # A fault that may not be this model's is not named, since its converter is asked for too.
        return [
            least,
            [r.name for r in allowed if r.name in every and r.converter in (None, r.name)],
        ]
