"""The table that ends a run: a row for each test, a column for each opset and target."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pytest_convert.backends.paddle.repairs import DEFAULT
from pytest_convert.reports.document import Document

Cell = Mapping[str, Any]
"""One entry of the JSON report's `cells`."""


@dataclass(frozen=True)
class Entry:
    text: str
    status: str = ""
    cell: int = -1
    """Its cell's place among those of all the legs."""


@dataclass(frozen=True)
class Table:
    groups: Sequence[str]
    targets: Sequence[str]
    rows: Mapping[str, Sequence[Entry]]
    legend: Sequence[str]


def printable(text: str) -> str:
    """One line, with no control characters for a terminal or a CI log to act on."""
    return (
        text
        if text.isprintable()
        else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
    )


def row_of(cell: Cell) -> str:
    """A test's id without its opset and device."""
    label = re.sub(r"-?(opset\d+-)?(cpu|cuda)\]$", "]", cell["id"]).removesuffix("[]")
    return printable(f"{label} ({cell['name']})" if cell["name"] else label)


def provenance(leg: str, document: Document) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in document["versions"].items())
    return f"{leg and f'{leg}: '}seed {document['seed']}; {versions}"


def build(legs: Mapping[str, Document]) -> Table:
    """One run, or several side by side under their names."""
    cells = [(n, cell) for n, document in enumerate(legs.values()) for cell in document["cells"]]
    plain = {cell["device"] for _, cell in cells} == {"cpu"}
    found: dict[str, dict[tuple[int, str, int, str], Entry]] = {}
    repairs: dict[tuple[str, ...], int] = {}
    for number, (leg, cell) in enumerate(cells):
        row = found.setdefault(row_of(cell), {})
        for target, outcome in cell["targets"].items():
            # A default repair changes no graph, and would mark nearly every entry.
            applied = tuple(name for name in outcome["repairs"] if name not in DEFAULT)
            mark = f" +{repairs.setdefault(applied, len(repairs) + 1)}" if applied else ""
            entry = Entry(word(outcome) + mark, outcome["status"], number)
            row[leg, cell["device"], cell["opset"] or 0, target] = entry
    columns, names = sorted({column for row in found.values() for column in row}), list(legs)
    groups = [
        f"{names[leg]} {f'opset {opset}' if opset else 'file'} {'' if plain else device}".strip()
        for leg, device, opset, _ in columns
    ]
    one_file = len({label.partition("::")[0] for label in found}) == 1
    rows = {
        label.split("::", 1)[-1] if one_file else label: [row.get(c, Entry("")) for c in columns]
        for label, row in found.items()
    }
    legend = [
        f"+{number} repaired with {', '.join(applied)}" for applied, number in repairs.items()
    ]
    return Table(groups, [target for *_, target in columns], rows, legend)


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
    yield from ([Entry(line)] for line in table.legend)


def coverage(outcome: Mapping[str, Any]) -> str:
    """What a pass covered, and how close it came."""
    covered = outcome["covered"]
    ranges = ", ".join(f"{dim} {low}-{high}" for dim, (low, high) in covered["ranges"].items())
    sizes = f" at {covered['sizes']} sizes ({ranges})" if ranges else ""
    return (
        f"{outcome['examples'] + outcome['samples']} inputs{sizes}, largest error "
        f"{outcome['max_abs_error']:.2g}, {outcome['tolerance_used']:.0%} of the "
        f"{outcome['tolerance']} tolerance{_where_it_ran(outcome)}"
    )


def _where_it_ran(outcome: Mapping[str, Any]) -> str:
    placement = outcome.get("placement")
    if placement is None:
        return ""
    if placement["fell_back"]:
        return f"; on the GPU, but {', '.join(placement['fell_back'])} fell back to the CPU"
    if placement["on_gpu"]:
        return "; on the GPU, and no op fell back to the CPU"
    return "; no op worked on more than sizes, so the GPU had nothing to show"


def footer(cells: Sequence[Cell], each: bool) -> Iterator[str]:
    """What the passes covered: in one line, or in a line for each."""
    passes = [(c, t, o) for c in cells for t, o in c["targets"].items() if o["status"] == "passed"]
    for cell, target, outcome in passes:
        for note in outcome["notes"]:
            if each or note in outcome["caveats"]:
                yield printable(f"{cell['id']} {target}: {note}")
        if not each and (placement := outcome.get("placement")) and placement["fell_back"]:
            ops = ", ".join(placement["fell_back"])
            yield printable(f"{cell['id']} {target}: {ops} fell back to the CPU")
    if each:
        for cell, target, outcome in passes:
            label = " ".join(filter(None, [cell["id"], cell["name"], target]))
            yield printable(f"{label}: {coverage(outcome)}")
    elif passes:
        counts = sorted(outcome["covered"]["sizes"] for *_, outcome in passes)
        sizes = f"{counts[0]} to {counts[-1]}" if counts[0] != counts[-1] else counts[0]
        closest = max(outcome["tolerance_used"] for *_, outcome in passes)
        yield (
            f"Each pass covered {sizes} sizes; the closest used {closest:.0%} of its tolerance. "
            "-v lists each."
        )
