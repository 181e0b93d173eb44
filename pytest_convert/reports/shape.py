"""What a JSON report must hold for a page to be made of it. Users edit and filter these files."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from pytest_convert.core.json_shape import ByName, Newer, OrNull, faults
from pytest_convert.core.results import Stage, Status

_OUTCOME = {
    "status": {str(status) for status in Status},
    "stage": OrNull({str(stage) for stage in Stage}),
    "message": OrNull(str),
    "repairs": [str],
    "covered": {"sizes": int, "ranges": ByName((int, int))},
    "tried": list,
    "placement": Newer({"on_gpu": [str], "fell_back": [str]}),
}
_PASS = {
    "examples": int,
    "samples": int,
    "max_abs_error": float,
    "tolerance_used": float,
    "tolerance": str,
}
_CELL = {
    "id": str,
    "name": OrNull(str),
    "opset": OrNull(int),
    "device": str,
    "targets": ByName(_OUTCOME),
}
_GATE = {
    "versions": ByName((OrNull(str), OrNull(str))),
    "changes": [{"id": str, "name": OrNull(str), "target": OrNull(str), "kind": str, "text": str}],
    "regressions": int,
    "compared": int,
    "not_run": int,
    "targets_not_run": Newer([str]),
}
_REPORT = {"seed": int, "versions": ByName(str), "exit_status": int, "cells": [_CELL]}


def first_fault(report: Mapping[str, Any]) -> str | None:
    return next(_report_faults(report), None)


def _report_faults(report: Mapping[str, Any]) -> Iterator[str]:
    """Each step relies on there being no fault before it."""
    yield from faults(report, _REPORT, "")
    yield from faults(report.get("gate"), OrNull(_GATE), "gate")
    for number, cell in enumerate(report["cells"]):
        for target, outcome in cell["targets"].items():
            place = f"cells[{number}].targets.{target}"
            if outcome["status"] == Status.PASSED:
                yield from faults(outcome, _PASS, place)
            row = (*[int for _ in outcome["covered"]["ranges"]], int, OrNull(float))
            yield from faults(outcome["tried"], [row], f"{place}.tried")
