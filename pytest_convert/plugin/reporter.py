"""Collects the cells on the controller, and writes the header, the table and the reports."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pytest

from pytest_convert.core.errors import UsageError
from pytest_convert.plugin.run import Run
from pytest_convert.reports import document, table

_COLOURS = {"passed": "green", "failed": "red", "xpassed": "red", "xfailed": "yellow"}


class Reporter:
    def __init__(self, run: Run) -> None:
        self._run, self._options = run, run.toolchain.options
        self._tests: dict[str, list[table.Cell]] = {}
        self._failed: set[str] = set()
        self._dims: set[str] = set()
        self._problems: list[str] = []
        self._document: dict[str, Any] = {"cells": [], "gate": None}
        self._introduced = run.config.getoption("no_header", False)
        self._gate = None
        if run.baseline_path is not None and not run.config.option.collectonly:
            from pytest_convert.plugin.gate import GateReporter

            self._gate = GateReporter(run, run.baseline_path)
            run.config.pluginmanager.register(self._gate, "convert-gate")

    def pytest_report_collectionfinish(self) -> list[str]:
        """The header, where no option was given and only the collection woke the plugin."""
        return [] if self._introduced else self.pytest_report_header()

    def pytest_report_header(self) -> list[str]:
        self._introduced = True
        lines = [table.provenance("convert", self._head())]
        return lines + [f"convert: no CUDA for {line}" for line in self._run.without_cuda]

    def _head(self) -> dict[str, Any]:
        versions = self._run.toolchain.versions
        return {"format": document.FORMAT, "seed": self._options.seed, "versions": versions}

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.failed:
            self._failed.add(report.nodeid)
        if (carried := getattr(report, "convert", None)) is not None:
            self._tests[report.nodeid] = carried["cells"]
            self._dims.update(carried["dims"])

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not (self._tests or self._gate or self._run.report or self._run.page):
            return
        # In one order, whichever xdist worker finished first.
        cells = [cell for cells in self._tests.values() for cell in cells]
        cells.sort(key=lambda cell: (table.row_of(cell), cell["device"], cell["opset"] or 0))
        self._document = {**self._head(), "gate": None, "cells": cells}
        if session.exitstatus == pytest.ExitCode.OK and cells:
            self._problems += self._unmet(cells)
        try:
            if self._gate:
                gate = self._document["gate"] = self._gate.conclude(session, cells)
                if gate["regressions"] and not self._options.update_baseline:
                    session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
            self._write(session)
        except (OSError, UsageError) as error:
            self._problems.append(f"cannot write the baseline or a report: {error}")
        if self._problems:
            session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR

    def _unmet(self, cells: list[table.Cell]) -> Iterator[str]:
        """What the command line asked for and no cell did. A green run would be a false pass."""
        judged = {
            cell["device"]
            for cell in cells
            if any(outcome["status"] != "skipped" for outcome in cell["targets"].values())
        }
        for device in () if self._run.config.getoption("lf", None) else self._run.requested or ():
            if device not in (*judged, "auto"):
                yield f"no cell ran on device {device}: select tests that allow it, or drop it"
        for dim in self._options.sizes.keys() - self._dims:
            known = ", ".join(sorted(self._dims)) or "none"
            yield f"--convert-sizes: unknown dim {dim!r}; the tests that ran have {known}"

    def _write(self, session: pytest.Session) -> None:
        self._document |= {
            "exit_status": int(session.exitstatus) or 4 * bool(self._problems),
            "failed_tests": sorted(self._failed),
            "paddle_python": self._options.paddle_python,
        }
        if self._run.report:
            document.write(self._run.report, self._document)
        if self._run.page:
            from pytest_convert.reports import html

            html.FILE.write(self._run.page, html.render({"": self._document}))
        if self._on_github and (summary := os.environ.get("GITHUB_STEP_SUMMARY")):
            from pytest_convert.reports import github

            github.append_summary(Path(summary), self._document)

    @property
    def _on_github(self) -> bool:
        return os.environ.get("GITHUB_ACTIONS") == "true" and bool(self._document["cells"])

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminal, cells = terminalreporter, self._document["cells"]

        def write(lines: Iterable[list[table.Entry]]) -> None:
            for line in lines:
                for entry in line:
                    colour = _COLOURS.get(entry.status)
                    terminal.write(entry.text, **({colour: True} if colour else {}))
                terminal.write("\n")

        if cells:
            terminal.write_sep("=", f"conversions (seed {self._options.seed})")
            write(table.lines(table.build({"": self._document})))
            write([table.Entry(line)] for line in table.footer(cells, terminal.verbosity > 0))
        if self._gate and self._document["gate"]:
            terminal.write_sep("=", "against the baseline")
            write([line] for line in self._gate.lines(self._document["gate"]))
        write([table.Entry(f"ERROR: {problem}", "failed")] for problem in self._problems)
        if self._on_github:
            from pytest_convert.reports import github

            root = self._run.config.rootpath
            workspace = Path(os.environ.get("GITHUB_WORKSPACE", root))
            write(
                [table.Entry(line)]
                for line in github.error_commands(self._document, root, workspace)
            )
