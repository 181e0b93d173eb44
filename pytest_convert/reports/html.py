"""One self-contained page with no script: the matrix, then each cell's plots and failure."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from html import escape
from importlib import resources
from pathlib import Path

from pytest_convert.core.results import UNEXPECTED
from pytest_convert.reports import changes, destination, plots, table
from pytest_convert.reports.document import Document

_OPENING = '<!doctype html><html lang="en"><meta charset="utf-8"><title>Conversions</title>'


def is_page(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_OPENING)) == _OPENING.encode()


FILE = destination.FileKind("an HTML report", is_page)


def render(legs: Mapping[str, Document]) -> str:
    style = resources.files(__package__).joinpath("page.css").read_text(encoding="utf-8")
    cells = [(leg, cell) for leg, document in legs.items() for cell in document["cells"]]
    outcomes = [outcome for _, cell in cells for outcome in cell["targets"].values()]
    statuses = sorted(outcome["status"] for outcome in outcomes)
    counts = (
        f'<b class="{s}">{len(list(group))} {s}</b>' for s, group in itertools.groupby(statuses)
    )
    parts = [
        _OPENING,
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<style>{style}</style><h1>Conversions</h1><p>{' '.join(counts)}</p>",
        *(line for leg, document in legs.items() for line in _leg(leg, document)),
        '<p><label><input type="checkbox" id="only"> Show only what fails</label></p>',
        *_matrix(table.build(legs)),
        "<h2>Cells</h2>",
        *(_cell(number, leg, cell) for number, (leg, cell) in enumerate(cells)),
    ]
    return "\n".join(parts) + "\n"


def _leg(leg: str, document: Document) -> Iterator[str]:
    yield f'<p class="quiet">{escape(table.provenance(leg, document))}</p>'
    if document.get("gate"):
        items = (
            f'<li class="{e.status}">{escape(e.text)}' for e in changes.lines(document["gate"])
        )
        yield f"<ul>{''.join(items)}</ul>"


def _matrix(grid: table.Table) -> Iterator[str]:
    groups = ((group, len(list(same))) for group, same in itertools.groupby(grid.groups))
    yield '<div class="matrix"><table><thead><tr><td>' + "".join(
        f'<th colspan="{n}">{escape(g)}' for g, n in groups
    )
    yield "<tr><td>" + "".join(f"<th>{escape(target)}" for target in grid.targets) + "<tbody>"
    for label, entries in grid.rows.items():
        kind = "bad" if any(entry.status in UNEXPECTED for entry in entries) else "fine"
        links = (
            f'<td><a class="{escape(e.status)}" href="#cell-{e.cell}">{escape(e.text)}</a>'
            if e.text
            else "<td>"
            for e in entries
        )
        yield f'<tr class="{kind}"><th scope="row">{escape(label)}{"".join(links)}'
    yield "</table></div>" + "".join(f'<p class="quiet">{escape(line)}</p>' for line in grid.legend)


def _cell(number: int, leg: str, cell: table.Cell) -> str:
    bad = any(outcome["status"] in UNEXPECTED for outcome in cell["targets"].values())
    heads, sections = [], []
    for target, outcome in cell["targets"].items():
        verdict = escape(f"{target}: {table.word(outcome)}")
        head = f'<b class="{escape(outcome["status"])}">{verdict}</b>'
        passed = outcome["status"] == "passed"
        told = f"<p>{escape(table.coverage(outcome))}</p>" if passed else ""
        told += f"<pre>{escape(outcome['message'])}</pre>" if outcome["message"] else ""
        heads.append(head)
        sections.append(f"<section><h3>{head}</h3>{plots.plots(outcome)}{told}</section>")
    title = escape(" ".join(filter(None, [leg, cell["id"], cell["name"]])))
    # A link to an id inside a closed <details> opens it.
    return (
        f'<details class="{"bad" if bad else "fine"}"{" open" * bad}>'
        f"<summary>{title} {' '.join(heads)}</summary>"
        f'<div id="cell-{number}">{"".join(sections)}</div></details>'
    )
