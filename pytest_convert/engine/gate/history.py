"""One target of one cell against its record in the baseline."""

from __future__ import annotations

import os
import platform
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pytest_convert.backends.repair import converter_of, select
from pytest_convert.core import cache, progress
from pytest_convert.core.changes import Change, ChangeKind
from pytest_convert.core.results import Outcome, Point, Stage, Status, format_sizes
from pytest_convert.engine.diagnose.cures import Repairs
from pytest_convert.engine.gate import extent, strength
from pytest_convert.engine.gate.baseline import StoredOutcome
from pytest_convert.engine.gate.regression import Regression
from pytest_convert.engine.job import Job
from pytest_convert.engine.subject import Subject
from pytest_convert.search.course import Course
from pytest_convert.search.prior import Prior
from pytest_convert.search.trial import Trial
from pytest_convert.spec.signature import Case
from pytest_convert.spec.tensor import digest

_PASSING_KEPT = 6


@dataclass(frozen=True)
class History:
    job: Job
    subject: Subject
    course: Course
    target: str
    before: StoredOutcome | None

    def prior(self) -> Prior:
        """The recorded inputs that the test still declares."""
        before = self.before
        if before is None:
            return Prior()
        failing = next(iter(self._cases([before.failing])), None)
        stage = Stage(before.stage) if before.stage else None
        return Prior(self._cases(before.passing), failing, stage)

    def record(self, outcome: Outcome, trial: Trial | None) -> StoredOutcome:
        """This run's record, as far as it takes no further run of a failing target."""
        if outcome.stage is None:
            return StoredOutcome("passed", repairs=self._needed(outcome.repairs))
        record = StoredOutcome("failed", outcome.stage, outcome.repairs)
        if trial is None or outcome.sizes is None:
            return record
        record = replace(record, failing=Point(outcome.sizes, outcome.draw or 0, outcome.sample))
        for case in self._cases([record.failing]):
            record = replace(record, checked=self._checked(case))
        return record

    def completed(
        self, record: StoredOutcome, outcome: Outcome, trial: Trial | None
    ) -> StoredOutcome:
        """With the inputs that still pass, and the failure's extent. Only an update needs them."""
        if trial is None or record.failing is None:
            return record
        with progress.doing(f"recording the extent of {self.target}'s failure"):
            return self._with_extent(record, record.failing, outcome, trial)

    def _with_extent(
        self, record: StoredOutcome, failing: Point, outcome: Outcome, trial: Trial
    ) -> StoredOutcome:
        passing: list[Case] = []
        # A damaged process passes and fails by chance.
        if not outcome.flaky and not any(verdict.died for verdict in trial.verdicts.values()):
            passing = [case for case in self.course.bounds if trial.check(case, hasty=True).ok]
            passing += [case for case, verdict in trial.verdicts.items() if verdict.ok]
        kept = list(dict.fromkeys(passing))[:_PASSING_KEPT]
        cases = self._course_and([failing])
        return replace(
            record,
            passing=tuple(Point(case.sizes, case.draw, case.sample) for case in kept),
            extent=extent.survey(trial, cases, outcome.flaky, self._setup(trial)),
        )

    def change(self, outcome: Outcome, now: StoredOutcome, trial: Trial | None) -> Change | None:
        """How the outcome differs from the record, as far as the search has shown."""
        found = self._difference(outcome, now, trial)
        return found and Change(found[0], self.target, found[1])

    def change_of_extent(self, trial: Trial, same_reference: bool) -> Change | None:
        if self.before is None or self.before.extent is None:
            return None
        recorded = self.before.extent.in_order(self.subject.oracle.reference.output_names)
        dims = self.course.space.dims
        cases = self._course_and(extent.point_of(label, dims) for label in recorded.readings)
        same_setup = recorded.setup is not None and recorded.setup == self._setup(trial)
        with progress.doing(f"comparing {self.target}'s failure with the baseline"):
            found = Regression(trial, recorded, same_reference, same_setup).find(cases)
        return found and Change(found[0], self.target, found[1])

    def _setup(self, trial: Trial) -> str | None:
        """A GPU's libraries choose their kernels anew in each process, so it has none."""
        session = trial.session
        if session.target.accelerator or self.job.cell.device != "cpu":
            return None
        processor = np.show_config("dicts")["SIMD Extensions"], platform.machine(), os.cpu_count()
        settings = repr(sorted(session.settings.items()))
        return cache.key(self.job.toolchain.versions, settings, processor)[:16]

    def _needed(self, applied: tuple[str, ...]) -> tuple[str, ...]:
        """A repair is applied wherever it fits. What matters is whether the model needs it."""
        target, before = self.job.target(self.target, self.subject.ranges), self.before
        repairs = Repairs(self.job, self.subject, self.course, target)
        if before and before.status == "passed" and not self.job.config.update_baseline:
            if not self._added(before.repairs, applied):
                return applied
            if repairs.that_pass(before.repairs) is not None:
                return before.repairs
        defaults = select(None, target.repairs)
        if set(applied) <= set(defaults):
            return applied
        unrepaired = repairs.that_pass(defaults)
        return applied if unrepaired is None else unrepaired

    def _added(self, before: Sequence[str], now: Sequence[str]) -> list[str]:
        """The repairs that `now` has over `before`. Those that lead to one converter are one."""
        catalogue = self.job.target(self.target).repairs
        added = [name for name in now if name not in before]
        if converter := converter_of(before, catalogue):
            # That converter also takes the place of what the usual one needs by default.
            same = [it.name for it in catalogue.values() if it.converter == converter or it.default]
            return [name for name in added if name not in same]
        return added

    def _difference_in_repairs(
        self, before: Sequence[str], now: Sequence[str]
    ) -> tuple[ChangeKind, str] | None:
        if more := self._added(before, now):
            return ChangeKind.NEEDS_REPAIR, f"passes only with {', '.join(more)}"
        if fewer := self._added(now, before):
            return ChangeKind.FIXED, f"no longer needs {', '.join(fewer)}"
        return None

    def _difference(
        self, outcome: Outcome, now: StoredOutcome, trial: Trial | None
    ) -> tuple[ChangeKind, str] | None:
        before = self.before
        where = f" at {format_sizes(outcome.sizes)}" if outcome.sizes else ""
        fails = f"fails at stage {outcome.stage}{where}: {outcome.cause}"
        if before is None:
            kind = ChangeKind.NEW_FAILURE if outcome.status is Status.FAILED else ChangeKind.NEW
            return kind, fails if now.stage else "passes"
        failing = self._cases([before.failing])
        if before.failing and not failing:
            return (
                ChangeKind.WEAKER,
                f"it no longer tries {_place(before.failing)}, where it failed",
            )
        is_gone = failing and (now.stage is None or (trial and trial.check(failing[0]).ok))
        if is_gone and before.checked not in (None, self._checked(failing[0])):
            assert before.failing is not None
            place = _place(before.failing)
            return (
                ChangeKind.WEAKER,
                f"it failed at {place}, and the values or tolerance there changed",
            )
        if before.stage is None and now.stage:
            return ChangeKind.BROKE, fails
        if before.stage and now.stage is None:
            return ChangeKind.FIXED, f"passes; it failed at stage {before.stage}"
        if before.stage != now.stage:
            return ChangeKind.WORSE, f"failed at stage {before.stage}, and now {fails}"
        if now.stage is None:
            return self._difference_in_repairs(before.repairs, now.repairs)
        if trial is None:
            return None
        for point in before.passing:
            if not all(trial.check(case).ok for case in self._cases([point])):
                return ChangeKind.WORSE, f"now also fails at {_place(point)}"
        if failing and trial.check(failing[0]).ok:
            return ChangeKind.MOVED, f"passes where it failed, but still {fails}"
        return None

    def _checked(self, case: Case) -> str:
        oracle = self.subject.oracle
        stated = sorted(map(str, strength.tolerances(oracle).values()))
        values = sorted(digest([array]) for array in oracle.arrays(case).values())
        return cache.key(values, stated)[:16]

    def _course_and(self, points: Iterable[Point]) -> Iterable[Case]:
        return dict.fromkeys([*self.course.cases, *self._cases(points)])

    def _cases(self, points: Iterable[Point | None]) -> list[Case]:
        """The recorded inputs that the test still declares."""
        seed, space = self.job.config.seed, self.course.space
        samples, cases = self.subject.oracle.signature.sample_cases, []
        for point in filter(None, points):
            if point.sample is not None:
                cases += [case for case in samples if case.sample == point.sample]
            elif space.allows(point.sizes):  # In the test's order: a formatter may sort the file.
                sizes = {dim: point.sizes[dim] for dim in space.dims}
                cases.append(Case.at(sizes, seed, point.draw))
        return cases


def _place(point: Point) -> str:
    if point.sample is not None:
        return f"sample {point.sample}"
    return format_sizes(point.sizes) or "other values"
