"""Sound conversions, none of which should fail.

At each seed a model has one cell in each of its dtypes. The cell's route turns with the seed, so
three seeds in a row take every model through every route in every dtype.
"""

from __future__ import annotations

import collections
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import onnx

from benchmarks.verdicts import evidence, faults
from benchmarks.verdicts.harness import ROUTES, Conversion, Harness
from benchmarks.verdicts.model import Model
from benchmarks.verdicts.simulated import gpu, winograd
from benchmarks.verdicts.simulated.sequential import Sequential
from pytest_convert import Status, UsageError
from pytest_convert.core.results import Stage, Tool, format_sizes

ON_GPU = ("kernels", "reference")
"""What may run on a GPU: the target's sums, or the module."""


@dataclass(frozen=True)
class Verdict:
    """What the plugin said of one target in one cell."""

    model: str
    dtype: str
    route: str
    seed: int
    target: str
    inputs: int = 0
    """How many inputs the target was run on."""
    alarm: str | None = None
    real_fault: str | None = None
    """Why the alarm is right, if it is."""

    @property
    def is_false_alarm(self) -> bool:
        return self.alarm is not None and self.real_fault is None

    @property
    def cell(self) -> tuple[str, str, str, int]:
        return self.model, self.dtype, self.route, self.seed

    def __str__(self) -> str:
        return (
            f"{self.model} {self.dtype} {self.route} {self.target} seed={self.seed}: {self.alarm}"
        )


def targets_of(conversion: Conversion, on_gpu: str | None) -> list[str]:
    """A simulated target is left out where it would only repeat ONNX Runtime."""
    nodes = onnx.load(conversion.path).graph.node
    if on_gpu == "kernels":
        return ["gpu-kernels"] if any(node.op_type in gpu.KERNELS for node in nodes) else []
    if on_gpu == "reference":
        has_weights = bool(conversion.module.state_dict())
        return ["onnxruntime"] if has_weights else []
    is_half = conversion.dtype == "float16"
    targets = ["onnxruntime"]
    if conversion.model.paddle and not is_half:
        targets.append("paddle")
    if is_half or any(node.op_type in Sequential.kernels for node in nodes):
        targets.append("sequential")
    if not is_half and any(map(_suits_winograd, nodes)):
        targets.append("winograd")
    return targets


def _suits_winograd(node: onnx.NodeProto) -> bool:
    attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
    return node.op_type == "Conv" and winograd.fits(attributes)


def check_model(
    harness: Harness,
    model: Model,
    seeds: Sequence[int],
    dtypes: Sequence[str],
    routes: Sequence[str] = ROUTES,
    on_gpu: str | None = None,
) -> list[Verdict]:
    verdicts = []
    with tempfile.TemporaryDirectory() as folder:
        for turn, dtype in enumerate(model.dtypes):
            if dtype not in dtypes:
                continue
            conversion = Conversion.exported(model, dtype, Path(folder))
            if on_gpu == "reference":
                conversion = replace(conversion, device="cuda")
            targets = targets_of(conversion, on_gpu)
            if not targets:
                continue
            for seed in seeds:
                route = routes[(model.seed + seed + turn) % len(routes)]
                verdicts += check_cell(harness, conversion, route, targets, seed)
    return verdicts


def check_cell(
    harness: Harness, conversion: Conversion, route: str, targets: Sequence[str], seed: int
) -> list[Verdict]:
    model = conversion.model
    cell = (model.name, conversion.dtype, route, seed)
    try:
        result = harness.check(
            conversion, route, targets, {"seed": seed}, examples=model.domain.examples
        )
    except UsageError as error:
        return [Verdict(*cell, target, alarm=f"usage error: {error}") for target in targets]
    verdicts = []
    for target in targets:
        outcome = result.targets[target]
        if outcome.status is Status.PASSED:
            verdicts.append(Verdict(*cell, target, outcome.examples))
            continue
        errors = None
        # An overflow that the CPU hides is real if the target that rounds at each node shows it.
        witness = target
        if outcome.tool == Tool.FLOAT16:
            witness, outcome = "sequential", replace(outcome, settings={})
        if outcome.stage in (Stage.SHAPE, Stage.VALUES):
            errors = evidence.measure(harness, conversion, route, witness, outcome)
        alarm = (
            f"stage {outcome.stage} at [{format_sizes(outcome.sizes or {})}] draw={outcome.draw}"
            f"\n      {outcome.cause}\n      {errors or 'nothing to hold against float64'}"
        )
        reason = faults.reason_for(model.name, conversion.dtype, witness, outcome.stage, errors)
        verdicts.append(Verdict(*cell, target, outcome.examples, alarm, reason))
    return verdicts


def progress(verdicts: Sequence[Verdict]) -> str:
    lines = [f"{len(verdicts)} verdicts on {sum(v.inputs for v in verdicts)} inputs"]
    for verdict in verdicts:
        if verdict.alarm:
            lines.append(f"  {'FALSE ALARM' if verdict.is_false_alarm else 'real fault'} {verdict}")
    return "\n".join(lines)


def report(verdicts: Sequence[Verdict]) -> bool:
    """Print the score, and return whether there was no false alarm."""
    false = [verdict for verdict in verdicts if verdict.is_false_alarm]
    print(
        f"\n{'sound conversions':20}{'models':>8}{'cells':>8}{'verdicts':>10}{'false alarms':>14}"
    )
    groups = collections.defaultdict(list)
    for field in ("dtype", "route", "target"):
        for verdict in verdicts:
            groups[getattr(verdict, field)].append(verdict)
    for title, group in {**groups, "all": verdicts}.items():
        models, cells = {v.model for v in group}, {v.cell for v in group}
        alarms = sum(verdict.is_false_alarm for verdict in group)
        print(f"  {title:18}{len(models):8}{len(cells):8}{len(group):10}{alarms:14}")

    real = collections.defaultdict(set)
    for verdict in verdicts:
        if verdict.real_fault:
            real[verdict.real_fault].add(f"{verdict.model} ({verdict.dtype}, {verdict.target})")
    for reason, names in real.items():
        print(f"real fault in {', '.join(sorted(names))}: {reason}")
    models = sorted({verdict.model for verdict in false})
    print(
        f"false alarms: {len(false)}, in {len({verdict.cell for verdict in false})} cells",
        f"of {len(models)} models: {','.join(models) or 'none'}",
    )
    return not false
