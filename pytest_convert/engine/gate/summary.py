"""A whole run against the baseline: what changed, what is missing, and the updated file."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from pytest_convert.core.results import ChangeKind
from pytest_convert.engine.gate.baseline import Baseline, Key, StoredResult, plain_id

Cell = Mapping[str, Any]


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
class Comparison:
    baseline: Baseline
    versions: Mapping[str, str]
    cells: Sequence[Cell]
    scope: Scope

    @cached_property
    def _produced(self) -> dict[Key, Cell]:
        return {(plain_id(c["id"]), c["name"]): c for c in self.cells if c["entry"]}

    def _missing(self) -> Iterator[tuple[StoredResult, str | None, str]]:
        produced, scope = self._produced, self.scope
        for key, entry in self.baseline.cells.items():
            test, targets = key[0], [name for name in entry.targets if name in scope.targets]
            if key in produced:
                for name in targets:
                    if name not in produced[key]["targets"]:
                        yield entry, name, "its test no longer checks this target"
            elif targets and test in scope.finished and scope.runs_at(entry):
                ended = "was skipped" if scope.finished[test] == "skipped" else "ran"
                yield entry, None, f"its test {ended} without producing it"
            elif targets and test not in scope.collected and (twin := self._twin(key)):
                how = "if pytest's rootdir moved, give it with --rootdir"
                yield entry, None, f"its test is now named {twin}: {how}"
            elif targets and test not in scope.collected and scope.covers(entry):
                yield entry, None, "its test is gone, or its module skips itself"

    def _twin(self, key: Key) -> str | None:
        """A new cell whose id differs from this one's only by leading folders."""
        for test, name in self._produced.keys() - self.baseline.cells.keys():
            if name == key[1] and (test.endswith(f"/{key[0]}") or key[0].endswith(f"/{test}")):
                return test
        return None

    def _narrowed(self) -> Iterator[str]:
        for option, now in self.scope.configured.items():
            if lost := [v for v in self.baseline.configured.get(option, ()) if v not in now]:
                yield f"{option} no longer has {', '.join(lost)}"
        if self.baseline.filters is not None and self.baseline.cells.keys() - self._produced.keys():
            for added in self.scope.filters:
                if added not in self.baseline.filters:
                    yield f"addopts has gained {added}, and some cells did not run"

    def to_json(self) -> dict[str, Any]:
        changes = [
            {"id": cell["id"], "name": cell["name"], **change}
            for cell in self.cells
            for change in cell["changes"]
        ]
        for entry, target, text in self._missing():
            kind = ChangeKind.MISSING if target is None else ChangeKind.WEAKER
            changes.append(_change(entry.id, entry.name, kind, target, text))
        for text in self._narrowed():
            changes.append(_change("the configuration", None, ChangeKind.WEAKER, None, text))
        before, now = self.baseline.versions, self.versions
        names = [n for n in {**now, **before} if before and before.get(n) != now.get(n)]
        compared = self._produced.keys() & self.baseline.cells.keys()
        recorded = {name for entry in self.baseline.cells.values() for name in entry.targets}
        return {
            "versions": {name: [before.get(name), now.get(name)] for name in names},
            "changes": changes,
            "regressions": sum(ChangeKind(change["kind"]).regression for change in changes),
            "compared": len(compared),
            "not_run": len(self.baseline.cells) - len(compared),
            "incomplete": sum(not self.baseline.cells[key].is_complete for key in compared),
            "targets_not_run": sorted(recorded.difference(self.scope.targets)),
        }

    def updated(self, saved: Baseline) -> Baseline:
        """`saved` with this run's cells, and without those that this run should have had."""
        cells = dict(saved.cells)
        cells |= {
            key: StoredResult.from_json(cell["entry"]) for key, cell in self._produced.items()
        }
        for entry, target, _ in self._missing():
            ended = self.scope.finished.get(entry.key[0])
            if target is not None:
                kept = {n: record for n, record in cells[entry.key].targets.items() if n != target}
                cells[entry.key] = replace(cells[entry.key], targets=kept)
            elif ended == "passed" or (ended != "failed" and self.scope.covers(entry)):
                cells.pop(entry.key, None)
        configured = {**saved.configured, **self.scope.configured}
        return Baseline(self.baseline.seed, self.versions, cells, configured, self.scope.filters)


def _change(
    test: str, name: str | None, kind: ChangeKind, target: str | None, text: str
) -> dict[str, Any]:
    return {"id": test, "name": name, "kind": str(kind), "target": target, "text": text}
