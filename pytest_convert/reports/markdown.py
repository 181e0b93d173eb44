"""The table as Markdown, for a job summary or a docs page."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable, Mapping
from html import escape
from pathlib import Path

from pytest_convert.core.results import UNEXPECTED
from pytest_convert.core.text import printable
from pytest_convert.reports import changes, table
from pytest_convert.reports.document import Report
from pytest_convert.reports.text import StyledText

_START = b"| test |"
_MARK = "\n<!-- pytest-convert "
_WORDS = r"(\\.|[^|\\\n])*"
_LABEL = r"(\*\*)?(pass|skip|ERROR|XPASS|(FAIL|xfail) [a-zN]+)( \+\d+)?(\*\*)?"
_VERSION = r"[^\s,]+ \d[^\s,]*"
_UNMARKED = re.compile(
    rf"\| test \|( ({_WORDS} )?(opset \d+|file)( cpu| cuda)? [^\s|]+ \|)*\n"
    r"\|( --- \|)+\n"
    rf"(\| {_WORDS} \|( ({_LABEL})? \|)*\n)*\n"
    r"(- \+\d+ repaired with [^\s,]+(, [^\s,]+)*\n)*"
    rf"(- (.*: )?seed \d+; ({_VERSION}(, {_VERSION})*)?\n"
    r"(  - Versions changed: .*\n(  - [\w -]+: .*\n)*  - \w+ regressions? in .*\.\n)?)+"
)
"""Matches a table from release 0.2.0, which wrote no digest."""


def is_table(path: Path) -> bool:
    """Whether the file is an unedited table of ours. Users write their own pages around one."""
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


def _escaped(text: str) -> str:
    """Users' text, with nothing left in it that Markdown or HTML would act on."""
    text = escape(printable(text), quote=False)
    # GitHub makes mentions, formulas and links of these even after a backslash.
    text = re.sub(r"[\\@$]|:(?=//)", lambda match: f"&#{ord(match[0])};", text)
    # An underscore within a word means nothing to Markdown, and is left as it is.
    return re.sub(r"[|`*\[\]~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def _row(texts: Iterable[str]) -> str:
    return f"| {' | '.join(texts)} |"


def _bold_if_failing(label: StyledText) -> str:
    return f"**{label.text}**" if label.status in UNEXPECTED else label.text


def render(legs: Mapping[str, Report]) -> str:
    """The table as a file of its own."""
    return _marked(section(legs))


def section(legs: Mapping[str, Report]) -> str:
    """The table, its legend, and each run's versions and changes, as part of a page."""
    grid = table.build(legs)
    heads = [f"{group} {target}" for group, target in zip(grid.groups, grid.targets, strict=True)]
    lines = [_row(["test", *map(_escaped, heads)]), _row(["---"] * (len(heads) + 1))]
    for heading, labels in grid.rows.items():
        lines.append(_row([_escaped(heading), *map(_bold_if_failing, labels)]))
    lines.append("")
    lines += [f"- {_escaped(line)}" for line in grid.legend]
    for leg, report in legs.items():
        lines.append(f"- {_escaped(table.provenance(leg, report.seed, report.versions))}")
        if report.gate:
            lines += [f"  - {_escaped(line.text)}" for line in changes.lines(report.gate)]
    return "\n".join(lines) + "\n"
