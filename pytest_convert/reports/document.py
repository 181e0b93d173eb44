"""A run's `Report`, from which every other report is made, and its JSON file.

docs/reports.md gives the file's format.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from pytest_convert.core import files, typed_json
from pytest_convert.core.changes import GateSummary
from pytest_convert.core.errors import UsageError
from pytest_convert.core.results import Interpreter, Outcome, Result, Status
from pytest_convert.core.typed_json import Damaged, Finite, Whole
from pytest_convert.reports import destination

FORMAT = 1

# These fields have defaults in the dataclasses, but a page that showed the defaults would mislead.
_OUTCOME_KEYS = ("status", "stage", "message", "repairs", "covered", "tried")
_COVERAGE_KEYS = ("sizes", "ranges")
_PLACEMENT_KEYS = ("on_gpu", "fell_back")
_PASS_TYPES = {
    "examples": Whole,
    "samples": Whole,
    "max_abs_error": Finite,
    "tolerance_used": Finite,
    "tolerance": str,
}


@dataclass(frozen=True, kw_only=True)
class Report:
    """One pytest run."""

    seed: int
    versions: Mapping[str, str]
    gate: GateSummary | None = None
    exit_status: int
    failed_tests: tuple[str, ...] = ()
    interpreters: tuple[Interpreter, ...] = ()
    cells: tuple[Result, ...]


def is_report(path: Path) -> bool:
    """Whether the file is a JSON report. A baseline has the same keys, but for `exit_status`."""
    saved = files.json_or_none(path)
    keys = {"format", "seed", "versions", "cells", "exit_status"}
    return isinstance(saved, dict) and saved.keys() >= keys


def _is_replaceable(path: Path) -> bool:
    # Scripts leave `{}` for their later steps to read if the run dies, so it counts as empty.
    return is_report(path) or files.json_or_none(path) == {}


FILE = destination.FileKind("a JSON report", _is_replaceable)


def write(path: Path, report: Report) -> None:
    """Write one cell to a line: as easy to search as an indented file, and many times quicker."""
    head = {"format": FORMAT, **typed_json.plain(replace(report, cells=()))}
    opening = json.dumps(head).removesuffix("]}")  # It ends with the empty list of cells.
    cells = ",\n".join(cell.to_json_text() for cell in report.cells)
    FILE.write(path, f"{opening}\n{cells}\n]}}\n")


def read(path: Path) -> Report:
    saved = files.read_json(path, "report", FORMAT)
    try:
        report = typed_json.convert(saved, Report)
        for number, cell in enumerate(report.cells):
            for target, outcome in cell.targets.items():
                place = f"$.cells[{number}].targets.{target}"
                _check_outcome(outcome, saved["cells"][number]["targets"][target], place)
    except Damaged as error:
        raise UsageError(
            f"{path} is not a report, or is damaged: {error}. Write one with --convert-json"
        ) from None
    return report


def _check_outcome(outcome: Outcome, saved: Mapping[str, Any], place: str) -> None:
    """Check what the pages need of an outcome, beyond the types of its fields."""
    typed_json.require_keys(saved, _OUTCOME_KEYS, place)
    typed_json.require_keys(saved["covered"], _COVERAGE_KEYS, f"{place}.covered")
    if outcome.placement is not None:
        typed_json.require_keys(saved["placement"], _PLACEMENT_KEYS, f"{place}.placement")
    if outcome.status is Status.PASSED:
        typed_json.require_keys(saved, _PASS_TYPES, place)
        for key, kind in _PASS_TYPES.items():
            typed_json.convert(saved[key], kind, f"{place}.{key}")
    sizes = [Whole] * len(outcome.covered.ranges)
    columns = (*sizes, Literal[0, 1], Finite | None)
    typed_json.convert(outcome.tried, list[tuple[columns]], f"{place}.tried")  # type: ignore[valid-type]
