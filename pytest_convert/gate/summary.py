"""A whole run against the baseline: what changed, what is missing, and the updated file."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pytest_convert.gate.baseline import Baseline, Entry, Key
from pytest_convert.results import Kind

Cell = Mapping[str, Any]


@dataclass(frozen=True)
class Scope:
    """What a run was meant to cover."""

    finished: Mapping[str, str]
    """Each test that ran or was skipped, with pytest's outcome."""
    targets: Sequence[str]
    covers: Callable[[Entry], bool]
    """Whether a whole run was asked for that should have produced this cell."""


@dataclass(frozen=True)
class Comparison:
    baseline: Baseline
    versions: Mapping[str, str]
    cells: Sequence[Cell]
    scope: Scope

    @property
    def _produced(self) -> dict[Key, Cell]:
        return {(cell["id"], cell["name"]): cell for cell in self.cells if cell["entry"]}

    def _missing(self) -> Iterator[tuple[Entry, str | None, str]]:
        produced, scope = self._produced, self.scope
        for key, entry in self.baseline.cells.items():
            targets = [name for name in entry.targets if name in scope.targets]
            if key in produced:
                for name in targets:
                    if name not in produced[key]["targets"]:
                        yield entry, name, "its test no longer checks this target"
            elif targets and entry.id in scope.finished:
                ended = "was skipped" if scope.finished[entry.id] == "skipped" else "ran"
                yield entry, None, f"its test {ended} without producing it"
            elif targets and scope.covers(entry):
                yield entry, None, "its test is gone"

    def to_json(self) -> dict[str, Any]:
        changes = [
            {"id": cell["id"], "name": cell["name"], **change}
            for cell in self.cells
            for change in cell["changes"]
        ]
        changes += [
            {"id": e.id, "name": e.name, "kind": str(Kind.MISSING), "target": target, "text": text}
            for e, target, text in self._missing()
        ]
        before, now = self.baseline.versions, self.versions
        names = [n for n in {**now, **before} if before and before.get(n) != now.get(n)]
        compared = len(self._produced.keys() & self.baseline.cells.keys())
        return {
            "versions": {name: [before.get(name), now.get(name)] for name in names},
            "changes": changes,
            "regressions": sum(Kind(change["kind"]).regression for change in changes),
            "compared": compared,
            "not_run": len(self.baseline.cells) - compared,
        }

    def updated(self, saved: Baseline) -> Baseline:
        """`saved` with this run's cells. Only a whole run drops a cell that it did not run."""
        cells = dict(saved.cells)
        cells |= {key: Entry.from_json(cell["entry"]) for key, cell in self._produced.items()}
        for entry, target, _ in self._missing():
            ended = self.scope.finished.get(entry.id)
            if target is not None:
                cells[entry.key].targets.pop(target)  # type: ignore[attr-defined]
            elif ended == "passed" or (ended != "failed" and self.scope.covers(entry)):
                cells.pop(entry.key, None)
        return Baseline(self.baseline.seed, self.versions, cells)
