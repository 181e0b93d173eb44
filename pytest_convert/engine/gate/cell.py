"""One cell against its entry in the baseline."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pytest_convert.core.changes import Change, ChangeKind
from pytest_convert.core.results import Outcome, Result, Status
from pytest_convert.engine.gate import fingerprint
from pytest_convert.engine.gate.baseline import Baseline, StoredOutcome, StoredResult, plain_id
from pytest_convert.engine.gate.cost import Cost
from pytest_convert.engine.gate.history import History
from pytest_convert.engine.gate.strength import Strength, weakenings
from pytest_convert.engine.job import Job
from pytest_convert.engine.subject import Subject
from pytest_convert.graph import Graph
from pytest_convert.search.course import Course
from pytest_convert.search.prior import Prior
from pytest_convert.search.trial import Trial
from pytest_convert.spec.signature import Case

_EXPLAINED_BY_WEAKER = (ChangeKind.FIXED, ChangeKind.BETTER, ChangeKind.MOVED, ChangeKind.WEAKER)


class Gate:
    """It gives the search its recorded inputs, and judges the result.

    Without a baseline there are none, and the result stays as it is.
    """

    def __init__(
        self, job: Job, subject: Subject, course: Course, baseline: Baseline | None
    ) -> None:
        self._job, self._subject, self._course = job, subject, course
        self._active = baseline is not None
        self._updating = job.config.update_baseline
        key = plain_id(job.cell.id), job.cell.name
        self._entry = baseline.cells.get(key) if baseline else None
        self._before: Mapping[str, StoredOutcome] = self._entry.targets if self._entry else {}

    def priors(self) -> dict[str, Prior]:
        """For each target, what the search should know of the baseline."""
        return {name: self._history(name).prior() for name in self._job.target_names}

    def _history(self, target: str) -> History:
        return History(self._job, self._subject, self._course, target, self._before.get(target))

    def judge(self, result: Result, trials: Mapping[str, Trial]) -> Result:
        if not self._active:
            return result
        oracle, old = self._subject.oracle, self._entry
        reference, of_reference = self._reference()
        strength = Strength.of(oracle, self._job.examples, len(self._course.cases))
        cost = self._cost(oracle.signature.example)
        changes = self._with_cost(of_reference, cost, reference)
        weaker = list(weakenings(old.strength, strength, oracle)) if old and old.strength else []
        changes += [Change(ChangeKind.WEAKER, None, how) for how in weaker]

        records, outcomes = dict(self._before), {}
        is_same_check = not of_reference and old is not None and old.strength == strength
        if not is_same_check:  # For a target that does not run now, it would be of another check.
            records = {name: replace(record, extent=None) for name, record in records.items()}
        for name, outcome in result.targets.items():
            history, trial = self._history(name), trials.get(name)
            record = history.record(outcome, trial)
            change = history.change(outcome, record, trial)
            is_settled = change is not None and change.kind.fails_its_test
            if trial and outcome.stage and not is_settled and self._has_same_dims():
                change = _graver(change, history.change_of_extent(trial, not of_reference))
            # A record that still holds stays as it is, so that an update leaves no diff.
            if change or not is_same_check or (record.failing and not records[name].extent):
                records[name] = record
                if self._updating:
                    records[name] = history.completed(record, outcome, trial)
            outcomes[name] = self._accept(outcome, change)
            # Under a weaker check, what looks better may just be out of sight.
            if change and not (weaker and change.kind in _EXPLAINED_BY_WEAKER):
                changes.append(change)

        opset = self._job.cell.opset
        exporter = None if opset is None else self._job.cell.exporter
        test = old.id if old else result.id
        entry = StoredResult(test, result.name, opset, result.device, reference, records)
        return replace(
            result,
            targets=outcomes,
            changes=tuple(changes),
            accepted=self._updating,
            entry=replace(entry, strength=strength, cost=cost, exporter=exporter).to_json(),
        )

    def _has_same_dims(self) -> bool:
        strength = self._entry.strength if self._entry else None
        return strength is not None and strength.dims.keys() == self._course.space.dims.keys()

    def _accept(self, outcome: Outcome, change: Change | None) -> Outcome:
        if outcome.status in (Status.PASSED, Status.XPASSED):
            return replace(outcome, status=Status.PASSED)
        if change and change.kind.fails_its_test and not self._updating:
            return replace(outcome, status=Status.FAILED, reason=None)
        if outcome.status is Status.XFAILED:
            return outcome
        return replace(outcome, status=Status.XFAILED, reason="in the baseline")

    def _reference(self) -> tuple[Mapping[str, Any], Change | None]:
        oracle = self._subject.oracle
        now = fingerprint.take(oracle)
        if self._entry is None:
            return now, None
        if part := fingerprint.incomparable(self._entry.reference, now):
            return now, Change(ChangeKind.NOT_COMPARED, None, f"the reference's {part} changed")
        if how := fingerprint.moved(oracle, self._entry.reference):
            return now, Change(ChangeKind.REFERENCE_MOVED, None, how)
        return self._entry.reference, None

    def _cost(self, case: Case) -> Cost | None:
        graph = self._subject.graph
        if not isinstance(graph, Graph):
            return None
        return Cost.of(self._job.plain, graph, case.sizes, self._subject.oracle.arrays(case))

    def _with_cost(
        self, of_reference: Change | None, cost: Cost | None, reference: Mapping[str, Any]
    ) -> list[Change]:
        """The change of the reference, if any, and whether the graph got much heavier."""
        old, changes = self._entry, [of_reference] if of_reference else []
        if old is None or old.cost is None or cost is None:
            return changes
        space = self._course.space
        if (
            cost.sizes != old.cost.sizes
            and self._subject.oracle.generates
            and space.allows(old.cost.sizes)
        ):
            cost = self._cost(Case.at({dim: old.cost.sizes[dim] for dim in space.dims})) or cost
        if not (growth := "; ".join(cost.growth(old.cost))):
            return changes
        if old.reference.get("weights") == reference["weights"]:
            return [*changes, Change(ChangeKind.HEAVIER, None, growth)]
        # With other weights it may be a larger model, and no fault of the export.
        return [replace(change, text=f"{change.text}, and {growth}") for change in changes]


def _graver(first: Change | None, second: Change | None) -> Change | None:
    if second and (first is None or second.kind.regression):
        return second
    return first
