"""Collects the cells on the controller, and writes the header, the table and the reports."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from pytest_convert.core.changes import GateSummary
from pytest_convert.core.errors import UsageError
from pytest_convert.core.results import Result, Status
from pytest_convert.plugin import ledger
from pytest_convert.plugin.run import Run
from pytest_convert.reports import document, github, html, passes, table
from pytest_convert.reports.document import Report
from pytest_convert.reports.text import StyledText

_COLOURS = {
    Status.PASSED: "green",
    Status.FAILED: "red",
    Status.XPASSED: "red",
    Status.XFAILED: "yellow",
}


class Reporter:
    def __init__(self, run: Run) -> None:
        self._run, self._options = run, run.toolchain.config
        self._tests: dict[str, list[Result]] = {}
        self._failed: set[str] = set()
        self._dims: set[str] = set()
        self._problems: list[str] = []
        self._report: Report | None = None
        self._header_done = run.config.getoption("no_header", False)
        self._gate = None
        if run.baseline_path is not None and not run.config.option.collectonly:
            from pytest_convert.plugin.gate import GateReporter

            self._gate = GateReporter(run, run.baseline_path)
            run.config.pluginmanager.register(self._gate, "convert-gate")

    def pytest_report_collectionfinish(self) -> list[str]:
        """Print the header now, if the plugin was activated only during collection."""
        return [] if self._header_done else self.pytest_report_header()

    def pytest_report_header(self) -> list[str]:
        self._header_done = True
        lines = [table.provenance("convert", self._options.seed, self._run.toolchain.versions)]
        return lines + [f"convert: no CUDA for {line}" for line in self._run.without_cuda]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self._failed.add(report.nodeid)
        if (carried := ledger.carried_by(report)) is not None:
            self._tests[report.nodeid] = carried.results
            self._dims.update(carried.dims)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not (self._tests or self._gate or self._run.report or self._run.page):
            return
        # In one order, whichever xdist worker finished first.
        cells = [cell for cells in self._tests.values() for cell in cells]
        cells.sort(key=lambda cell: (table.row_of(cell), cell.device, cell.opset or 0))
        if session.exitstatus == pytest.ExitCode.OK and cells:
            self._problems += self._unmet(cells)
        gate = None
        try:
            gate = self._conclude_gate(session, cells)
            self._write(self._make_report(session, cells, gate))
        except (OSError, UsageError) as error:
            self._problems.append(f"cannot write the baseline or a report: {error}")
        self._report = self._make_report(session, cells, gate)
        session.exitstatus = self._exit_status(session)

    def _unmet(self, cells: Sequence[Result]) -> Iterator[str]:
        """What the command line asked for and no cell did. A green run would be a false pass."""
        judged = {
            cell.device
            for cell in cells
            if any(outcome.status is not Status.SKIPPED for outcome in cell.targets.values())
        }
        if not self._run.config.getoption("lf", None):  # The last failures may be on one device.
            for device in self._run.requested or ():
                if device != "auto" and device not in judged:
                    yield f"no cell ran on device {device}: select tests that allow it, or drop it"
        for dim in self._options.sizes.keys() - self._dims:
            known = ", ".join(sorted(self._dims)) or "none"
            yield f"--convert-sizes: unknown dim {dim!r}; the tests that ran have {known}"

    def _conclude_gate(
        self, session: pytest.Session, cells: Sequence[Result]
    ) -> GateSummary | None:
        """Compare with the baseline, if there is one, and fail the run on a regression."""
        if self._gate is None:
            return None
        gate = self._gate.conclude(session, cells)
        if gate.regressions and not self._options.update_baseline:
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
        return gate

    def _exit_status(self, session: pytest.Session) -> int:
        if self._problems and session.exitstatus == pytest.ExitCode.OK:
            return pytest.ExitCode.USAGE_ERROR
        return session.exitstatus

    def _make_report(
        self, session: pytest.Session, cells: Sequence[Result], gate: GateSummary | None
    ) -> Report:
        return Report(
            seed=self._options.seed,
            versions=self._run.toolchain.versions,
            gate=gate,
            exit_status=int(self._exit_status(session)),
            failed_tests=tuple(sorted(self._failed)),
            interpreters=self._run.toolchain.interpreters,
            cells=tuple(cells),
        )

    def _write(self, report: Report) -> None:
        if self._run.report:
            document.write(self._run.report, report)
        if self._run.page:
            html.FILE.write(self._run.page, html.render({"": report}))
        if _on_github() and report.cells and (summary := os.environ.get("GITHUB_STEP_SUMMARY")):
            github.append_summary(Path(summary), report)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminal, report = terminalreporter, self._report
        if report is None:
            return
        if report.cells:
            terminal.write_sep("=", f"conversions (seed {report.seed})")
            for parts in table.lines(table.build({"": report})):
                _write_line(terminal, parts)
            for text in passes.footer(report.cells, verbose=terminal.verbosity > 0):
                _write_line(terminal, [StyledText(text)])
        if self._gate and report.gate:
            terminal.write_sep("=", "against the baseline")
            for line in self._gate.lines(report.gate):
                _write_line(terminal, [line])
        for problem in self._problems:
            _write_line(terminal, [StyledText(f"ERROR: {problem}", Status.FAILED)])
        if _on_github():
            root = self._run.config.rootpath
            workspace = Path(os.environ.get("GITHUB_WORKSPACE", root))
            for command in github.error_commands(report, root, workspace):
                _write_line(terminal, [StyledText(command)])


def _on_github() -> bool:
    return os.environ.get("GITHUB_ACTIONS") == "true"


def _write_line(terminal: Any, parts: Iterable[StyledText]) -> None:
    for part in parts:
        markup = {_COLOURS[part.status]: True} if part.status in _COLOURS else {}
        terminal.write(part.text, **markup)
    terminal.write("\n")
