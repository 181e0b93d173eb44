"""What is known about one failure, and the experiments that each question draws on."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial

from pytest_convert.backends.artifact import Artifact, Settings
from pytest_convert.backends.repair import converter_of
from pytest_convert.backends.session import Session
from pytest_convert.backends.target import Target
from pytest_convert.compare.judge import Comparator
from pytest_convert.compare.verdict import Verdict
from pytest_convert.core.arrays import Arrays
from pytest_convert.engine.diagnose.kernels import Kernels
from pytest_convert.engine.job import Job
from pytest_convert.engine.subject import Subject
from pytest_convert.graph import Graph
from pytest_convert.reference.onnx_graph import GraphReference
from pytest_convert.reference.oracle import Oracle
from pytest_convert.reference.shared import SharedOutputs
from pytest_convert.reference.steps import Step
from pytest_convert.search.course import Course
from pytest_convert.search.shrink import Counterexample
from pytest_convert.search.trial import Trial
from pytest_convert.spec.signature import Case


@dataclass(frozen=True)
class Inquiry:
    job: Job
    subject: Subject
    course: Course
    target: Target
    trial: Trial | None
    """None where the target had nothing to load."""
    failures: Mapping[str, Counterexample]

    @property
    def failure(self) -> Counterexample:
        return self.failures[self.target.name]

    @property
    def case(self) -> Case:
        return self.failure.case or self.subject.oracle.signature.example

    @property
    def graph(self) -> Graph:
        assert isinstance(self.subject.graph, Graph)
        return self.subject.graph

    @cached_property
    def expected(self) -> Comparator:
        expected = self.subject.oracle.expected(self.case)
        assert expected is not None
        return expected

    @cached_property
    def values(self) -> Arrays:
        """Every tensor of the graph on the failing input, as ONNX defines it."""
        if self.kernels.at_fault:
            return self.kernels.values
        return self.job.plain.all_values(self.graph, self.expected.arrays)

    @cached_property
    def kernels(self) -> Kernels:
        is_one_call, session = self.one_call is self, None
        if self.one_call is not None and not is_one_call:
            return self.one_call.kernels
        if self.trial is not None:
            session = partial(self.session, self.trial.session.artifact)
        return Kernels(
            self.job.plain,
            self.graph,
            self.expected,
            self.failure.verdict,
            in_reference=is_one_call and isinstance(self.subject.oracle.reference, GraphReference),
            unoptimized=lambda: self.plain if is_one_call else Verdict(),
            target_session=session,
        )

    @cached_property
    def one_call(self) -> Inquiry | None:
        """The failure as one of a single call, which is what finding a node takes.

        Of several steps that is the last, fed the reference's state. None if the target gets that
        right, and so fails only by what its own state has gathered.
        """
        if self.subject.oracle.loop is None:
            return self
        subject, case = _last_step(self.subject, self.case)
        failure, trial = replace(self.failure, case=case), None
        if self.trial is not None and self.failure.case is not None:
            trial = Trial(subject.oracle, self.session(self.trial.session.artifact))
            with trial.session:
                failure = replace(failure, verdict=trial.repeat(case))
        if failure.verdict.ok:
            return None
        return replace(self, subject=subject, trial=trial, failures={self.target.name: failure})

    @cached_property
    def plain(self) -> Verdict:
        """The verdict on the graph in ONNX Runtime, with no optimizer or converter in the way."""
        return self.judge(self.job.plain.session(self.graph))

    def session(self, artifact: Artifact, settings: Settings | None = None) -> Session:
        deployed = {**self.target.deployment.settings, **(settings or {})}
        return Session(self.target, artifact, self.job.cell.device, deployed)

    def prepare(self, graph: Graph) -> Artifact:
        """Another graph, taken the way that the failing one was."""
        catalogue = self.target.repairs
        allowed = [catalogue[name] for name in self.job.repairs(self.target)]
        repairs = [it.name for it in allowed if not it.settings and not it.converter]
        if converter := converter_of(self.failure.repairs, catalogue):
            repairs.append(converter)
        return self.target.prepare(graph, self.job.scratch(), repairs)

    def judge(self, session: Session) -> Verdict:
        with session:
            return Trial(self.subject.oracle, session).repeat(self.case)

    @property
    def failing(self) -> list[Case]:
        return [failure.case for failure in self.failures.values() if failure.case]


def _last_step(subject: Subject, case: Case) -> tuple[Subject, Case]:
    """The subject as a model of one call, with the inputs of that case's last step as a sample."""
    oracle, run = subject.oracle, subject.oracle.reference.run
    assert oracle.loop is not None
    arrays = oracle.arrays(case)
    *_, last = oracle.loop.steps(case, Step(1, arrays, run(arrays)), run)
    call = subject.call.with_sample(last.inputs)
    file = subject.graph if isinstance(subject.graph, Graph) else None
    single = Oracle(oracle.reference, call, oracle.explicit, False, SharedOutputs(), file=file)
    return replace(subject, oracle=single, call=call), call.sample_cases[-1]
