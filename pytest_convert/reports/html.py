"""One self-contained page with no script: the table, then each cell's plots and failure."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import Path

from pytest_convert.core.results import UNEXPECTED, Outcome
from pytest_convert.core.text import joined
from pytest_convert.reports import changes, destination, passes, plots, table
from pytest_convert.reports.document import Report
from pytest_convert.reports.text import StyledText

_OPENING = '<!doctype html><html lang="en"><meta charset="utf-8"><title>Conversions</title>'
"""The first line of every page that any release wrote, by which we know a page as ours."""


def is_page(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_OPENING)) == _OPENING.encode()


FILE = destination.FileKind("an HTML report", is_page)


def render(legs: Mapping[str, Report]) -> str:
    import jinja2  # Most runs write no page, and need not pay for this import.

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("pytest_convert", "reports"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        any_fails=_any_fails,
        coverage=passes.coverage,
        frame=plots.FRAME,
        gate_lines=changes.lines,
        plots=plots.plots,
        provenance=table.provenance,
        word=table.word,
    )
    cells = [
        (joined(leg, cell.id, cell.name), cell)
        for leg, report in legs.items()
        for cell in report.cells
    ]
    counts = Counter(outcome.status for _, cell in cells for outcome in cell.targets.values())
    grid = table.build(legs)
    return environment.get_template("page.html.jinja").render(
        opening=_OPENING,
        counts=sorted(counts.items()),
        legs=legs,
        table=grid,
        groups=[(group, len(list(same))) for group, same in itertools.groupby(grid.groups)],
        cells=cells,
    )


def _any_fails(outcomes: Iterable[Outcome | StyledText]) -> bool:
    return any(outcome.status in UNEXPECTED for outcome in outcomes)
