"""What a JSON report must hold for a page to be made of it. Users edit and filter these files."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from pytest_convert.results import Stage, Status


@dataclass(frozen=True)
class OrNull:
    shape: object


class Newer(OrNull):
    """A key that older reports do not have."""


@dataclass(frozen=True)
class ByName:
    """An object with any keys, whose values all have one shape."""

    shape: object


# A dict is an object with at least those keys, a list is an array of its one element, a tuple is
# an array of exactly those elements, and a set is a choice of words.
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
_WORDS = {str: "text", int: "a whole number", float: "a number", list: "a list", dict: "an object"}
_LARGEST = 1 << 63
"""No size or count is larger, and a plot cannot scale what a float does not hold."""


def first_fault(report: Mapping[str, Any]) -> str | None:
    return next(_report_faults(report), None)


def _report_faults(report: Mapping[str, Any]) -> Iterator[str]:
    """Each step relies on there being no fault before it."""
    yield from _faults(report, _REPORT, "")
    yield from _faults(report.get("gate"), OrNull(_GATE), "gate")
    for number, cell in enumerate(report["cells"]):
        for target, outcome in cell["targets"].items():
            place = f"cells[{number}].targets.{target}"
            if outcome["status"] == Status.PASSED:
                yield from _faults(outcome, _PASS, place)
            row = (*[int for _ in outcome["covered"]["ranges"]], int, OrNull(float))
            yield from _faults(outcome["tried"], [row], f"{place}.tried")


def _faults(value: Any, shape: object, place: str) -> Iterator[str]:
    if isinstance(shape, OrNull):
        if value is not None:
            yield from _faults(value, shape.shape, place)
    elif isinstance(shape, type):
        if not _is_a(value, shape):
            yield f"{place} is not {_WORDS[shape]}"
    elif isinstance(shape, set):
        if not isinstance(value, str) or value not in shape:
            yield f"{place} is not one of {', '.join(sorted(shape))}"
    elif isinstance(shape, (dict, ByName)):
        yield from _faults(value, dict, place)
        parts = shape if isinstance(shape, dict) else dict.fromkeys(value, shape.shape)
        for key, part in parts.items():
            inner = f"{place}.{key}" if place else key
            if key not in value and not isinstance(part, Newer):
                yield f"{inner} is missing"
            yield from _faults(value.get(key), part, inner)
    elif isinstance(shape, (list, tuple)):
        yield from _faults(value, list, place)
        if isinstance(shape, tuple) and len(value) != len(shape):
            yield f"{place} does not have {len(shape)} entries"
        for index, entry in enumerate(value):
            part = shape[index] if isinstance(shape, tuple) else shape[0]
            yield from _faults(entry, part, f"{place}[{index}]")


def _is_a(value: object, kind: type) -> bool:
    if isinstance(value, int):
        return kind in (int, float) and abs(value) <= _LARGEST
    if isinstance(value, float):
        return kind is float and math.isfinite(value)
    return isinstance(value, kind)
