"""The gate, on the controller: what this run was meant to cover, and writing the baseline."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from pytest_convert import files
from pytest_convert.gate.baseline import Baseline, Entry
from pytest_convert.gate.summary import Comparison, Scope
from pytest_convert.plugin.run import Run
from pytest_convert.reports import changes, table


class GateReporter:
    def __init__(self, run: Run, path: Path) -> None:
        self._run, self._path, self._options = run, path, run.toolchain.options
        self._finished: dict[str, str] = {}
        self._whole = not run.filtered

    def pytest_deselected(self) -> None:
        self._whole = False

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self._whole &= not report.failed

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or not report.passed:
            carried = getattr(report, "convert", {}).get("cells", [])
            # Known failures make pytest call a test skipped, though it ran.
            ran = report.skipped and any(cell["entry"] for cell in carried)
            self._finished[report.nodeid] = "passed" if ran else report.outcome

    def conclude(self, session: pytest.Session, cells: Sequence[table.Cell]) -> dict[str, Any]:
        """Compare, and update the baseline if asked to. Returns the JSON report's `gate`."""
        stopped = session.shouldstop or session.shouldfail or session.exitstatus not in (0, 1, 5)
        self._whole &= not stopped and len(self._finished) >= session.testscollected
        assert self._options.baseline is not None
        scope = Scope(self._finished, self._options.targets, self._covers)
        comparison = Comparison(self._options.baseline, self._run.toolchain.versions, cells, scope)
        if self._options.update_baseline:
            # Read again, under a lock: another run may have updated its own cells meanwhile.
            with files.locked(self._path.parent):
                saved = Baseline.read(self._path) if self._path.exists() else Baseline(0)
                comparison.updated(saved).write(self._path)
        return comparison.to_json()

    def _covers(self, entry: Entry) -> bool:
        run, config = self._run, self._run.config
        if run.opsets and entry.opset and entry.opset not in run.opsets:
            return False
        if not self._whole or entry.device not in run.devices:
            return False
        file = entry.id.partition("::")[0]
        if config.option.pyargs:
            return any(test.partition("::")[0] == file for test in self._finished)
        typed = config.args_source is pytest.Config.ArgsSource.ARGS
        places = [(config.invocation_params.dir / arg).resolve() for arg in config.args]
        if not typed and config.invocation_params.dir == config.rootpath:
            return True
        return any((config.rootpath / file).resolve().is_relative_to(place) for place in places)

    def lines(self, gate: dict[str, Any]) -> Iterator[table.Entry]:
        if (
            self._options.baseline and self._options.baseline.cells
        ) or not self._options.update_baseline:
            yield from changes.lines(gate)
        if self._options.update_baseline:
            yield table.Entry(f"Accepted, and written to {self._path}")
        elif gate["changes"]:
            words = [
                "pytest",
                *self._run.config.invocation_params.args,
                "--convert-update-baseline",
            ]
            yield table.Entry(f"To accept these changes: {shlex.join(map(str, words))}")
