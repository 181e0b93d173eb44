"""A test's cells, and how they travel on its report."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import pytest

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


def parameters(item: pytest.Item) -> Mapping[str, Any]:
    return getattr(getattr(item, "callspec", None), "params", {})


def unjudged(item: pytest.Item, status: Status, message: str, name: str | None = None) -> Result:
    """A cell that was skipped, or whose test is at fault."""
    targets = item.config.stash[RUN].toolchain.options.targets
    outcomes = dict.fromkeys(targets, Outcome(status=status, message=message))
    opset, device = (parameters(item).get(key) for key in ("convert_opset", "convert_device"))
    return Result(item.nodeid, name, opset, device or "cpu", outcomes)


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
    if not converts(item) or call.when == "teardown" or (call.when == "setup" and report.passed):
        return report
    ledger = item.stash.get(LEDGER, Ledger())
    item.stash[LEDGER] = Ledger()
    results = ledger.results
    if not results and not report.passed:
        status = Status.SKIPPED if report.skipped else Status.FAILED
        results = [unjudged(item, status, str(call.excinfo.value) if call.excinfo else "")]
    outcomes = [outcome for result in results for outcome in result.targets.values()]
    # Decided only now, so that a known failure in one call does not hide the calls after it.
    if report.passed and (expected := [o for o in outcomes if o.status is Status.XFAILED]):
        report.outcome, report.wasxfail = "skipped", expected[0].reason or ""
    elif report.passed and outcomes and all(o.status is Status.SKIPPED for o in outcomes):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), (item.location[1] or 0) + 1, outcomes[0].message or "")
    # Only plain data reaches xdist's controller.
    place = {"file": item.location[0], "line": (item.location[1] or 0) + 1}
    cells = [{**result.to_json(), **place} for result in results]
    for cell in cells:
        if cell["entry"]:
            cell["entry"] |= _selectors(item)
    item.user_properties += [pair for result in results for pair in _properties(result)]
    vars(report)["convert"] = {"cells": cells, "dims": sorted(ledger.dims)}
    return report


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
        yield from ((f"{prefix}.{key}", str(value)) for key, value in values.items() if value)
