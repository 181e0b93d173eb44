"""GitHub Actions: the job summary, and an annotation on the line of each failing test."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from pytest_convert.core.results import UNEXPECTED, ChangeKind
from pytest_convert.reports import markdown, table
from pytest_convert.reports.document import Document

_SUMMARY_LIMIT = (1 << 20) - 1024


def append_summary(path: Path, document: Document) -> None:
    page = f"\n## Conversions\n\n{markdown.section({'': document})}".encode(errors="replace")
    with path.open("ab") as summary:
        room = max(0, _SUMMARY_LIMIT - summary.tell())
        if len(page) > room:  # GitHub drops the whole of a summary that is over its limit.
            page = page[:room].rpartition(b"\n")[0] + b"\n\nCut short: see the JSON report.\n"
        summary.write(page)


def error_commands(document: Document, root: Path, workspace: Path) -> Iterator[str]:
    for cell in document["cells"]:
        path = root / (cell["file"] or "")
        file = path.relative_to(workspace) if path.is_relative_to(workspace) else path
        failures = {
            target: outcome["message"]
            for target, outcome in cell["targets"].items()
            if outcome["status"] in UNEXPECTED
        }
        for change in cell["changes"]:
            if ChangeKind(change["kind"]).regression and not cell["accepted"]:
                failures.setdefault(change["target"] or "reference", change["text"])
        for target, message in failures.items():
            title = _property(f"{table.row_of(cell)}: {target}")
            place = f"file={_property(str(file))},line={cell['line']}"
            yield f"::error {place},title={title}::{_data(message or '')}"


def _data(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")
