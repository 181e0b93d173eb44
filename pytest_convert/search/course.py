"""Everything that a target must get through to pass: the samples, then the plan."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from pytest_convert.backends.session import Session
from pytest_convert.core import progress
from pytest_convert.core.errors import UsageError
from pytest_convert.core.phrases import Message
from pytest_convert.core.results import Sizes
from pytest_convert.graph import Graph, surgery
from pytest_convert.reference.oracle import Oracle
from pytest_convert.search.memory import Memory
from pytest_convert.search.plan import Plan, work_of
from pytest_convert.search.response import Response
from pytest_convert.search.trial import Trial, run_cases
from pytest_convert.spec.signature import Case
from pytest_convert.spec.tensor import at


@dataclass(frozen=True)
class Brief:
    """What a search was asked for."""

    seed: int
    examples: int | None
    sizes: Sizes
    draw: int | None
    """With `sizes`, what a replay pins."""
    memory: Memory


class Course:
    def __init__(
        self, brief: Brief, oracle: Oracle, graph: Graph | None, original: Graph | None
    ) -> None:
        """`graph` is what the targets get, and `original` what a simplifier made it from."""
        signature = oracle.signature
        self._oracle, self.seed = oracle, brief.seed
        self.space = signature.space.pinned(brief.sizes)
        is_replay = bool(brief.sizes.keys() & self.space.dims.keys()) or brief.draw is not None
        self._memory = Memory(None) if is_replay else brief.memory
        plan = self._plan(brief, graph)
        samples, essential = signature.sample_cases, []
        cases: Iterator[Case] = iter(())
        if oracle.generates:
            essential, cases = plan.essential, plan.cases()
            if is_replay:
                samples = []
        if brief.draw is not None:
            cases = (replace(case, draw=brief.draw) for case in essential)
        self.bounds = [*samples, *essential]
        self._least = len(self.bounds)
        self._planned = itertools.chain(samples, cases)
        # A replay may well ask for the one input on which an output is empty, or does not move.
        self._response = None if is_replay else Response(oracle, original or graph, brief.seed)
        self.passed: set[str] = set()
        """The targets that have got through it."""
        oracle.notes += signature.notes

    def _plan(self, brief: Brief, graph: Graph | None) -> Plan:
        oracle, signature = self._oracle, self._oracle.signature
        numbers, landmarks = set(oracle.survey.numbers), set(oracle.survey.landmarks)
        if graph is not None:
            numbers |= graph.numbers()
            landmarks |= surgery.landmarks(graph.model)
        return Plan(
            self.space,
            signature.example.sizes,
            numbers,
            functools.partial(work_of, oracle),
            brief.seed,
            brief.examples,
            self._memory.recall(),
            len(signature.scalable),
            signature.special_draws(landmarks) if oracle.generates else [],
            has_steps=oracle.loop is not None,
        )

    def work_ahead(self, until: Callable[[], bool]) -> None:
        """Compute the reference's first answers, as far as there is room to keep them."""
        for number, case in enumerate(self.cases, 1):
            if until() or not self._oracle.has_room:
                return
            with progress.doing(f"input {number} of {len(self.cases)}{at(case.sizes)}"):
                self._oracle.compute_ahead(case)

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
                yield case

        live = [trial for trial in trials if not trial.failed]
        cases = [*first, *self.cases]
        run_cases(self._oracle, live, wanted(cases), total=len(cases))
        self._least = 0
        for trial in trials:
            if not trial.verdicts:
                raise UsageError(
                    "the reference rejects every input that was asked for, so none was checked"
                )
            self._check_witnesses(trial)
            trial.finish()
            if not trial.failed:
                self.passed.add(trial.session.target.name)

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

    @functools.cached_property
    def cases(self) -> list[Case]:
        return list(self._planned)

    def complaint(self) -> Message | None:
        """Why the passes so far mean nothing, if the inputs have not exercised the model."""
        if self._response is None:  # A replay.
            return None
        self._oracle.exercise.require_substance()
        if not self.passed:
            return None
        self._oracle.caveats += self._response.caveats()
        return self._response.complaint()

    def passes(self, session: Session, first: Iterable[Case] = ()) -> bool:
        with session:
            self.run([trial := Trial(self._oracle, session)], first)
        return not trial.failed

    def remember(self, cases: Iterable[Case | None]) -> None:
        self._memory.keep(case for case in cases if case is not None)
