"""Faults of ONNX Runtime's own kernels, which no setting turns off.

Unoptimized ONNX Runtime is only one reading of a graph. ONNX's own evaluator is another. Where the
evaluator agrees with a witness that ONNX Runtime differs from, the graph is right and a kernel is
wrong. The witness is PyTorch; or the target itself, where a file is its own reference.

The node is found by bisection: the evaluator's values stand in for the first nodes, and ONNX
Runtime computes the rest. The node that turns a wrong result into a right one is at fault.
"""

from __future__ import annotations

import bisect
import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import onnx_ir as ir

from pytest_convert.backends.artifact import Artifact
from pytest_convert.backends.session import Session
from pytest_convert.backends.target import Target
from pytest_convert.compare.judge import Comparator
from pytest_convert.compare.tolerance import difference
from pytest_convert.compare.verdict import Verdict
from pytest_convert.core.arrays import Array, Arrays
from pytest_convert.core.errors import StageError
from pytest_convert.core.results import COMPARED
from pytest_convert.graph import Graph, surgery
from pytest_convert.reference.plain_runtime import PlainRuntime

_TIMEOUT = 30
"""Seconds for the evaluator's run. A diagnosis is not worth a longer wait."""
_MUCH_CLOSER = 0.1
"""A target sides with the evaluator if it is this share of ONNX Runtime's distance from it."""


class _Evaluator(Target):
    name = "onnx-evaluator"
    title = "ONNX's evaluator"
    runtime = "pytest_convert.reference.remote.evaluator:Evaluator"
    preload = ("pytest_convert.reference.remote.evaluator",)


@dataclass
class Kernels:
    runtime: PlainRuntime
    graph: Graph
    expected: Comparator
    verdict: Verdict
    """The target's, on the failing input."""
    in_reference: bool
    """Whether ONNX Runtime's kernels made the expected outputs."""
    unoptimized: Callable[[], Verdict]
    """Judges the graph in ONNX Runtime alone."""
    target_session: Callable[[], Session] | None
    trouble: str | None = None
    """Why the evaluator gave no answer, if it was asked and gave none."""

    @cached_property
    def values(self) -> Arrays:
        """Every tensor of the graph on the failing input, by the evaluator. Empty if it fails."""
        runtime, arrays = self.runtime, self.expected.arrays
        exposed = surgery.exposing(self.graph, runtime.scratch())
        try:
            with Session(_Evaluator(runtime.host), Artifact(exposed.path), "cpu", {}) as session:
                outputs = session.run(arrays, _TIMEOUT)
        except StageError as error:
            self.trouble = "it is too slow" if error.hung else error.cause
            return {}
        return {**arrays, **dict(zip(exposed.output_names, outputs, strict=True))}

    @cached_property
    def at_fault(self) -> bool:
        if self.in_reference:
            return self.verdict.output is not None and self._sides_with_target()
        # numpy accepts shapes that ONNX forbids, so its answer does not make a refusal wrong.
        plain = self.unoptimized()
        if plain.stage not in COMPARED and not plain.died:
            return False
        return bool(self.values) and self._is_right(self._outputs)

    def node(self) -> ir.Node | None:
        nodes = [node for node in self.graph.model.graph if node.op_type != "Constant"]
        index = bisect.bisect_left(
            range(len(nodes)), True, key=lambda last: self._is_right_after(nodes[: last + 1])
        )
        return nodes[index] if index < len(nodes) else None

    @property
    def _outputs(self) -> list[Array]:
        return [self.values[name] for name in self.graph.output_names]

    def _sides_with_target(self) -> bool:
        if self.target_session is None or not self.values:
            return False
        with self.target_session() as session:
            outputs = session.run(self.expected.arrays)
        return self._is_right(outputs) and not self.expected.judge(self._outputs).ok

    def _is_right(self, outputs: Sequence[Array]) -> bool:
        expected, index = self.expected, self.verdict.output
        if not self.in_reference or index is None:
            return expected.judge(outputs).ok
        truth = self._outputs[index]
        gap = _distance(truth, outputs[index])
        return gap < _MUCH_CLOSER * _distance(truth, expected.outputs[index])

    def _is_right_after(self, evaluated: Sequence[ir.Node]) -> bool:
        """Whether the outputs are right when ONNX Runtime computes all but these nodes."""
        runtime, graph, values = self.runtime, self.graph, dict(self.values)
        cut = {v.name for node in evaluated for v in node.outputs if v.name and v.name in values}
        ends = [name for name in dict.fromkeys(graph.output_names) if name not in cut]
        with contextlib.suppress(StageError):
            if ends:
                rest = surgery.part(graph, cut, ends, values, runtime.scratch())
                with runtime.session(rest) as session:
                    values.update(zip(ends, session.run(values), strict=True))
            return self._is_right([values[name] for name in graph.output_names])
        return False


def _distance(first: Array, second: Array) -> float:
    if first.shape != second.shape:
        return np.inf
    return float(difference(first, second).max(initial=0))
