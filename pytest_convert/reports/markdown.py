"""The table as Markdown, for a job summary or a docs page."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Mapping
from html import escape
from pathlib import Path

from pytest_convert.core.results import UNEXPECTED
from pytest_convert.reports import changes, table
from pytest_convert.reports.document import Document

_START = b"| test |"
_MARK = "\n<!-- pytest-convert "
_WORDS = r"(\\.|[^|\\\n])*"
_ENTRY = r"(\*\*)?(pass|skip|ERROR|XPASS|(FAIL|xfail) [a-zN]+)( \+\d+)?(\*\*)?"
_VERSION = r"[^\s,]+ \d[^\s,]*"
_UNMARKED = re.compile(
    rf"\| test \|( ({_WORDS} )?(opset \d+|file)( cpu| cuda)? [^\s|]+ \|)*\n"
    r"\|( --- \|)+\n"
    rf"(\| {_WORDS} \|( ({_ENTRY})? \|)*\n)*\n"
    r"(- \+\d+ repaired with [^\s,]+(, [^\s,]+)*\n)*"
    rf"(- (.*: )?seed \d+; ({_VERSION}(, {_VERSION})*)?\n"
    r"(  - Versions changed: .*\n(  - [\w -]+: .*\n)*  - \w+ regressions? in .*\.\n)?)+"
)
"""A table from release 0.2.0, which wrote no digest."""


def is_table(path: Path) -> bool:
    """Whether the file is what `render` gives and no more. Users write pages around the table."""
    with path.open("rb") as file:
        if file.read(len(_START)) != _START:
            return False
    content = path.read_text(encoding="utf-8", errors="replace")
    page, mark, _ = content.partition(_MARK)
    if mark:
        return content == _marked(page)
    return _UNMARKED.fullmatch(content) is not None


def _marked(page: str) -> str:
    """The page and its digest, in a comment that Markdown does not show."""
    return f"{page}{_MARK}{hashlib.sha256(page.encode()).hexdigest()[:16]} -->\n"


def text(raw: str) -> str:
    """Users' text, with nothing left in it that Markdown or HTML would act on."""
    plain = re.sub(
        r"[\\@$]|:(?=//)", lambda m: f"&#{ord(m[0])};", escape(table.printable(raw), False)
    )
    return re.sub(r"[|`*\[\]~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", plain)


def _row(entries: Iterable[str]) -> str:
    return f"| {' | '.join(entries)} |"


def render(legs: Mapping[str, Document]) -> str:
    """The table as a file of its own."""
    return _marked(section(legs))


def section(legs: Mapping[str, Document]) -> str:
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
