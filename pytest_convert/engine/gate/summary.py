"""A whole run against the baseline: what changed, what is missing, and the updated file."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from pytest_convert.core.changes import CellChange, ChangeKind, GateSummary
from pytest_convert.core.results import Result
from pytest_convert.engine.gate.baseline import Baseline, Key, StoredResult, plain_id


@dataclass(frozen=True)
class Scope:
    """What a run was meant to cover. Tests are named as `plain_id` names them."""

    finished: Mapping[str, str]
    """Each test that ran or was skipped, with pytest's outcome."""
    collected: Collection[str]
    """Each test that exists, selected or not."""
    targets: Sequence[str]
    runs_at: Callable[[StoredResult], bool]
    """Whether the run is for this cell's opset, device and exporter."""
    covers: Callable[[StoredResult], bool]
    """Whether the run would have had this cell, had its test been as it was."""
    configured: Mapping[str, Sequence[str]]
    """What the project's configuration selects, for each option that was not typed."""
    filters: Sequence[str]
    """The configuration's own filters of tests."""


@dataclass(frozen=True)
class _Missing:
    """A cell of the baseline, or one of its targets, that the run should have had and did not."""

    cell: StoredResult
    target: str | None
    reason: str

    @property
    def change(self) -> CellChange:
        kind = ChangeKind.MISSING if self.target is None else ChangeKind.WEAKER
        return CellChange(self.cell.id, self.cell.name, kind, self.target, self.reason)


@dataclass(frozen=True)
class Comparison:
    baseline: Baseline
    versions: Mapping[str, str]
    cells: Sequence[Result]
    scope: Scope

    def summary(self) -> GateSummary:
        changes = [
            CellChange(cell.id, cell.name, change.kind, change.target, change.text)
            for cell in self.cells
            for change in cell.changes
        ]
        changes += [missing.change for missing in self._missing()]
        for text in self._narrowed():
            changes.append(CellChange("the configuration", None, ChangeKind.WEAKER, None, text))
        compared = self._produced.keys() & self.baseline.cells.keys()
        recorded = {name for stored in self.baseline.cells.values() for name in stored.targets}
        return GateSummary(
            versions=self._changed_versions(),
            changes=tuple(changes),
            regressions=sum(change.kind.regression for change in changes),
            compared=len(compared),
            not_run=len(self.baseline.cells) - len(compared),
            incomplete=sum(not self.baseline.cells[key].is_complete for key in compared),
            targets_not_run=tuple(sorted(recorded.difference(self.scope.targets))),
        )

    def updated(self, saved: Baseline) -> Baseline:
        """`saved` with this run's cells, and without those that this run should have had."""
        cells = dict(saved.cells)
        for key, cell in self._produced.items():
            assert cell.entry is not None
            cells[key] = StoredResult.from_json(cell.entry)
        for missing in self._missing():
            key = missing.cell.key
            ended = self.scope.finished.get(key[0])
            if missing.target is not None:
                kept = {n: each for n, each in cells[key].targets.items() if n != missing.target}
                cells[key] = replace(cells[key], targets=kept)
            elif ended == "passed" or (ended != "failed" and self.scope.covers(missing.cell)):
                cells.pop(key, None)
        configured = {**saved.configured, **self.scope.configured}
        return Baseline(self.baseline.seed, self.versions, cells, configured, self.scope.filters)

    @cached_property
    def _produced(self) -> dict[Key, Result]:
        """The cells that were judged, and so have an entry for the baseline."""
        return {(plain_id(cell.id), cell.name): cell for cell in self.cells if cell.entry}

    def _changed_versions(self) -> dict[str, tuple[str | None, str | None]]:
        before, now = self.baseline.versions, self.versions
        if not before:  # The baseline is being written for the first time.
            return {}
        return {
            name: (before.get(name), now.get(name))
            for name in {**now, **before}
            if before.get(name) != now.get(name)
        }

    def _missing(self) -> Iterator[_Missing]:
        for key, stored in self.baseline.cells.items():
            targets = [name for name in stored.targets if name in self.scope.targets]
            if key in self._produced:
                for name in targets:
                    if name not in self._produced[key].targets:
                        yield _Missing(stored, name, "its test no longer checks this target")
            elif targets and (reason := self._why_absent(stored)):
                yield _Missing(stored, None, reason)

    def _why_absent(self, stored: StoredResult) -> str | None:
        """Why the run did not produce a cell, or None if it was not meant to."""
        test, _ = stored.key
        if test in self.scope.finished and self.scope.runs_at(stored):
            ended = "was skipped" if self.scope.finished[test] == "skipped" else "ran"
            return f"its test {ended} without producing it"
        if test in self.scope.collected:
            return None
        if renamed := self._renamed(stored.key):
            advice = "if pytest's rootdir moved, give it with --rootdir"
            return f"its test is now named {renamed}: {advice}"
        if self.scope.covers(stored):
            return "its test is gone, or its module skips itself"
        return None

    def _renamed(self, key: Key) -> str | None:
        """The id of a new cell that differs from this one's only by leading folders."""
        for test, name in self._produced.keys() - self.baseline.cells.keys():
            if name == key[1] and (test.endswith(f"/{key[0]}") or key[0].endswith(f"/{test}")):
                return test
        return None

    def _narrowed(self) -> Iterator[str]:
        """The ways in which the project's configuration selects less than it did."""
        for option, now in self.scope.configured.items():
            if lost := [v for v in self.baseline.configured.get(option, ()) if v not in now]:
                yield f"{option} no longer has {', '.join(lost)}"
        if self.baseline.filters is not None and self.baseline.cells.keys() - self._produced.keys():
            for added in self.scope.filters:
                if added not in self.baseline.filters:
                    yield f"addopts has gained {added}, and some cells did not run"
