"""Collects the cells on the controller, and writes the header, the table and the reports."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

import pytest

from pytest_convert import files
from pytest_convert.plugin.run import Run
from pytest_convert.reports import table

FORMAT = 1
_COLOURS = {"passed": "green", "failed": "red", "xpassed": "red", "xfailed": "yellow"}


class Reporter:
    def __init__(self, run: Run) -> None:
        self._run, self._options = run, run.toolchain.options
        self._tests: dict[str, list[table.Cell]] = {}
        self._dims: set[str] = set()
        self._problems: list[str] = []

    @property
    def cells(self) -> list[table.Cell]:
        """In one order, whichever xdist worker finished first."""
        cells = [cell for cells in self._tests.values() for cell in cells]
        return sorted(cells, key=lambda c: (table.row_of(c), c["device"], c["opset"] or 0))

    def pytest_report_header(self) -> list[str]:
        versions = ", ".join(f"{name} {v}" for name, v in self._run.toolchain.versions.items())
        lines = [f"convert: seed {self._options.seed}; {versions}"]
        return lines + [f"convert: no CUDA for {line}" for line in self._run.without_cuda]

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if (carried := getattr(report, "convert", None)) is not None:
            self._tests[report.nodeid] = carried["cells"]
            self._dims.update(carried["dims"])

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if session.exitstatus == pytest.ExitCode.OK and self._tests:
            self._problems = list(self._unmet())
        if self._run.report and not session.config.option.collectonly:
            try:
                files.write_text(self._run.report, json.dumps(self._document(), indent=1) + "\n")
            except OSError as error:
                self._problems.append(f"cannot write {self._run.report}: {error.strerror}")
        if self._problems and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.USAGE_ERROR

    def _unmet(self) -> Iterator[str]:
        """What the command line asked for and no cell did. A green run would be a false pass."""
        judged = {
            cell["device"]
            for cell in self.cells
            if any(outcome["status"] != "skipped" for outcome in cell["targets"].values())
        }
        for device in self._run.requested or ():
            if (
                device != "auto"
                and device not in judged
                and not self._run.config.getoption("lf", None)
            ):
                yield f"no cell ran on device {device}: select tests that allow it, or drop it"
        for dim in self._options.sizes.keys() - self._dims:
            known = ", ".join(sorted(self._dims)) or "none"
            yield f"--convert-sizes: unknown dim {dim!r}; the tests that ran have {known}"

    def _document(self) -> dict[str, Any]:
        versions = self._run.toolchain.versions
        return {
            "format": FORMAT,
            "seed": self._options.seed,
            "versions": versions,
            "cells": self.cells,
        }

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminal, cells = terminalreporter, self.cells
        if cells:
            terminal.write_sep("=", f"conversions (seed {self._options.seed})")
            for line in table.lines(table.build(cells)):
                for entry in line:
                    colour = _COLOURS.get(entry.status)
                    terminal.write(entry.text, **({colour: True} if colour else {}))
                terminal.write("\n")
            if overall := table.overall(cells):
                terminal.line(overall + " -v lists each." * (terminal.verbosity <= 0))
        for cell in cells if terminal.verbosity > 0 else ():
            for target, outcome in cell["targets"].items():
                if outcome["status"] == "passed":
                    label = " ".join(filter(None, [cell["id"], cell["name"], target]))
                    terminal.line(f"{label}: {table.coverage(outcome)}")
        for problem in self._problems:
            terminal.line(f"ERROR: {problem}", red=True)
