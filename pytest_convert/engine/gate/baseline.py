"""The baseline file. docs/gate.md gives its format."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, TypedDict, TypeVar

from pytest_convert.arithmetic.formats import FORMATS
from pytest_convert.core import files, typed_json
from pytest_convert.core.errors import UsageError
from pytest_convert.core.known import DEVICES
from pytest_convert.core.results import Point, Stage
from pytest_convert.core.typed_json import Damaged
from pytest_convert.engine.gate import distance
from pytest_convert.engine.gate.cost import Cost
from pytest_convert.engine.gate.extent import Extent
from pytest_convert.engine.gate.strength import Strength

FORMAT = 2
Key = tuple[str, str | None]
"""A cell's test id, as `plain_id` gives it, and its name."""

T = TypeVar("T")

_ADDED_IN_FORMAT_2 = frozenset(
    ["configured", "filters", "strength", "cost", "exporter", "marks", "extent", "checked"]
)
"""In a file of format 1 these fields are left empty, and the next update fills them in."""
_LEFT_OUT_IF_NONE = frozenset(["setup", "criterion"])


def plain_id(test_id: str) -> str:
    """The id without `legacy-`, which pytest adds only in a run of both exporters."""
    return re.sub(r"(?<=[\[-])(legacy-)+(?=opset\d+-)", "", test_id)


@dataclass(frozen=True)
class StoredOutcome:
    """One target's outcome, as far as the gate compares it."""

    status: Literal["passed", "failed"]
    stage: Stage | None = None
    repairs: tuple[str, ...] = ()
    """The repairs that it needs to pass."""
    failing: Point | None = None
    passing: tuple[Point, ...] = ()
    extent: Extent | None = None
    checked: str | None = None
    """A digest of the failing input's values, and of the tolerance that they failed by."""


@dataclass(frozen=True)
class StoredResult:
    """One cell, as far as the gate compares it."""

    id: str
    name: str | None
    opset: int | None
    device: str
    reference: Mapping[str, Any]
    """A fingerprint of the reference's weights, inputs and outputs."""
    targets: Mapping[str, StoredOutcome]
    strength: Strength | None = None
    cost: Cost | None = None
    exporter: str | None = None
    """The exporter that its test is parametrized by, if any."""
    marks: Sequence[str] | None = None
    """The names of its test's markers, which tell whether `-m` would select it."""

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> StoredResult:
        return typed_json.convert(saved, cls)

    def to_json(self) -> dict[str, Any]:
        """Its entry in the file. What has no order of its own is sorted, to keep diffs small."""
        saved: dict[str, Any] = typed_json.plain(self)
        saved["targets"] = _sorted(saved["targets"])
        for outcome in saved["targets"].values():
            if extent := outcome["extent"]:
                extent["profiles"] = _sorted(extent["profiles"])
                if extent["setup"] is None:
                    del extent["setup"]
        if strength := saved["strength"]:
            strength["tolerances"] = _sorted(strength["tolerances"])
            for tolerance in strength["tolerances"].values():
                if tolerance["criterion"] is None:
                    del tolerance["criterion"]
        return saved

    @property
    def is_complete(self) -> bool:
        """Whether it holds all that the gate compares."""
        failures = [record for record in self.targets.values() if record.failing]
        return self.strength is not None and all(record.extent for record in failures)

    @property
    def key(self) -> Key:
        return plain_id(self.id), self.name


@dataclass(frozen=True)
class Baseline:
    seed: int
    versions: Mapping[str, str] = field(default_factory=dict)
    cells: Mapping[Key, StoredResult] = field(default_factory=dict)
    configured: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The targets, opsets, devices and exporters that the project's configuration selects."""
    filters: Sequence[str] | None = None
    """The configuration's own filters of tests, such as `-m not slow`."""

    @classmethod
    def read(cls, path: Path) -> Baseline:
        saved = files.read_json(path, "baseline", FORMAT)
        is_format_1 = saved["format"] == 1
        try:
            file = typed_json.convert(saved, _File)
            optional = _LEFT_OUT_IF_NONE | (_ADDED_IN_FORMAT_2 if is_format_1 else set())
            typed_json.require_complete(file, saved, optional, "$")
            for number, cell in enumerate(file.cells):
                _check_cell(cell, f"$.cells[{number}]")
        except Damaged as error:
            raise UsageError(f"{path} is not a baseline, or is damaged: {error}") from None
        cells = {cell.key: cell for cell in file.cells}
        if is_format_1:
            cells = {key: replace(c, exporter=_exporter_in(c.id)) for key, c in cells.items()}
        return cls(file.seed, file.versions, cells, file.configured, file.filters)

    def write(self, path: Path) -> None:
        keys = sorted(self.cells, key=lambda key: (key[0], key[1] or ""))
        saved = {
            "format": FORMAT,
            "seed": self.seed,
            "versions": self.versions,
            "configured": _sorted(self.configured),
            "filters": self.filters,
            "cells": [self.cells[key].to_json() for key in keys],
        }
        files.write_text(path, json.dumps(saved, indent=1, ensure_ascii=False) + "\n")


@dataclass(frozen=True)
class _File:
    """A baseline as its file has it, with the cells in a list."""

    seed: int
    versions: Mapping[str, str]
    cells: Sequence[StoredResult]
    configured: Mapping[str, Sequence[str]] = field(default_factory=dict)
    filters: Sequence[str] | None = None


class _Fingerprint(TypedDict):
    """What `fingerprint.take` gives, but for the outputs' names, which older files lack."""

    weights: str
    inputs: str
    outputs: list[list[str]]


def _check_cell(cell: StoredResult, place: str) -> None:
    """Check what the types of its fields do not say."""
    _require_one_of(DEVICES, cell.device, f"{place}.device")
    typed_json.convert(cell.reference, _Fingerprint, f"{place}.reference")
    typed_json.convert(cell.reference.get("names"), list[str] | None, f"{place}.reference.names")
    if cell.strength is not None:
        for output, tolerance in cell.strength.tolerances.items():
            if tolerance.narrow is not None:
                where = f"{place}.strength.tolerances.{output}.narrow"
                _require_one_of(FORMATS, tolerance.narrow, where)
    for target, outcome in cell.targets.items():
        if outcome.extent is not None:
            _check_profiles(outcome.extent, f"{place}.targets.{target}.extent.profiles")


def _check_profiles(extent: Extent, place: str) -> None:
    for label, profiles in extent.profiles.items():
        for packed in filter(None, profiles):
            try:
                distance.unpack(packed)
            except ValueError as error:
                raise Damaged(f"{place}.{label}", str(error)) from None


def _require_one_of(choices: Collection[str], value: str, place: str) -> None:
    if value not in choices:
        raise Damaged(place, f"Expected one of {', '.join(choices)}")


def _exporter_in(test_id: str) -> str | None:
    """The exporter that a test is parametrized by, which format 1 recorded only in its id."""
    found = re.search(r"[\[-](dynamo-)?opset\d+-", test_id)
    if found is None:
        return None
    return "dynamo" if found[1] else "legacy"


def _sorted(mapping: Mapping[str, T]) -> dict[str, T]:
    return {key: mapping[key] for key in sorted(mapping)}
