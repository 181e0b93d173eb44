"""The gate's summary in words."""

from __future__ import annotations

from collections.abc import Iterator

from pytest_convert.core.changes import ChangeKind, GateSummary
from pytest_convert.core.results import Status
from pytest_convert.core.text import joined, printable
from pytest_convert.reports.text import StyledText

_MOST_NEW_LISTED = 5
"""More new outcomes than this are only counted, so that they do not bury the other changes."""


def lines(gate: GateSummary) -> Iterator[StyledText]:
    versions = [
        f"{name} {before or 'none'} -> {now or 'none'}"
        for name, (before, now) in gate.versions.items()
    ]
    yield StyledText(f"Versions changed: {', '.join(versions) or 'none'}")
    for kind in ChangeKind:
        changes = [change for change in gate.changes if change.kind is kind]
        if kind is ChangeKind.NEW and len(changes) > _MOST_NEW_LISTED:
            yield StyledText(f"{kind}: {len(changes)} outcomes")
            continue
        for change in changes:
            label = joined(change.id, change.name, change.target)
            yield StyledText(printable(f"{kind}: {label}: {change.text}"), _status(kind))
    yield StyledText(_totals(gate), Status.FAILED if gate.regressions else Status.PASSED)


def _status(kind: ChangeKind) -> Status | None:
    if kind.regression:
        return Status.FAILED
    if kind is ChangeKind.FIXED:
        return Status.PASSED
    return None


def _totals(gate: GateSummary) -> str:
    regressions = _counted(gate.regressions, "regression") if gate.regressions else "No regressions"
    text = f"{regressions} in {_counted(gate.compared, 'cell')} compared"
    if gate.not_run:
        text += f"; {gate.not_run} in the baseline did not run"
    text += "."
    if gate.targets_not_run:
        text += f" It also has targets that did not run: {', '.join(gate.targets_not_run)}."
    return printable(text)


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"
