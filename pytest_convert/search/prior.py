"""What an earlier run saw of a target, as a baseline hands it to the search."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from pytest_convert.backends.session import Session
from pytest_convert.core.results import Stage
from pytest_convert.search.shrink import Counterexample
from pytest_convert.search.trial import Trial
from pytest_convert.spec.signature import Case

_REPEATS = 3


@dataclass(frozen=True)
class Prior:
    passing: Sequence[Case] = ()
    failing: Case | None = None
    stage: Stage | None = None
    """Where it failed, if it did."""

    def replay(self, trial: Trial) -> None:
        """These inputs come first, so that "fixed" never means that the search looked elsewhere."""
        for case in self.passing:
            trial.check(case)
        if self.failing is not None:
            trial.check(self.failing)

    def counterexample(self, trial: Trial) -> Counterexample | None:
        """The earlier failure, if it is this trial's first. It needs no shrinking."""
        case = trial.first_failure
        if case is None or case != self.failing:
            return None
        verdict = trial.verdicts[case]
        # A runtime that corrupts its heap fails by the heap's layout, which forked workers share.
        for _ in range(_REPEATS):
            if verdict.stage is self.stage or trial.verdicts[case].hung:
                break
            old = trial.session
            with (
                contextlib.closing(old.target.launcher(old.device).twin()) as launcher,
                Session(old.target, old.artifact, old.device, old.settings, launcher) as session,
            ):
                again = Trial(trial.oracle, session).repeat(case)
            if not again.ok:
                verdict = again
        return Counterexample(case, verdict, repairs=trial.session.artifact.repairs)

    def is_same(self, found: Counterexample) -> bool:
        """Whether the target fails just as it did, which needs no new diagnosis."""
        return found.verdict.stage is self.stage and found.case in (None, self.failing)
