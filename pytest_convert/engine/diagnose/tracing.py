"""Faults of the export, found by tracing the model again on the failing input."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import onnx_ir as ir

from pytest_convert.core.results import Frozen
from pytest_convert.engine.diagnose import divergence, sources
from pytest_convert.engine.diagnose.inquiry import Inquiry
from pytest_convert.engine.diagnose.sources import Line, Site
from pytest_convert.graph import Graph, surgery
from pytest_convert.spec.signature import Case

if TYPE_CHECKING:
    from pytest_convert.engine.diagnose.calls import Calls, Escape, Value

_PLUMBING = {"Cast", "Identity", "Unsqueeze", "Squeeze"}


class Tracing:
    def __init__(self, inquiry: Inquiry) -> None:
        self._inquiry, self._signature = inquiry, inquiry.subject.oracle.signature
        exporter = inquiry.subject.exporter
        self._traces = exporter is not None and exporter.kind == "legacy"

    def frozen(self) -> Frozen | None:
        """Something was frozen if an export on the failing input itself gets that input right."""
        inquiry, example = self._inquiry, self._signature.example
        if not self._traces or inquiry.case == example:
            return None
        if not inquiry.judge(inquiry.job.plain.session(self._failing[0])).ok:
            return None
        found = _first_change(self._example, self._failing)
        if found is None:
            return None
        line, escape = found
        moved = [dim for dim, size in inquiry.case.sizes.items() if example.sizes.get(dim) != size]
        dims = []
        for dim in moved:
            sizes = {**example.sizes, dim: inquiry.case.sizes[dim]}
            if self._signature.space.allows(sizes) and self._changes(Case.at(sizes), line):
                dims.append(dim)
        twin = Case(example.point, inquiry.case.seed, inquiry.case.draw, inquiry.case.sample)
        if twin.sample is None and self._changes(twin, line):
            dims = moved = []  # The same sizes trace differently: the values decide.
        branch = escape is not None and escape.branch
        source, code = (str(line), line.code) if line else (None, None)
        return Frozen(tuple(dims or moved), branch, escape is not None, source, code)

    def site(self) -> Site | None:
        """Walk back from the wrong output to the first call whose operands the graph has too."""
        inquiry = self._inquiry
        if node := divergence.named_in(inquiry.plain, inquiry.graph.model):
            return Site(node)
        if inquiry.plain.output is None:
            return None
        want = inquiry.expected.outputs[inquiry.plain.output]
        ends = (
            v
            for v in reversed(self._failing[1].values)
            if divergence.agree(want, v.array, divergence.CLOSE)
        )
        value = next(ends, None)
        if value is None:
            return None
        while wrong := [v for v in value.operands if v.line and v.computed and self._is_wrong(v)]:
            value = wrong[0]
        return Site(self._node(value), value.line)

    def _is_wrong(self, value: Value) -> bool:
        """Whether the graph lacks a value.

        A call that changes nothing on this input, such as a division by 1, has its operand's twins.
        If the graph has nodes for its line, one of those must hold the value.
        """
        twins = set(self._twins(value))
        if twins and any(np.array_equal(value.array, v.array) for v in value.operands):
            own = {name for name, line in self._by_size[value.array.size] if line == value.line}
            return bool(own) and not own & twins
        return not twins

    def _node(self, call: Value) -> ir.Node | None:
        """The first node of the wrong call's own line that holds a value PyTorch never had."""
        inquiry, graph = self._inquiry, self._annotated
        right = {name for value in self._failing[1].values for name in self._twins(value)}
        reached = {name for value in call.operands for name in self._twins(value)}
        data = surgery.varying(graph.model, through_shapes=False)
        upstream = surgery.ancestors(graph.model.graph.outputs)
        nodes = []
        for node in graph.model.graph:
            names = {value.name for value in node.outputs}
            follows = any(value.name in reached for value in surgery.operands(node))
            if follows and node in upstream and not names & right:
                reached |= {name for name in names if name}
                if sources.line_of(node) in (call.line, None):
                    nodes.append(node)
        # Among a call's nodes, prefer one that works on data to the shape arithmetic around it.
        nodes.sort(key=lambda n: (n.outputs[0].name not in data, n.op_type in _PLUMBING))
        if not np.isnan(call.array).any():
            values = inquiry.values
            nodes.sort(key=lambda n: not np.isnan(values.get(n.outputs[0].name or "", 0)).any())
        names_in_order = [node.name for node in nodes[:1]]
        return next((n for n in inquiry.graph.model.graph if n.name in names_in_order), None)

    def _twins(self, value: Value) -> list[str]:
        """The graph's tensors that hold this value, perhaps in another shape."""
        flat = value.array.ravel()
        return [
            name
            for name, line in self._by_size[flat.size]
            # A few small integers are equal by chance all over a graph.
            if (
                flat.dtype.kind == "f"
                or flat.size > 8
                or None in (line, value.line)
                or line == value.line
            )
            and divergence.agree(flat, self._inquiry.values[name].ravel(), 64)
        ]

    @cached_property
    def _by_size(self) -> dict[int, list[tuple[str, Line | None]]]:
        live = surgery.varying(self._annotated.model)
        lines = {v.name: sources.line_of(n) for n in self._annotated.model.graph for v in n.outputs}
        found = collections.defaultdict(list)
        for name, array in self._inquiry.values.items():
            if name in live:
                found[array.size].append((name, lines.get(name)))
        return found

    @property
    def _annotated(self) -> Graph:
        return self._example[0] if self._traces else self._inquiry.graph

    @cached_property
    def _example(self) -> tuple[Graph, Calls]:
        return self._trace(self._signature.example)

    @cached_property
    def _failing(self) -> tuple[Graph, Calls]:
        return self._trace(self._inquiry.case, keep_values=True)

    def _changes(self, case: Case, line: Line | None) -> bool:
        found = _first_change(self._example, self._trace(case))
        return found is not None and found[0] == line

    def _trace(self, case: Case, keep_values: bool = False) -> tuple[Graph, Calls]:
        from pytest_convert.engine.diagnose.calls import Calls
        from pytest_convert.reference.module import ModuleReference

        subject, calls = self._inquiry.subject, Calls(keep_values)
        arrays = self._signature.arrays(case)
        if self._traces and subject.exporter is not None:
            return subject.exporter(arrays, self._inquiry.job.scratch(), calls)[0], calls
        reference = subject.oracle.reference
        if isinstance(reference, ModuleReference):
            reference.run(arrays, calls)
        return self._inquiry.graph, calls


def _first_change(
    before: tuple[Graph, Calls], after: tuple[Graph, Calls]
) -> tuple[Line | None, Escape | None] | None:
    """The line where two traces part, and the Python value that parts them, if one does."""
    nodes = itertools.zip_longest(_nodes(before[0]), _nodes(after[0]))
    changed = next(((a or b)[1] for a, b in nodes if a is None or b is None or a[0] != b[0]), None)
    if changed is None:
        return None
    for first, second in zip(before[1].escapes, after[1].escapes, strict=False):
        if first != second:
            return first.line, first
    while sources.line_of(changed) is None and changed.successors():  # A folded constant has none.
        changed = changed.successors()[0]
    return sources.line_of(changed), None


def _nodes(graph: Graph) -> Iterator[tuple[object, ir.Node]]:
    for node in graph.model.graph:
        attributes = [
            a.value.tobytes() if a.type is ir.AttributeType.TENSOR else repr(a.value)
            for a in node.attributes.values()
            if a.type is not ir.AttributeType.GRAPH
        ]
        weights = [v.const_value.shape for v in node.inputs if v and v.const_value]
        yield (node.op_type, attributes, weights), node
