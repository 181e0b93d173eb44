"""The upgrade gate's property, on the graphs and mutants of the other halves.

A graph is given a past, and a baseline is written. A second run must then show no change, and each
mutant, with the same past, must be a regression. The pasts take turns over the graphs.
"""

from __future__ import annotations

import collections
import math
import tempfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import onnx

from benchmarks.verdicts import faults, mutations
from benchmarks.verdicts.harness import Conversion, Harness
from benchmarks.verdicts.model import Model
from benchmarks.verdicts.mutants import SETTINGS, TARGET
from benchmarks.verdicts.planting import Planter
from pytest_convert.core.results import Result, Status
from pytest_convert.engine.gate.baseline import Baseline, StoredResult

PASTS = ("passed", "drift", "one size", "garbage")
"""No fault, or the first output is slightly off, far off at the example's sizes, or far off."""
SURVIVORS = {
    (
        "softmax-50000",
        "float16",
        "drift",
        "small column: index 44348 on axis 1 of output 0 times 1.1",
    ),
}
"""Where the property is known not to hold. docs/measurements.md says why."""


@dataclass(frozen=True)
class Verdict:
    model: str
    dtype: str
    past: str
    mutant: str | None
    """None for the run with nothing changed."""
    changes: tuple[str, ...]
    red: bool
    undone: bool
    """Whether the mutant cancels the past, so that the graph is right again."""

    @property
    def holds(self) -> bool:
        if self.mutant is None:
            return not self.changes
        return self.red or self.undone

    def __str__(self) -> str:
        what = f"GREEN after {self.mutant}" if self.mutant else "CHANGED with nothing changed"
        if self.undone:
            what = f"undone by {self.mutant}"
        return f"{self.model} {self.dtype} [{self.past}] {what} {list(self.changes)}"


def check_model(
    harness: Harness, model: Model, seed: int, dtypes: Sequence[str], past: str | None = None
) -> list[Verdict]:
    verdicts = []
    with tempfile.TemporaryDirectory() as folder:
        for dtype in model.dtypes:
            if dtype in dtypes and not faults.listed(model.name, dtype, TARGET):
                turn = zlib.crc32(f"{model.name} {dtype}".encode()) + seed
                sound = Conversion.exported(model, dtype, Path(folder))
                verdicts += _check(harness, sound, past or PASTS[turn % len(PASTS)], seed)
    return verdicts


def _check(harness: Harness, sound: Conversion, past: str, seed: int) -> list[Verdict]:
    count = math.prod(next(iter(sound.model.example(sound.dtype).values())).shape)

    def run(graph: onnx.ModelProto, baseline: Baseline, update: bool = False) -> Result:
        conversion = replace(sound, path=sound.path.with_name("gated.onnx"))
        onnx.save(_with_past(graph, past, sound.dtype, count), conversion.path)
        options = {"seed": seed, "update_baseline": update}
        return harness.check(
            conversion,
            "file+module",
            [TARGET],
            options,
            settings=SETTINGS,
            baseline=baseline,
            id="gated",
        )

    entry = StoredResult.from_json(run(onnx.load(sound.path), Baseline(seed), update=True).entry)
    # The search need not try the example's sizes, and then the past leaves no mark.
    seen = "passed" if entry.targets[TARGET].status == "passed" else past
    Baseline(seed, {}, {entry.key: entry}).write(path := sound.path.with_name("baseline.json"))
    baseline = Baseline.read(path)

    graphs = [(None, onnx.load(sound.path))]
    for mutant in Planter(sound).mutants(harness.cache / "screened"):
        graphs.append((f"{mutant.kind}: {mutant.description}", mutant.graph))
    verdicts = []
    for mutant, graph in graphs:
        result = run(graph, baseline)
        changes = tuple(f"{change.kind}: {change.text}" for change in result.changes)
        undone = seen != "passed" and result.targets[TARGET].status is Status.PASSED
        verdicts.append(
            Verdict(sound.model.name, sound.dtype, seen, mutant, changes, not result.ok, undone)
        )
    return verdicts


def _with_past(model: onnx.ModelProto, past: str, dtype: str, count: int) -> onnx.ModelProto:
    """The first output becomes y * factor + offset. `count` is the size of the example's input."""
    if past == "passed":
        return model
    graph, output = model.graph, model.graph.output[0]
    kind = output.type.tensor_type.elem_type
    factor, offset = -2.0, 1.0
    # A past must not erase what a mutant changes, as a 1 does in float16 and a -1 does in a bool.
    if kind == onnx.TensorProto.FLOAT16:
        offset = 0.0
    if kind == onnx.TensorProto.BOOL:
        factor = -1.0
    if past == "drift" and kind in (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16):
        factor, offset = 1 + mutations.SLIGHT[dtype] / 2, 0.0
    for node in graph.node:
        for names in (node.input, node.output):
            names[:] = ["past_y" if name == output.name else name for name in names]
    constants = {"past_factor": np.float32(factor), "past_offset": np.float32(offset)}
    constants["past_count"] = np.int64(count)
    graph.initializer.extend(
        onnx.numpy_helper.from_array(np.array(v), n) for n, v in constants.items()
    )
    make = onnx.helper.make_node
    graph.node.extend(
        [
            make("Cast", ["past_y"], ["past_right"], to=onnx.TensorProto.FLOAT),
            make("Mul", ["past_right", "past_factor"], ["past_scaled"]),
            make("Add", ["past_scaled", "past_offset"], ["past_wrong"]),
            make("Size", [graph.input[0].name], ["past_size"]),
            make(
                "Equal",
                ["past_size", "past_count" if past == "one size" else "past_size"],
                ["past_at"],
            ),
            make("Where", ["past_at", "past_wrong", "past_right"], ["past_chosen"]),
            make("Cast", ["past_chosen"], [output.name], to=kind),
        ]
    )
    return model


def progress(verdicts: Sequence[Verdict]) -> str:
    broken = [verdict for verdict in verdicts if not verdict.holds]
    return "\n  ".join(
        [f"{len(verdicts) - len(broken)} of {len(verdicts)} hold", *map(str, broken)]
    )


def report(verdicts: Sequence[Verdict]) -> bool:
    """Print the score, and return whether the property held for all but the known survivors."""
    counts = collections.Counter((v.past, v.mutant is not None, v.holds) for v in verdicts)
    print(f"\n{'gate':12}", *(f"{title:>12}" for title in ("no change", "changed", "red", "green")))
    for past in PASTS:
        row = (counts[past, mutant, holds] for mutant in (False, True) for holds in (True, False))
        print(f"  {past:10}", *(f"{count:12}" for count in row))
    for verdict in verdicts:
        if verdict.undone or not verdict.holds:
            print(verdict)
    broken = {(v.model, v.dtype, v.past, v.mutant) for v in verdicts if not v.holds}
    return bool(verdicts) and broken <= SURVIVORS
