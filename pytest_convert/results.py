"""What a cell found, as frozen values that turn into plain JSON."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from enum import Enum
from pathlib import Path
from typing import Any

Sizes = Mapping[str, int]


class _Word(str, Enum):
    def __str__(self) -> str:
        return str(self.value)


class Stage(_Word):
    EXPORT = "export"
    CONVERT = "convert"
    LOAD = "load"
    RUN = "run"
    SHAPE = "shape"
    DTYPE = "dtype"
    VALUES = "values"


class Status(_Word):
    PASSED = "passed"
    FAILED = "failed"
    XFAILED = "xfailed"
    XPASSED = "xpassed"
    SKIPPED = "skipped"


class Tool(_Word):
    EXPORTER = "exporter"
    ONNXRUNTIME = "onnxruntime"
    ONNXRUNTIME_OPTIMIZER = "onnxruntime-optimizer"
    X2PADDLE = "x2paddle"
    PADDLE = "paddle"
    PADDLE_OPTIMIZER = "paddle-optimizer"


@dataclass(frozen=True)
class Node:
    """A node of the ONNX graph, with the PyTorch module and line that made it."""

    name: str | None = None
    op: str | None = None
    module: str | None = None
    source: str | None = None
    code: str | None = None


@dataclass(frozen=True)
class Frozen:
    """Something that tracing turned into a constant. No dims means that values decide it."""

    dims: tuple[str, ...]
    branch: bool
    converted: bool
    """Whether the model's code made a Python value of it, as `int()` and `if` do."""
    source: str | None
    code: str | None


@dataclass(frozen=True)
class Diagnosis:
    """What could be learned about a failure. Any part may be missing."""

    tool: Tool | None = None
    node: Node | None = None
    frozen: Frozen | None = None
    pattern: str | None = None
    fixed_by: tuple[str, ...] = ()
    fixed_by_settings: Mapping[str, Any] | None = None
    reproducer: str | None = None
    clues: tuple[str, ...] = ()


@dataclass(frozen=True)
class Coverage:
    """The distinct sizes that a target was run at, and the span of each dim among them."""

    sizes: int = 0
    ranges: Mapping[str, tuple[int, int]] = field(default_factory=dict)


@dataclass(frozen=True)
class Outcome(Diagnosis):
    """One target's verdict in one cell. docs/reports.md describes each field."""

    status: Status = Status.FAILED
    stage: Stage | None = None
    sizes: Sizes | None = None
    seed: int | None = None
    draw: int | None = None
    sample: int | None = None
    cause: str | None = None
    flaky: bool = False
    examples: int = 0
    samples: int = 0
    covered: Coverage = field(default_factory=Coverage)
    max_abs_error: float | None = None
    tolerance_used: float | None = None
    tolerance: str | None = None
    repairs: tuple[str, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    reason: str | None = None
    message: str | None = None


@dataclass(frozen=True)
class Result:
    """One cell: a fixture call at one opset on one device."""

    id: str
    name: str | None
    opset: int | None
    device: str
    targets: Mapping[str, Outcome]
    reference: str = "PyTorch"
    example: Sizes = field(default_factory=dict)
    artifacts: Mapping[str, Path] = field(default_factory=dict)

    @property
    def outcomes(self) -> Mapping[str, Outcome]:
        return self.targets

    @property
    def ok(self) -> bool:
        return not any(o.status in (Status.FAILED, Status.XPASSED) for o in self.targets.values())

    def to_json(self) -> dict[str, Any]:
        """The cell's entry in the JSON report: only dicts, lists, strings and numbers."""
        cell = asdict(self)
        del cell["artifacts"]
        plain: dict[str, Any] = json.loads(json.dumps(cell, allow_nan=False))
        return plain


def format_sizes(sizes: Sizes, separator: str = ", ") -> str:
    return separator.join(f"{dim}={size}" for dim, size in sizes.items())
