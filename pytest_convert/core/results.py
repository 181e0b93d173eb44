"""What a cell found, as frozen values that turn into plain JSON.

There is one name for each level. A `Verdict` (in `compare/`) is about one input, an `Outcome` about
one target, and a `Result` about one cell.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_convert.core.changes import Change
from pytest_convert.core.word import Word

Sizes = Mapping[str, int]


class Stage(Word):
    EXPORT = "export"
    CONVERT = "convert"
    LOAD = "load"
    RUN = "run"
    SHAPE = "shape"
    DTYPE = "dtype"
    VALUES = "values"


COMPARED = (Stage.SHAPE, Stage.DTYPE, Stage.VALUES)
"""The stages at which a target has given outputs."""


class ErrorKind(Word):
    """How a tool failed to give outputs."""

    RAISED = "raised"
    CRASHED = "crashed"
    TIMED_OUT = "timed out"
    NO_KERNEL = "no kernel"
    """The runtime cannot run some op, which says nothing against the graph."""
    GAVE_UP = "gave up"
    """The converter stopped before it looked at any node."""


class Status(Word):
    PASSED = "passed"
    FAILED = "failed"
    XFAILED = "xfailed"
    XPASSED = "xpassed"
    SKIPPED = "skipped"


UNEXPECTED = (Status.FAILED, Status.XPASSED)
"""The statuses that fail a test."""


class Tool(Word):
    """The tools that a failure of any target can be blamed on. Each backend names its own."""

    EXPORTER = "exporter"
    ONNXRUNTIME = "onnxruntime"
    """It is the reference for a file, and so can be at fault for another target too."""
    ONNXSIM = "onnxsim"
    QUANTIZATION = "quantization"
    TRANSFORM = "transform"
    SCRIPT = "script"
    """What an export script did to the file after it had exported it."""
    FLOAT16 = "float16"
    """The graph overflows that format."""


REWRITERS = (Tool.ONNXSIM, Tool.TRANSFORM, Tool.SCRIPT)
"""The tools that make one graph from another."""
UPSTREAM = (Tool.EXPORTER, Tool.QUANTIZATION, Tool.FLOAT16, *REWRITERS)
"""The tools whose faults every target inherits."""


@dataclass(frozen=True)
class Point:
    """An input that a baseline can replay, with its seed."""

    sizes: Sizes
    draw: int = 0
    sample: int | None = None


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
class Loss:
    """How far the worst row of an output was from the reference's."""

    cosine: float
    snr: float
    """In decibels."""

    def __str__(self) -> str:
        return f"a cosine of {self.cosine:.6g} and an SNR of {self.snr:.1f} dB"


@dataclass(frozen=True)
class Layer:
    """A node of the float graph, and what its lossy twin makes of the same operands."""

    node: Node
    snr: float


@dataclass(frozen=True)
class Diagnosis:
    """What could be learned about a failure. Any part may be missing."""

    tool: str | None = None
    """A `Tool`, or one that the target's backend names."""
    node: Node | None = None
    frozen: Frozen | None = None
    pattern: str | None = None
    fixed_by: tuple[str, ...] = ()
    fixed_by_settings: Mapping[str, Any] | None = None
    fixed_by_export: Mapping[str, Any] | None = None
    """The `exporter` and `opset` of another export, which passed in ONNX Runtime."""
    fixed_by_compare: str | None = None
    """A criterion that a lossy graph passed, as it is written."""
    loss: Loss | None = None
    """On ordinary values. A pass under a criterion has it too."""
    layers: tuple[Layer, ...] = ()
    """Those that lose the most, worst first."""
    other_weights: tuple[str, ...] = ()
    """Tensors of the reference that a file holds other values for, which is why it fails."""
    by_values: bool = False
    """Whether other values at the same sizes pass."""
    cuda_only: bool = False
    """Whether the same artifact passed the failing input on the CPU."""
    reproducer: str | None = None
    clues: tuple[str, ...] = ()


@dataclass(frozen=True)
class Coverage:
    """The distinct sizes that a target was run at, and the span of each dim among them."""

    sizes: int = 0
    ranges: Mapping[str, tuple[int, int]] = field(default_factory=dict)


@dataclass(frozen=True)
class Placement:
    """Where the ops of a pass on an accelerator ran, by the runtime's names for their types."""

    on_gpu: tuple[str, ...] = ()
    fell_back: tuple[str, ...] = ()
    """Those that worked on the model's data on the CPU."""
    shape_arithmetic: tuple[str, ...] = ()
    """Those that computed sizes on the CPU, where runtimes keep that on purpose."""
    accelerator: str = "the GPU"
    """What `on_gpu` ran on."""
    fallback: str = "the CPU"
    """What the others ran on."""


@dataclass(frozen=True)
class Tokens:
    """Whether greedy decoding gives the reference's tokens."""

    same: bool
    steps: int
    """The most that any prompt was followed for."""
    step: int | None = None
    """The earliest at which a token differs, counting from 1. The rest say for which prompt."""
    row: int | None = None
    prompt: Point | None = None

    def __str__(self) -> str:
        if self.prompt is None:
            return f"greedy decoding gives the same tokens, for {self.steps} steps"
        where = f"the prompt at {format_sizes(self.prompt.sizes)}"
        if self.prompt.sample is not None:
            where = f"sample {self.prompt.sample}"
        place = f"at step {self.step}, in row {self.row} of {where}"
        return f"greedy decoding first gives another token {place}"


@dataclass(frozen=True)
class Latency:
    """How long one run takes at some sizes, on the machine that ran the check."""

    sizes: Sizes
    seconds: float
    """The median."""
    fastest: float
    runs: int

    def __str__(self) -> str:
        where = f" at {format_sizes(self.sizes)}" if self.sizes else ""
        return f"{self.seconds * 1000:.3g} ms{where}"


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
    kind: ErrorKind | None = None
    flaky: bool = False
    inconclusive: bool = False
    values: str | None = None
    examples: int = 0
    samples: int = 0
    undecided: int = 0
    covered: Coverage = field(default_factory=Coverage)
    tried: tuple[tuple[int | float | None, ...], ...] = field(default=(), repr=False)
    """`int` is spelled out, or reading a report would turn the sizes into floats."""
    max_abs_error: float | None = None
    tolerance_used: float | None = None
    tolerance: str | None = None
    converter: str | None = None
    repairs: tuple[str, ...] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    placement: Placement | None = None
    tokens: Tokens | None = None
    latency: tuple[Latency, ...] = ()
    notes: tuple[str, ...] = ()
    caveats: tuple[str, ...] = ()
    """Those of the notes that whoever deploys the model must read."""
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
    exporter: str | None = None
    example: Sizes = field(default_factory=dict)
    artifacts: Mapping[str, Path] = field(default_factory=dict)
    changes: tuple[Change, ...] = ()
    accepted: bool = False
    """Whether the changes are being written to the baseline."""
    entry: Mapping[str, Any] | None = field(default=None, repr=False)
    """What an updated baseline would hold for this cell."""
    file: str | None = None
    """Its test's file, relative to pytest's root. This and `line` are set when the test ends."""
    line: int | None = None

    @property
    def regressions(self) -> list[Change]:
        if self.accepted:
            return []
        return [change for change in self.changes if change.kind.fails_its_test]

    @property
    def outcomes(self) -> Mapping[str, Outcome]:
        return self.targets

    @property
    def ok(self) -> bool:
        statuses = {outcome.status for outcome in self.targets.values()}
        return statuses.isdisjoint(UNEXPECTED) and not self.regressions

    def to_json(self) -> dict[str, Any]:
        """The cell's entry in the JSON report: only dicts, lists, strings and numbers."""
        plain: dict[str, Any] = json.loads(self.to_json_text())
        return plain

    def to_json_text(self) -> str:
        cell = {name: value for name, value in vars(self).items() if name != "artifacts"}
        return json.dumps(cell, allow_nan=False, default=vars)


@dataclass(frozen=True)
class Interpreter:
    """Another Python than pytest's, which an option names for some targets."""

    option: str
    python: str
    packages: tuple[str, ...]
    """The distributions that those targets take from it."""
    shared: tuple[str, ...]
    """Those of them that pytest's own Python needs too."""


def format_sizes(sizes: Sizes, separator: str = ", ") -> str:
    return separator.join(f"{dim}={size}" for dim, size in sizes.items())
