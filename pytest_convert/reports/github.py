"""GitHub Actions: the job summary, and an annotation on the line of each failing test."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from pytest_convert.core.results import UNEXPECTED, Result
from pytest_convert.reports import markdown, table
from pytest_convert.reports.document import Report

_SUMMARY_LIMIT = (1 << 20) - 1024
"""GitHub's 1 MiB, less some room for the line that says so."""


def append_summary(path: Path, report: Report) -> None:
    page = f"\n## Conversions\n\n{markdown.section({'': report})}".encode(errors="replace")
    with path.open("ab") as summary:
        room = max(0, _SUMMARY_LIMIT - summary.tell())
        if len(page) > room:  # GitHub drops the whole of a summary that is over its limit.
            page = page[:room].rpartition(b"\n")[0] + b"\n\nCut short: see the JSON report.\n"
        summary.write(page)


def error_commands(report: Report, root: Path, workspace: Path) -> Iterator[str]:
    """The workflow commands that, once printed, annotate each failing test."""
    for cell in report.cells:
        file = root / (cell.file or "")
        if file.is_relative_to(workspace):
            file = file.relative_to(workspace)
        place = f"file={_property(str(file))},line={cell.line}"
        for target, message in _failures(cell).items():
            title = _property(f"{table.row_of(cell)}: {target}")
            yield f"::error {place},title={title}::{_data(message)}"


def _failures(cell: Result) -> dict[str, str]:
    """A message for each target that failed or regressed, and for a reference that did."""
    failures = {
        target: outcome.message or ""
        for target, outcome in cell.targets.items()
        if outcome.status in UNEXPECTED
    }
    if not cell.accepted:
        for change in cell.changes:
            if change.kind.regression:
                failures.setdefault(change.target or "reference", change.text)
    return failures


def _data(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")
