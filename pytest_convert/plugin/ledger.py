"""A test's cells, and how they travel on its report to the process that writes the reports."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pytest

from pytest_convert.core import typed_json
from pytest_convert.core.results import Outcome, Result, Status, format_sizes
from pytest_convert.plugin.run import RUN, converts


@dataclass
class Ledger:
    """What one test's fixture calls have produced."""

    results: list[Result] = field(default_factory=list)
    dims: set[str] = field(default_factory=set)


LEDGER = pytest.StashKey[Ledger]()
COLLECTED = pytest.StashKey[list[str]]()
"""Under a baseline, the id of every test, before any is deselected."""
COLLECTED_KEY = "convert_collected"


def carried_by(report: pytest.TestReport) -> Ledger | None:
    """The ledger of the test that `report` is about, or None if it has none."""
    carried = getattr(report, "convert", None)
    if carried is None:
        return None
    return Ledger(typed_json.convert(carried["cells"], list[Result]), set(carried["dims"]))


def _attach(ledger: Ledger, report: pytest.TestReport) -> None:
    # Only plain data reaches xdist's controller.
    cells = [result.to_json() for result in ledger.results]
    vars(report)["convert"] = {"cells": cells, "dims": sorted(ledger.dims)}


def parameters(item: pytest.Item) -> Mapping[str, Any]:
    return getattr(getattr(item, "callspec", None), "params", {})


def unjudged(item: pytest.Item, status: Status, message: str, name: str | None = None) -> Result:
    """A cell that was skipped, or whose test is at fault."""
    targets = item.config.stash[RUN].toolchain.config.targets
    outcomes = dict.fromkeys(targets, Outcome(status=status, message=message))
    opset = parameters(item).get("convert_opset")
    if not isinstance(opset, int):  # A test may give this parameter any value.
        opset = None
    device = str(parameters(item).get("convert_device") or "cpu")
    return Result(item.nodeid, name, opset, device, outcomes)


def pytest_itemcollected(item: pytest.Item) -> None:
    if item.config.stash[RUN].baseline_path is not None:
        collected = item.config.stash.setdefault(COLLECTED, [])
        collected.append(item.nodeid)
        getattr(item.config, "workeroutput", {})[COLLECTED_KEY] = collected


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if not converts(item) or not ends_test(report) or call.when == "teardown":
        return report
    ledger = item.stash.get(LEDGER, Ledger())
    item.stash[LEDGER] = Ledger()
    results = ledger.results
    if report.passed:
        _mark_if_not_a_pass(report, item, results)
    elif not results:
        status = Status.SKIPPED if report.skipped else Status.FAILED
        results = [unjudged(item, status, str(call.excinfo.value) if call.excinfo else "")]
    item.user_properties += [pair for result in results for pair in _properties(result)]
    _attach(Ledger([_with_test(result, item) for result in results], ledger.dims), report)
    return report


def ends_test(report: pytest.TestReport) -> bool:
    """Whether the report gives its test's outcome. A setup or teardown that passed does not."""
    return report.when == "call" or not report.passed


def _mark_if_not_a_pass(
    report: pytest.TestReport, item: pytest.Item, results: Sequence[Result]
) -> None:
    """Turn a pass into an xfail if it had known failures, or a skip if it judged nothing.

    This waits for the test's end, so that a known failure does not hide the calls after it.
    """
    outcomes = [outcome for result in results for outcome in result.targets.values()]
    if known := [outcome for outcome in outcomes if outcome.status is Status.XFAILED]:
        report.outcome = "skipped"
        report.wasxfail = known[0].reason or ""
    elif outcomes and all(outcome.status is Status.SKIPPED for outcome in outcomes):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), _line(item), outcomes[0].message or "")


def _line(item: pytest.Item) -> int:
    return (item.location[1] or 0) + 1  # pytest counts from 0.


def _with_test(result: Result, item: pytest.Item) -> Result:
    """The result, with what only pytest knows about its test."""
    if result.entry:
        result = replace(result, entry={**result.entry, **_selectors(item)})
    return replace(result, file=item.location[0], line=_line(item))


def _selectors(item: pytest.Item) -> dict[str, Any]:
    """What a baseline needs to tell whether a later run would select a test that is gone."""
    given = parameters(item)
    found: dict[str, Any] = {"marks": sorted({mark.name for mark in item.iter_markers()})}
    if "convert_opset" in given:  # That goes for the cells of its files too.
        found["exporter"] = given.get("convert_exporter", "legacy")
    return found


def _properties(result: Result) -> Iterator[tuple[str, str]]:
    """Each target's outcome, for JUnit XML."""
    for target, outcome in result.targets.items():
        prefix = ".".join(filter(None, ["convert", result.name, target]))
        sizes, repairs = format_sizes(outcome.sizes or {}, ","), ",".join(outcome.repairs)
        values = {
            "status": outcome.status,
            "stage": outcome.stage,
            "sizes": sizes,
            "repairs": repairs,
        }
        for key, value in values.items():
            if value:
                yield f"{prefix}.{key}", str(value)
