"""The table that ends a run: a row for each test, a column for each opset and target.

Several runs can stand side by side. Each is then called a leg, and has a name.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pytest_convert.backends import registry
from pytest_convert.core.results import Outcome, Result, Status
from pytest_convert.core.text import joined, printable
from pytest_convert.reports.document import Report
from pytest_convert.reports.text import StyledText

_WORDS = {Status.PASSED: "pass", Status.XPASSED: "XPASS", Status.SKIPPED: "skip"}
_GAP = 2
"""The spaces between two columns in a terminal."""


@dataclass(frozen=True)
class OutcomeLabel(StyledText):
    """What the table says of one outcome, such as `pass +1`. It is empty where there is none."""

    cell: int | None = None
    """The index of its cell among those of all the legs."""


@dataclass(frozen=True)
class Table:
    groups: Sequence[str]
    """Each column's upper heading: its leg, opset and device."""
    targets: Sequence[str]
    """Each column's lower heading."""
    rows: Mapping[str, Sequence[OutcomeLabel]]
    legend: Sequence[str]


class _Column(NamedTuple):
    """Its fields are in the order that columns are sorted by."""

    leg: int
    device: str
    opset: int
    """0 for a file, which we did not export."""
    target: str


def row_of(cell: Result) -> str:
    """The heading of a cell's row: its test's id without the opset and device, and its name."""
    label = re.sub(r"-?(opset\d+-)?(cpu|cuda)\]$", "]", cell.id).removesuffix("[]")
    return printable(f"{label} ({cell.name})" if cell.name else label)


def provenance(leg: str, seed: int, versions: Mapping[str, str]) -> str:
    """A run's seed and versions on one line, after its name if it has one."""
    listed = ", ".join(f"{name} {version}" for name, version in versions.items())
    line = f"seed {seed}; {listed}"
    return f"{leg}: {line}" if leg else line


def word(outcome: Outcome) -> str:
    """An outcome's status and stage, as the table abbreviates them."""
    if outcome.status is Status.FAILED:
        return f"FAIL {outcome.stage}" if outcome.stage else "ERROR"
    if outcome.status is Status.XFAILED:
        return f"xfail {outcome.stage}"
    return _WORDS[outcome.status]


def build(legs: Mapping[str, Report]) -> Table:
    cells = [(leg, cell) for leg, report in enumerate(legs.values()) for cell in report.cells]
    found: dict[str, dict[_Column, OutcomeLabel]] = {}
    marks: dict[tuple[str, ...], int] = {}
    for index, (leg, cell) in enumerate(cells):
        row = found.setdefault(row_of(cell), {})
        for target, outcome in cell.targets.items():
            text = word(outcome)
            # A default repair changes no graph, and would mark nearly every outcome.
            if repairs := tuple(
                name for name in outcome.repairs if name not in registry.default_repairs()
            ):
                text += f" +{marks.setdefault(repairs, len(marks) + 1)}"
            column = _Column(leg, cell.device, cell.opset or 0, target)
            row[column] = OutcomeLabel(text, outcome.status, index)

    if len({heading.partition("::")[0] for heading in found}) == 1:  # One file holds every test.
        found = {heading.split("::", 1)[-1]: row for heading, row in found.items()}
    columns = sorted({column for row in found.values() for column in row})
    blank = OutcomeLabel("")
    return Table(
        groups=_groups(columns, list(legs)),
        targets=[column.target for column in columns],
        rows={heading: [row.get(c, blank) for c in columns] for heading, row in found.items()},
        legend=[f"+{mark} repaired with {', '.join(names)}" for names, mark in marks.items()],
    )


def _groups(columns: Sequence[_Column], legs: Sequence[str]) -> list[str]:
    only_cpu = all(column.device == "cpu" for column in columns)
    groups = []
    for column in columns:
        source = f"opset {column.opset}" if column.opset else "file"
        groups.append(joined(legs[column.leg], source, None if only_cpu else column.device))
    return groups


def lines(table: Table) -> Iterator[list[StyledText]]:
    """The table's lines for a terminal, with each text padded to the width of its column."""
    groups = [
        "" if group == previous else group
        for previous, group in itertools.pairwise(["", *table.groups])
    ]
    grid = [[StyledText(text) for text in ("", *heads)] for heads in (groups, table.targets)]
    grid += [[StyledText(heading), *labels] for heading, labels in table.rows.items()]
    widths = [max(len(part.text) for part in column) + _GAP for column in zip(*grid, strict=True)]
    for row in grid:
        # The last text is not padded, so that no line ends in spaces.
        last = max((index for index, part in enumerate(row) if part.text), default=0)
        padded = [StyledText(row[i].text.ljust(widths[i]), row[i].status) for i in range(last)]
        yield [*padded, row[last]]
    for line in table.legend:
        yield [StyledText(line)]
