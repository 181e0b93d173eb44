"""Everything that a target must get through to pass: the samples, then the plan."""

from __future__ import annotations

import copy
import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from pytest_convert.errors import UsageError
from pytest_convert.graph import Graph
from pytest_convert.job import Job
from pytest_convert.search.memory import Memory
from pytest_convert.search.plan import Plan, work_of
from pytest_convert.search.trial import Trial, run_cases
from pytest_convert.spec.signature import Case
from pytest_convert.subject import Subject
from pytest_convert.targets.session import Session


class Course:
    def __init__(self, job: Job, subject: Subject) -> None:
        options, signature = job.toolchain.options, subject.oracle.signature
        self._oracle, self._progress = subject.oracle, job.cell.progress
        self.space = signature.space.pinned(options.sizes)
        pinned = bool(options.sizes.keys() & self.space.dims.keys()) or options.draw is not None
        # A gate run depends on its baseline alone.
        forgetful = pinned or options.baseline is not None
        self._memory = Memory.of(None if forgetful else options.cache, job.cell.id, job.cell.name)
        numbers = subject.graph.numbers() if isinstance(subject.graph, Graph) else set()
        plan = Plan(
            self.space,
            signature.example.sizes,
            numbers,
            functools.partial(work_of, subject.oracle),
            options.seed,
            job.examples,
            self._memory.recall(),
            len(signature.scalable),
        )
        samples = [] if pinned and job.examples != 0 else signature.sample_cases
        essential = [] if job.examples == 0 else plan.essential
        cases = plan.cases() if essential else iter(())
        if options.draw is not None:
            cases = (replace(case, draw=options.draw) for case in essential)
        self.bounds = [*samples, *essential]
        self._least, self._pinned = len(self.bounds), pinned
        self._cases: Iterator[Case] = itertools.chain(samples, cases)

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
        run_cases(self._oracle, live, wanted(itertools.chain(first, self._again())))
        self._least = 0
        for trial in trials:
            if not trial.verdicts:
                raise UsageError(
                    "the reference rejects every input that was asked for, so none was checked"
                )
            trial.finish()

    def glance(self) -> Course:
        """Its first two inputs: enough to rule a target out, but never to pass it."""
        short = copy.copy(self)
        short._cases, short._least = itertools.islice(self._again(), 2), 0
        return short

    def _again(self) -> Iterator[Case]:
        self._cases, cases = itertools.tee(self._cases)
        return cases

    def require_substance(self) -> None:
        """A replay may well ask for the one size at which an output is empty."""
        if not self._pinned:
            self._oracle.exercise.require_substance()

    def passes(self, session: Session, first: Iterable[Case] = ()) -> bool:
        with session:
            self.run([trial := Trial(self._oracle, session)], first)
        return not trial.failed

    def remember(self, cases: Iterable[Case | None]) -> None:
        self._memory.keep(case for case in cases if case is not None)
