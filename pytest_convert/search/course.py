"""Everything that a target must get through to pass: the samples, then the plan."""

from __future__ import annotations

import copy
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from pytest_convert.backends.session import Session
from pytest_convert.core.errors import UsageError
from pytest_convert.core.known import listed
from pytest_convert.engine.job import Job
from pytest_convert.engine.subject import Subject
from pytest_convert.graph import Graph, surgery
from pytest_convert.search.memory import Memory
from pytest_convert.search.plan import Plan, work_of
from pytest_convert.search.response import Response
from pytest_convert.search.trial import Trial, run_cases
from pytest_convert.spec.signature import Case


class Course:
    def __init__(self, job: Job, subject: Subject) -> None:
        options, signature = job.toolchain.options, subject.oracle.signature
        self._oracle, self._progress = subject.oracle, job.cell.progress
        self.space = signature.space.pinned(options.sizes)
        pinned = bool(options.sizes.keys() & self.space.dims.keys()) or options.draw is not None
        # A gate run depends on its baseline alone.
        forgetful = pinned or options.baseline is not None
        self._memory = Memory.of(None if forgetful else options.cache, job.cell.id, job.cell.name)
        numbers = set(subject.oracle.survey.numbers)
        landmarks = set(subject.oracle.survey.landmarks)
        if isinstance(subject.graph, Graph):
            numbers |= subject.graph.numbers()
            landmarks |= surgery.landmarks(subject.graph.model)
        plan = Plan(
            self.space,
            signature.example.sizes,
            numbers,
            functools.partial(work_of, subject.oracle),
            options.seed,
            job.examples,
            self._memory.recall(),
            len(signature.scalable),
            [] if job.examples == 0 else signature.special_draws(landmarks),
        )
        samples = [] if pinned and job.examples != 0 else signature.sample_cases
        essential = [] if job.examples == 0 else plan.essential
        cases = plan.cases() if essential else iter(())
        if options.draw is not None:
            cases = (replace(case, draw=options.draw) for case in essential)
        self.bounds = [*samples, *essential]
        self._least = len(self.bounds)
        self._cases: Iterator[Case] = itertools.chain(samples, cases)
        self._job = job
        # A replay may well ask for the one input on which an output is empty, or does not move.
        self._response = None if pinned else Response(job, subject)
        self._passed: set[str] = set()
        self._oracle.notes += signature.notes

    def run(self, trials: Sequence[Trial], first: Iterable[Case] = ()) -> None:
        """Run each target until it fails.

        The reference alone goes on through the bounds, and until each output has shown something,
        so that an early failure never hides a mistake in the test.
        """

        def wanted(cases: Iterable[Case]) -> Iterator[Case]:
            for count, case in enumerate(cases):
                done = all(trial.failed for trial in trials) and not self._oracle.exercise.vacuous
                if done and count >= self._least:
                    return
                self._progress(f"checking input {count + 1}")
                yield case

        live = [trial for trial in trials if not trial.failed]
        run_cases(self._oracle, live, wanted(itertools.chain(first, self.cases())))
        self._least = 0
        for trial in trials:
            if not trial.verdicts:
                raise UsageError(
                    "the reference rejects every input that was asked for, so none was checked"
                )
            self._check_witnesses(trial)
            trial.finish()
            if not trial.failed:
                self._passed.add(trial.session.target.name)

    def _check_witnesses(self, trial: Trial) -> None:
        """They are beyond what `examples` asked for, so only a failure on one is recorded."""
        if trial.failed or self._response is None:
            return
        aside = Trial(self._oracle, trial.session)
        for case in self._response.witnesses:
            is_declared = case.sample is not None or self.space.allows(case.sizes)
            if is_declared and case not in trial.verdicts:
                aside.check(case)
            if (failing := aside.first_failure) is not None:
                trial.record(failing, aside.verdicts[failing])
                return

    def glance(self) -> Course:
        """Its first two inputs: enough to rule a target out, but never to pass it."""
        short = copy.copy(self)
        short._cases, short._least = itertools.islice(self.cases(), 2), 0
        short._response, short._passed = None, set()
        return short

    def cases(self) -> Iterator[Case]:
        """Its inputs, from the first."""
        self._cases, cases = itertools.tee(self._cases)
        return cases

    def require_substance(self) -> None:
        """Refuse a pass that has not exercised the model."""
        if self._response is None:  # A replay.
            return
        self._oracle.exercise.require_substance()
        if not self._passed or (complaint := self._response.complaint()) is None:
            return
        if not self._fails_anyway():
            raise UsageError(complaint)
        self._oracle.notes.append(complaint)

    def _fails_anyway(self) -> bool:
        """Whether a target has a failure to report, which no marker or baseline may absorb."""
        job = self._job
        if job.toolchain.options.baseline is not None:
            return False
        failed = {target.name for target in job.targets} - self._passed
        for known in job.known:
            failed -= set(listed(known.target) or failed)
        return bool(failed)

    def passes(self, session: Session, first: Iterable[Case] = ()) -> bool:
        with session:
            self.run([trial := Trial(self._oracle, session)], first)
        return not trial.failed

    def remember(self, cases: Iterable[Case | None]) -> None:
        self._memory.keep(case for case in cases if case is not None)
