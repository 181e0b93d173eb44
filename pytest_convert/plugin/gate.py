"""The gate, on the controller: what this run was meant to cover, and writing the baseline."""

from __future__ import annotations

import functools
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from pytest_convert.core import files
from pytest_convert.engine.gate.baseline import Baseline, StoredResult, plain_id
from pytest_convert.engine.gate.summary import Comparison, Scope
from pytest_convert.plugin import ledger, selection
from pytest_convert.plugin.run import Run
from pytest_convert.reports import changes, table


class GateReporter:
    def __init__(self, run: Run, path: Path) -> None:
        self._run, self._path, self._options = run, path, run.toolchain.options
        self._finished: dict[str, str] = {}
        self._collected: set[str] = set()
        self._whole = True

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._whole &= not report.failed

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """Under xdist only the workers collect, and one that crashes tells nothing."""
        if (collected := getattr(node, "workeroutput", {}).get(ledger.COLLECTED_KEY)) is not None:
            self._collected.update(collected)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or not report.passed:
            carried = getattr(report, "convert", {}).get("cells", [])
            # Known failures make pytest call a test skipped, though it ran.
            ran = report.skipped and any(cell["entry"] for cell in carried)
            self._finished[plain_id(report.nodeid)] = "passed" if ran else report.outcome

    def conclude(self, session: pytest.Session, cells: Sequence[table.Cell]) -> dict[str, Any]:
        """Compare, and update the baseline if asked to. Returns the JSON report's `gate`."""
        stopped = session.shouldstop or session.shouldfail or session.exitstatus not in (0, 1, 5)
        self._whole &= not stopped and len(self._finished) >= session.testscollected
        self._collected.update(session.config.stash.get(ledger.COLLECTED, ()))
        collected = set(map(plain_id, self._collected))
        scope = Scope(
            self._finished,
            collected,
            self._options.targets,
            functools.partial(selection.selects_place, self._run),
            self._covers,
            selection.configured(self._run),
            selection.filters(session.config),
        )
        assert self._options.baseline is not None
        comparison = Comparison(self._options.baseline, self._run.toolchain.versions, cells, scope)
        if self._options.update_baseline:
            # Read again, under a lock: another run may have updated its own cells meanwhile.
            with files.locked(self._path.parent):
                saved = Baseline.read(self._path) if self._path.exists() else Baseline(0)
                comparison.updated(saved).write(self._path)
        return comparison.to_json()

    def _covers(self, entry: StoredResult) -> bool:
        return self._whole and selection.selects(self._run, entry, self._finished)

    def lines(self, gate: dict[str, Any]) -> Iterator[table.Entry]:
        if (
            self._options.baseline and self._options.baseline.cells
        ) or not self._options.update_baseline:
            yield from changes.lines(gate)
        if self._options.update_baseline:
            yield table.Entry(f"Accepted, and written to {self._path}")
        elif gate["changes"] or gate["incomplete"]:
            words = [
                "pytest",
                *self._run.config.invocation_params.args,
                "--convert-update-baseline",
            ]
            purpose = "accept these changes"
            if not gate["changes"]:
                purpose = "also gate each failure's extent and each check's strength"
            yield table.Entry(f"To {purpose}: {shlex.join(map(str, words))}")
