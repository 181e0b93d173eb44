"""The gate's verdict in words."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from pytest_convert.core.results import ChangeKind
from pytest_convert.reports.table import Entry, printable

_MOST_ROUTINE = 5


def lines(gate: Mapping[str, Any]) -> Iterator[Entry]:
    """`gate` is the JSON report's entry of that name."""
    versions = [f"{n} {a or 'none'} -> {b or 'none'}" for n, (a, b) in gate["versions"].items()]
    yield Entry(f"Versions changed: {', '.join(versions) or 'none'}")
    for kind in ChangeKind:
        changes = [change for change in gate["changes"] if change["kind"] == kind]
        status = "failed" if kind.regression else "passed" if kind is ChangeKind.FIXED else ""
        if len(changes) > _MOST_ROUTINE and kind is ChangeKind.NEW:
            yield Entry(f"{kind}: {len(changes)} outcomes")
            continue
        for change in changes:
            label = " ".join(filter(None, [change["id"], change["name"], change["target"]]))
            yield Entry(printable(f"{kind}: {label}: {change['text']}"), status)
    count, compared, rest = gate["regressions"], gate["compared"], gate["not_run"]
    verdict = f"{count or 'No'} regression{'s' * (count != 1)}"
    verdict += f" in {compared} cell{'s' * (compared != 1)} compared"
    verdict += f"; {rest} in the baseline did not run." if rest else "."
    if others := gate.get("targets_not_run"):
        verdict += printable(f" It also has targets that did not run: {', '.join(others)}.")
    yield Entry(verdict, "failed" if count else "passed")
