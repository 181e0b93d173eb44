"""One cell against its entry in the baseline."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, replace
from typing import Any

from pytest_convert.diagnose.cures import Repairs
from pytest_convert.gate import fingerprint
from pytest_convert.gate.baseline import Entry, Record
from pytest_convert.job import Job
from pytest_convert.oracle import Oracle
from pytest_convert.results import Change, Kind, Outcome, Point, Result, Status, format_sizes
from pytest_convert.search.course import Course
from pytest_convert.search.shrink import Failure
from pytest_convert.search.trial import Trial
from pytest_convert.spec.signature import Case
from pytest_convert.subject import Subject
from pytest_convert.targets.session import Session

_PASSING_KEPT = 6
_REPEATS = 3


class Gate:
    """Without a baseline there is no history, and every method leaves things as they are."""

    def __init__(self, job: Job, subject: Subject, course: Course) -> None:
        self._job, self._subject, self._course = job, subject, course
        baseline = job.toolchain.options.baseline
        self._active = baseline is not None
        self._entry = baseline.cells.get((job.cell.id, job.cell.name)) if baseline else None
        self._before: Mapping[str, Record] = self._entry.targets if self._entry else {}

    def replay(self, trials: Iterable[Trial]) -> None:
        """Recorded sizes come first, so "fixed" never means that it looked elsewhere."""
        for trial in trials:
            if before := self._before.get(trial.session.target.name):
                for case in self._cases([*before.passing, before.failing]):
                    trial.check(case)

    def known(self, name: str, trial: Trial) -> Failure | None:
        """The recorded failure, if it is the first. It needs no shrinking."""
        case, before = trial.first_failure, self._before.get(name)
        if case is None or before is None or [case] != self._cases([before.failing]):
            return None
        verdict = trial.verdicts[case]
        # A runtime that corrupts its heap fails by the heap's layout, which forked workers share.
        for _ in range(0 if verdict.hung else _REPEATS):
            if verdict.stage != before.stage:
                old = trial.session
                with contextlib.closing(old.target.server(old.device).twin()) as server:
                    new = Session(old.target, old.artifact, old.device, old.settings, server)
                    again = Trial(trial.oracle, new).repeat(case)
                    new.close()
                verdict = verdict if again.ok else again
        return Failure(case, verdict, repairs=trial.session.artifact.repairs)

    def unchanged(self, name: str, failure: Failure) -> bool:
        before = self._before.get(name)
        if before is None or before.stage != failure.verdict.stage:
            return False
        return failure.case is None or [failure.case] == self._cases([before.failing])

    def judge(self, result: Result, trials: Mapping[str, Trial]) -> Result:
        if not self._active:
            return result
        reference, changes = self._reference(self._subject.oracle)
        outcomes, records = {}, dict(self._before)
        for name, outcome in result.targets.items():
            record = self._record(name, outcome, trials.get(name))
            found = list(self._changes(name, outcome, record, trials.get(name)))
            # An entry that still holds stays as it is, so that an update leaves no diff.
            records[name] = record if found or name not in records else records[name]
            regressed = any(change.kind.regression for change in found)
            outcomes[name] = self._accept(outcome, regressed)
            changes += found
        entry = Entry(
            result.id,
            result.name,
            result.opset,
            result.device,
            reference,
            dict(sorted(records.items())),
        )
        accepted = self._job.toolchain.options.update_baseline
        return replace(
            result, targets=outcomes, changes=tuple(changes), accepted=accepted, entry=asdict(entry)
        )

    def _accept(self, outcome: Outcome, regressed: bool) -> Outcome:
        if outcome.status is Status.XPASSED:
            return replace(outcome, status=Status.PASSED)
        if outcome.status is Status.PASSED:
            return outcome
        if regressed and not self._job.toolchain.options.update_baseline:
            return replace(outcome, status=Status.FAILED, reason=None)
        marked = outcome.status is Status.XFAILED
        return (
            outcome if marked else replace(outcome, status=Status.XFAILED, reason="in the baseline")
        )

    def _reference(self, oracle: Oracle) -> tuple[Mapping[str, Any], list[Change]]:
        now = fingerprint.take(oracle)
        if self._entry is None:
            return now, []
        if part := fingerprint.incomparable(self._entry.reference, now):
            return now, [Change(Kind.NOT_COMPARED, None, f"the reference's {part} changed")]
        if how := fingerprint.moved(oracle, self._entry.reference):
            return now, [Change(Kind.REFERENCE_MOVED, None, how)]
        return self._entry.reference, []

    def _record(self, name: str, outcome: Outcome, trial: Trial | None) -> Record:
        if outcome.stage is None:
            return Record("passed", repairs=self._needed(name, outcome.repairs))
        record = Record("failed", str(outcome.stage), outcome.repairs)
        if trial is None or outcome.sizes is None:
            return record
        record = replace(record, failing=Point(outcome.sizes, outcome.draw or 0, outcome.sample))
        if outcome.flaky or any(verdict.died for verdict in trial.verdicts.values()):
            return record  # A damaged process passes and fails by chance.
        passing = [case for case in self._course.bounds if trial.check(case).ok]
        passing += [case for case, verdict in trial.verdicts.items() if verdict.ok]
        kept = list(dict.fromkeys(passing))[:_PASSING_KEPT]
        return replace(record, passing=tuple(Point(c.sizes, c.draw, c.sample) for c in kept))

    def _needed(self, name: str, applied: tuple[str, ...]) -> tuple[str, ...]:
        """A repair is applied wherever it fits. What matters is whether the model needs it."""
        repairs = Repairs(self._job, self._subject, self._course, name)
        before = self._before.get(name)
        if before and before.status == "passed" and not self._job.toolchain.options.update_baseline:
            if set(applied) <= set(before.repairs):
                return applied
            if repairs.pass_with(before.repairs):
                return before.repairs
        return repairs.fewest(applied)

    def _changes(
        self, name: str, outcome: Outcome, now: Record, trial: Trial | None
    ) -> Iterator[Change]:
        before = self._before.get(name)
        where = f" at {format_sizes(outcome.sizes)}" if outcome.sizes else ""
        fails = f"fails at stage {outcome.stage}{where}: {outcome.cause}"
        if before is None:
            failed = outcome.status is Status.FAILED
            yield Change(
                Kind.NEW_FAILURE if failed else Kind.NEW, name, fails if now.stage else "passes"
            )
        elif before.status != now.status:
            fixed = f"passes; it failed at stage {before.stage}"
            yield Change(Kind.BROKE, name, fails) if now.stage else Change(Kind.FIXED, name, fixed)
        elif before.stage != now.stage:
            yield Change(Kind.WORSE, name, f"failed at stage {before.stage}, and now {fails}")
        elif trial and (lost := [c for c in self._cases(before.passing) if not trial.check(c).ok]):
            yield Change(
                Kind.WORSE,
                name,
                f"now also fails at {format_sizes(lost[0].sizes) or 'other values'}",
            )
        elif (
            before.failing
            and trial
            and all(trial.check(c).ok for c in self._cases([before.failing]))
        ):
            yield Change(Kind.MOVED, name, f"passes where it failed, but still {fails}")
        elif not now.stage and (more := [r for r in now.repairs if r not in before.repairs]):
            yield Change(Kind.NEEDS_REPAIR, name, f"passes only with {', '.join(more)}")
        elif not now.stage and (fewer := [r for r in before.repairs if r not in now.repairs]):
            yield Change(Kind.FIXED, name, f"no longer needs {', '.join(fewer)}")

    def _cases(self, points: Iterable[Point | None]) -> list[Case]:
        """The recorded inputs that the test still declares."""
        seed, space = self._job.toolchain.options.seed, self._course.space
        samples, cases = self._subject.oracle.signature.sample_cases, []
        for point in filter(None, points):
            if point.sample is not None:
                cases += [case for case in samples if case.sample == point.sample]
            elif space.allows(point.sizes):  # In the test's order: a formatter may sort the file.
                cases.append(
                    Case.at({dim: point.sizes[dim] for dim in space.dims}, seed, point.draw)
                )
        return cases
