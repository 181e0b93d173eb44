"""The baseline file. docs/gate.md gives its format."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from pytest_convert import files
from pytest_convert.errors import UsageError
from pytest_convert.results import Point, Stage

FORMAT = 1
Key = tuple[str, str | None]
"""A cell's test id, and its name."""


@dataclass(frozen=True)
class Record:
    """One target's outcome, as far as the gate compares it."""

    status: str
    stage: str | None = None
    repairs: tuple[str, ...] = ()
    """Those that it cannot do without."""
    failing: Point | None = None
    passing: tuple[Point, ...] = ()

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Record:
        if saved["status"] not in ("passed", "failed"):
            raise ValueError(f"unknown status {saved['status']!r}")
        return cls(
            saved["status"],
            saved["stage"] and str(Stage(saved["stage"])),
            tuple(saved["repairs"]),
            saved["failing"] and Point(**saved["failing"]),
            tuple(Point(**point) for point in saved["passing"]),
        )


@dataclass(frozen=True)
class Entry:
    id: str
    name: str | None
    opset: int | None
    device: str
    reference: Mapping[str, Any]
    """A fingerprint of the reference's weights, inputs and outputs."""
    targets: Mapping[str, Record]

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Entry:
        targets = {name: Record.from_json(record) for name, record in saved["targets"].items()}
        return cls(**{**saved, "targets": targets})

    @property
    def key(self) -> Key:
        return self.id, self.name


@dataclass(frozen=True)
class Baseline:
    seed: int
    versions: Mapping[str, str] = field(default_factory=dict)
    cells: Mapping[Key, Entry] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path) -> Baseline:
        saved = files.read_json(path, "baseline", FORMAT)
        try:
            entries = map(Entry.from_json, saved["cells"])
            return cls(int(saved["seed"]), dict(saved["versions"]), {e.key: e for e in entries})
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise UsageError(f"{path} is not a baseline, or is damaged: {error!r}") from None

    def write(self, path: Path) -> None:
        keys = sorted(self.cells, key=lambda key: (key[0], key[1] or ""))
        cells = [asdict(self.cells[key]) for key in keys]
        saved = {"format": FORMAT, "seed": self.seed, "versions": self.versions, "cells": cells}
        files.write_text(path, json.dumps(saved, indent=1, ensure_ascii=False) + "\n")
