"""The baseline file. docs/gate.md gives its format."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from pytest_convert.arithmetic.formats import FORMATS
from pytest_convert.core import files
from pytest_convert.core.errors import UsageError
from pytest_convert.core.json_shape import ByName, Newer, OrNull, faults
from pytest_convert.core.known import DEVICES
from pytest_convert.core.results import Point, Stage
from pytest_convert.engine.gate.cost import Cost
from pytest_convert.engine.gate.extent import Extent
from pytest_convert.engine.gate.strength import Strength

FORMAT = 2
Key = tuple[str, str | None]
"""A cell's test id, as `plain_id` gives it, and its name."""

_POINT = {"sizes": ByName(int), "draw": int, "sample": OrNull(int)}
_RECORD = {
    "status": {"passed", "failed"},
    "stage": OrNull({str(stage) for stage in Stage}),
    "repairs": [str],
    "failing": OrNull(_POINT),
    "passing": [_POINT],
    "checked": OrNull(str),
    "extent": OrNull(
        {"outputs": [str], "readings": ByName(str), "profiles": ByName([OrNull(str)])}
    ),
}
_STRENGTH = {
    "dims": ByName((int, int, int)),
    "ends": [ByName(int)],
    "inputs": ByName(
        {"axes": [str], "largest": [int], "low": OrNull(float), "high": OrNull(float)}
    ),
    "tolerances": ByName(
        {"atol": OrNull(float), "rtol": OrNull(float), "narrow": OrNull(set(FORMATS))}
    ),
}
_ENTRY = {
    "id": str,
    "name": OrNull(str),
    "opset": OrNull(int),
    "device": set(DEVICES),
    "reference": {"weights": str, "inputs": str, "names": Newer([str]), "outputs": [[str]]},
    "targets": ByName(_RECORD),
    "strength": OrNull(_STRENGTH),
    "cost": OrNull({"sizes": ByName(int), "multiply_adds": OrNull(int), "bytes": int}),
    "exporter": OrNull(str),
    "marks": OrNull([str]),
}
_BASELINE = {
    "seed": int,
    "versions": ByName(str),
    "configured": ByName([str]),
    "filters": OrNull([str]),
    "cells": [_ENTRY],
}


def plain_id(test_id: str) -> str:
    """A legacy cell's id names its exporter only in a run of both. It is one cell either way."""
    return re.sub(r"(?<=[\[-])(legacy-)+(?=opset\d+-)", "", test_id)


@dataclass(frozen=True)
class StoredOutcome:
    """One target's outcome, as far as the gate compares it."""

    status: str
    stage: str | None = None
    repairs: tuple[str, ...] = ()
    """Those that it cannot do without."""
    failing: Point | None = None
    passing: tuple[Point, ...] = ()
    extent: Extent | None = None
    checked: str | None = None
    """A digest of the failing input's values, and of the tolerance that they failed by."""

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> StoredOutcome:
        return cls(
            saved["status"],
            saved["stage"],
            tuple(saved["repairs"]),
            saved["failing"] and Point(**saved["failing"]),
            tuple(Point(**point) for point in saved["passing"]),
            saved["extent"] and Extent.from_json(saved["extent"]),
            saved["checked"],
        )

    def to_json(self) -> dict[str, Any]:
        plain = asdict(replace(self, extent=None))
        return {**plain, "extent": self.extent and self.extent.to_json()}


@dataclass(frozen=True)
class StoredResult:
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
    """The one that its test is parametrized by, if any."""
    marks: Sequence[str] | None = None
    """The names of its test's markers, which tell whether `-m` would select it."""

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> StoredResult:
        parsed = {
            "targets": {
                name: StoredOutcome.from_json(each) for name, each in saved["targets"].items()
            },
            "strength": saved["strength"] and Strength.from_json(saved["strength"]),
            "cost": saved["cost"] and Cost(**saved["cost"]),
        }
        return cls(**{**saved, **parsed})

    def to_json(self) -> dict[str, Any]:
        return {
            **vars(self),
            "targets": {name: self.targets[name].to_json() for name in sorted(self.targets)},
            "strength": self.strength and self.strength.to_json(),
            "cost": self.cost and asdict(self.cost),
        }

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
        try:
            if saved["format"] == 1:
                saved = _from_format_1(saved)
            if fault := next(faults(saved, _BASELINE, ""), None):
                raise ValueError(fault)
            cells = {entry.key: entry for entry in map(StoredResult.from_json, saved["cells"])}
            return cls(
                saved["seed"], saved["versions"], cells, saved["configured"], saved["filters"]
            )
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            why = f"{error} is missing" if isinstance(error, KeyError) else error
            raise UsageError(f"{path} is not a baseline, or is damaged: {why}") from None

    def write(self, path: Path) -> None:
        keys = sorted(self.cells, key=lambda key: (key[0], key[1] or ""))
        saved = {
            "format": FORMAT,
            "seed": self.seed,
            "versions": self.versions,
            "configured": dict(sorted(self.configured.items())),
            "filters": self.filters,
            "cells": [self.cells[key].to_json() for key in keys],
        }
        files.write_text(path, json.dumps(saved, indent=1, ensure_ascii=False) + "\n")


def _from_format_1(saved: Mapping[str, Any]) -> dict[str, Any]:
    """What it did not record is left empty, and is filled in by the next update."""
    cells, unrecorded = [], {"extent": None, "checked": None}
    for cell in saved["cells"]:
        exporter = None
        if found := re.search(r"[\[-](dynamo-)?opset\d+-", cell["id"]):
            exporter = "dynamo" if found[1] else "legacy"
        targets = {name: {**record, **unrecorded} for name, record in cell["targets"].items()}
        added = {"strength": None, "cost": None, "exporter": exporter, "marks": None}
        cells.append({**cell, **added, "targets": targets})
    return {**saved, "configured": {}, "filters": None, "cells": cells}
