"""The table as Markdown, for a job summary or a docs page."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from html import escape
from pathlib import Path

from pytest_convert.reports import changes, table
from pytest_convert.reports.document import Document
from pytest_convert.results import UNEXPECTED

_START = b"| test |"
_WHOLE = re.compile(
    r"(\|.*\|\n)+\n(- \+\d+ repaired with .*\n)*(- (.*: )?seed \d+; .*\n(  - .*\n)*)+"
)


def is_table(path: Path) -> bool:
    """Whether the file is what `render` gives and no more. Users write pages around the table."""
    with path.open("rb") as file:
        if file.read(len(_START)) != _START:
            return False
    return _WHOLE.fullmatch(path.read_text(encoding="utf-8", errors="replace")) is not None


def text(raw: str) -> str:
    """Users' text, with nothing left in it that Markdown or HTML would act on."""
    plain = re.sub(
        r"[\\@$]|:(?=//)", lambda m: f"&#{ord(m[0])};", escape(table.printable(raw), False)
    )
    return re.sub(r"[|`*\[\]~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", plain)


def _row(entries: Iterable[str]) -> str:
    return f"| {' | '.join(entries)} |"


def render(legs: Mapping[str, Document]) -> str:
    grid = table.build(legs)
    heads = [f"{group} {target}" for group, target in zip(grid.groups, grid.targets, strict=True)]
    lines = [_row(["test", *map(text, heads)]), _row(["---"] * (len(heads) + 1))]
    for label, entries in grid.rows.items():
        words = (f"**{e.text}**" if e.status in UNEXPECTED else e.text for e in entries)
        lines.append(_row([text(label), *words]))
    lines += ["", *(f"- {text(line)}" for line in grid.legend)]
    for leg, document in legs.items():
        lines.append(f"- {text(table.provenance(leg, document))}")
        if document.get("gate"):
            lines += [f"  - {text(line.text)}" for line in changes.lines(document["gate"])]
    return "\n".join(lines) + "\n"
