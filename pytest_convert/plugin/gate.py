"""The gate, on the controller: what this run was meant to cover, and writing the baseline."""

from __future__ import annotations

import functools
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest

from pytest_convert.core import files
from pytest_convert.core.changes import GateSummary
from pytest_convert.core.results import Result
from pytest_convert.engine.gate.baseline import Baseline, StoredResult, plain_id
from pytest_convert.engine.gate.summary import Comparison, Scope
from pytest_convert.plugin import ledger, selection
from pytest_convert.plugin.run import Run
from pytest_convert.reports import changes
from pytest_convert.reports.text import StyledText

_RAN_TO_THE_END = (
    pytest.ExitCode.OK,
    pytest.ExitCode.TESTS_FAILED,
    pytest.ExitCode.NO_TESTS_COLLECTED,
)


class GateReporter:
    def __init__(self, run: Run, path: Path) -> None:
        self._run, self._path, self._options = run, path, run.toolchain.config
        self._finished: dict[str, str] = {}
        self._collected: set[str] = set()
        self._whole = True
        """Whether every module was collected and every selected test ran."""

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self._whole = False

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """Take the ids that an xdist worker collected. A worker that crashed has no output."""
        if (collected := getattr(node, "workeroutput", {}).get(ledger.COLLECTED_KEY)) is not None:
            self._collected.update(collected)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if not ledger.ends_test(report):
            return
        outcome = report.outcome
        # Known failures make pytest call a test skipped, though it ran.
        if report.skipped and _judged_any(report):
            outcome = "passed"
        self._finished[plain_id(report.nodeid)] = outcome

    def conclude(self, session: pytest.Session, cells: Sequence[Result]) -> GateSummary:
        """Compare the run with the baseline, and update the baseline if asked to."""
        stopped = session.shouldstop or session.shouldfail
        if stopped or session.exitstatus not in _RAN_TO_THE_END:
            self._whole = False
        if len(self._finished) < session.testscollected:
            self._whole = False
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
        assert self._run.baseline is not None
        # The packages of a target that did not run stay as the baseline has them.
        toolchain, before = self._run.toolchain, self._run.baseline.versions
        others = {name: before[name] for name in before if name not in toolchain.packages}
        comparison = Comparison(self._run.baseline, toolchain.versions | others, cells, scope)
        if self._options.update_baseline:
            # Read again, under a lock: another run may have updated its own cells meanwhile.
            with files.locked(self._path.parent):
                saved = Baseline.read(self._path) if self._path.exists() else Baseline(0)
                comparison.updated(saved).write(self._path)
        return comparison.summary()

    def _covers(self, entry: StoredResult) -> bool:
        return self._whole and selection.selects(self._run, entry, self._finished)

    def lines(self, gate: GateSummary) -> Iterator[StyledText]:
        """What changed, and then where it was written or how to accept it."""
        if self._options.update_baseline:
            if self._run.baseline and self._run.baseline.cells:
                yield from changes.lines(gate)
            yield StyledText(f"Accepted, and written to {self._path}")
            return
        yield from changes.lines(gate)
        arguments = map(str, self._run.config.invocation_params.args)
        update = shlex.join(["pytest", *arguments, "--convert-update-baseline"])
        if gate.changes:
            yield StyledText(f"To accept these changes: {update}")
        elif gate.incomplete:
            purpose = "also gate each failure's extent and each check's strength"
            yield StyledText(f"To {purpose}: {update}")


def _judged_any(report: pytest.TestReport) -> bool:
    carried = ledger.carried_by(report)
    return carried is not None and any(result.entry for result in carried.results)
