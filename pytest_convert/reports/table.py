"""The table that ends a run: a row for each test, a column for each opset and target."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Cell = Mapping[str, Any]
"""One entry of the JSON report's `cells`."""


@dataclass(frozen=True)
class Entry:
    text: str
    status: str = ""


@dataclass(frozen=True)
class Table:
    groups: Sequence[str]
    targets: Sequence[str]
    rows: Mapping[str, Sequence[Entry]]
    repairs: Mapping[tuple[str, ...], int]
    """Each set of repairs that was applied, and the number that marks it."""


def row_of(cell: Cell) -> str:
    """A test's id without its opset and device."""
    label = re.sub(r"-?(opset\d+-)?(cpu|cuda)\]$", "]", cell["id"]).removesuffix("[]")
    return f"{label} ({cell['name']})" if cell["name"] else label


def build(cells: Sequence[Cell]) -> Table:
    several = len({cell["device"] for cell in cells}) > 1
    found: dict[str, dict[tuple[str, int, str], Entry]] = {}
    repairs: dict[tuple[str, ...], int] = {}
    for cell in cells:
        for target, outcome in cell["targets"].items():
            # onnx-api changes no graph and is on by default, so it would mark nearly every entry.
            applied = tuple(name for name in outcome["repairs"] if name != "onnx-api")
            mark = f" +{repairs.setdefault(applied, len(repairs) + 1)}" if applied else ""
            entry = Entry(word(outcome) + mark, outcome["status"])
            found.setdefault(row_of(cell), {})[cell["device"], cell["opset"] or 0, target] = entry
    columns = sorted({column for row in found.values() for column in row})
    groups = [
        (f"opset {opset}" if opset else "file") + f" {device}" * (several or device != "cpu")
        for device, opset, _ in columns
    ]
    files = {label.partition("::")[0] for label in found}
    rows = {
        label.split("::", 1)[-1] if len(files) == 1 else label: [
            row.get(c, Entry("")) for c in columns
        ]
        for label, row in found.items()
    }
    return Table(groups, [target for *_, target in columns], rows, repairs)


def word(outcome: Mapping[str, Any]) -> str:
    stage = outcome["stage"]
    return {
        "passed": "pass",
        "failed": f"FAIL {stage}" if stage else "ERROR",
        "xfailed": f"xfail {stage}",
        "xpassed": "XPASS",
        "skipped": "skip",
    }[outcome["status"]]


def lines(table: Table) -> Iterator[list[Entry]]:
    """The table's lines, each entry padded to its column."""
    previous = ["", *table.groups]
    groups = [
        Entry(g if g != before else "") for g, before in zip(table.groups, previous, strict=False)
    ]
    grid = [[Entry(""), *groups], [Entry(""), *map(Entry, table.targets)]]
    grid += [[Entry(label), *entries] for label, entries in table.rows.items()]
    widths = [max(len(entry.text) for entry in column) + 2 for column in zip(*grid, strict=True)]
    for row in grid:
        padded = [
            Entry(e.text.ljust(width), e.status) for e, width in zip(row, widths, strict=True)
        ]
        last = max((i for i, entry in enumerate(row) if entry.text), default=0)
        yield [*padded[:last], row[last]]
    for applied, number in table.repairs.items():
        yield [Entry(f"+{number} repaired with {', '.join(applied)}")]


def coverage(outcome: Mapping[str, Any]) -> str:
    """What a pass covered, and how close it came."""
    covered = outcome["covered"]
    ranges = ", ".join(f"{dim} {low}-{high}" for dim, (low, high) in covered["ranges"].items())
    sizes = f" at {covered['sizes']} sizes ({ranges})" if ranges else ""
    return (
        f"{outcome['examples'] + outcome['samples']} inputs{sizes}, largest error "
        f"{outcome['max_abs_error']:.2g}, {outcome['tolerance_used']:.0%} of the "
        f"{outcome['tolerance']} tolerance"
    )


def overall(cells: Sequence[Cell]) -> str | None:
    """What the passes covered, in one line."""
    passes = [o for cell in cells for o in cell["targets"].values() if o["status"] == "passed"]
    if not passes:
        return None
    counts = sorted(outcome["covered"]["sizes"] for outcome in passes)
    sizes = f"{counts[0]} to {counts[-1]}" if counts[0] != counts[-1] else counts[0]
    closest = max(outcome["tolerance_used"] for outcome in passes)
    return f"Each pass covered {sizes} sizes; the closest used {closest:.0%} of its tolerance."
