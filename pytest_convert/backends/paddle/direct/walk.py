"""Going through a graph, a branch, a loop's body or a function, one node at a time.

A node that is refused does not end the walk. Its outputs stay without values, and a node that
reads one is only checked for its op and attributes. So one error names every such node.
"""

from __future__ import annotations

import contextlib
import functools
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import onnx_ir as ir

from pytest_convert.backends.paddle.direct import definitions, forks, fusions, ops, program
from pytest_convert.backends.paddle.direct import tensors as t
from pytest_convert.backends.paddle.direct.forks import Fork, Rest
from pytest_convert.backends.paddle.direct.refusal import Invalid, RanksDiffer, Refused, Unsupported
from pytest_convert.backends.paddle.direct.sequences import Value
from pytest_convert.core.errors import describe

_MOST_COPIES = 64
"""How often the rest of a graph may be taken into both ways of a fork. Each time can double it."""


@contextlib.contextmanager
def _noted(node: ir.Node, reasons: dict[ir.Node, str]) -> Iterator[None]:
    """Turns what goes wrong with a node into a reason. Only an invalid node ends the walk."""
    try:
        yield
    except Invalid as error:
        error.node = error.node or node
        if not reasons:
            raise
    except Refused as error:
        reasons |= error.reasons
    except Unsupported as error:
        reasons[node] = str(error)
    except Exception as error:
        reasons[node] = f"the converter failed on it: {describe(error)}"


@dataclass
class Model:
    functions: Mapping[Any, ir.Function]
    weights: dict[ir.Value, t.Tensor] = field(default_factory=dict)
    copies: int = 0


@dataclass(frozen=True)
class Scope:
    model: Model
    opset: int
    values: ChainMap[ir.Value, Value] = field(default_factory=ChainMap)
    given: Mapping[str, ir.Attr] = field(default_factory=dict)
    """The attributes of the node whose function this is."""

    def run(
        self, graph: ir.Graph | ir.Function, inputs: Sequence[Value], rest: Rest = list
    ) -> list[Value]:
        arguments = [value for value in graph.inputs if not value.is_initializer()]
        inputs = [*inputs, *[None] * (len(arguments) - len(inputs))]
        return self._with(arguments, inputs)._walk(list(graph), graph.outputs, rest)

    def value(self, value: ir.Value | None) -> Value:
        if value is None or value in self.values:
            return None if value is None else self.values[value]
        if value not in self.model.weights:
            assert value.const_value is not None
            self.model.weights[value] = t.from_onnx(value.const_value, value.name or "", True)
        return self.model.weights[value]

    def _with(self, names: Sequence[ir.Value], values: Sequence[Value]) -> Scope:
        return replace(self, values=self.values.new_child(dict(zip(names, values, strict=False))))

    def _has(self, value: ir.Value | None) -> bool:
        return value is None or value in self.values or value.is_initializer()

    def _walk(self, nodes: list[ir.Node], outputs: Sequence[ir.Value], rest: Rest) -> list[Value]:
        reasons: dict[ir.Node, str] = {}
        for index, node in enumerate(nodes):
            if not all(map(self._has, node.inputs)):
                reasons |= self._obstacles(node)
                continue
            fork = None
            with _noted(node, reasons):
                fork = self._step(node, may_copy=not reasons and self.model.copies < _MOST_COPIES)
            if not reasons and fork is not None:
                return self._into_both_ways(fork, node, nodes[index + 1 :], outputs, rest)
        if reasons or not all(map(self._has, outputs)):
            raise Refused(reasons)
        return rest([self.value(value) for value in outputs])

    def _step(self, node: ir.Node, may_copy: bool) -> Fork | None:
        """Gives the node's outputs their values, or returns a fork whose ways cannot be joined."""
        outcome = self._convert(node)
        try:
            self._store(node, forks.settle(outcome))
        except RanksDiffer:
            if not may_copy or not isinstance(outcome, Fork):
                raise
            return outcome
        return None

    def _into_both_ways(
        self,
        fork: Fork,
        node: ir.Node,
        later: list[ir.Node],
        outputs: Sequence[ir.Value],
        rest: Rest,
    ) -> list[Value]:
        self.model.copies += 1
        return forks.settle(
            fork, lambda values: self._with(node.outputs, values)._walk(later, outputs, rest)
        )

    def _store(self, node: ir.Node, values: list[Value]) -> None:
        if any(value.name for value in node.outputs[len(values) :]):
            raise Unsupported(f"only {len(values)} of its outputs are converted")
        self.values.update(zip(node.outputs, values, strict=False))
        if fused := fusions.ending_at(node, self.value):
            self.values[node.outputs[0]] = fused

    def _convert(self, node: ir.Node) -> Fork | list[Value]:
        program.current().node = node
        attributes = self._attributes(node)
        inputs = [self.value(value) for value in node.inputs]
        if function := self.model.functions.get(node.op_identifier()):
            return self._call(function, inputs, attributes)
        if node.op_type not in ops.LOWERINGS:
            function = definitions.body(node, self.opset, attributes, inputs)
            return self._call(function, inputs, attributes)
        known = {name: self._plain(attribute) for name, attribute in attributes.items()}
        known["version"] = definitions.schema(node.op_type, self.opset).since_version
        known["outputs"] = len(node.outputs)
        outcome = ops.LOWERINGS[node.op_type](inputs, known)
        if isinstance(outcome, Fork):
            return outcome
        return list(outcome) if isinstance(outcome, (list, tuple)) else [outcome]

    def _call(
        self,
        function: ir.Function,
        inputs: list[Value],
        attributes: Mapping[str, ir.Attr],
    ) -> list[Value]:
        opset = function.opset_imports.get("", self.opset)
        try:
            return Scope(self.model, opset, given=attributes).run(function, inputs)
        except Refused as error:
            inner, reason = next(iter(error.reasons.items()))
            raise Unsupported(f"in its {inner.op_type}, {reason}") from None
        except Invalid as error:
            error.node = None
            raise

    def _attributes(self, node: ir.Node) -> dict[str, ir.Attr]:
        """The node's own and the defaults, once the op and its attributes are seen to be known."""
        own = {}
        for name, attribute in node.attributes.items():
            if attribute.ref_attr_name is None:
                own[name] = attribute
            elif attribute.ref_attr_name in self.given:
                own[name] = self.given[attribute.ref_attr_name]
        if function := self.model.functions.get(node.op_identifier()):
            return {n: a for n, a in function.attributes.items() if a.value is not None} | own
        if node.domain not in ("", "ai.onnx"):
            raise Unsupported(f"ops of the domain {node.domain} are not converted")
        defaults = definitions.defaults(node.op_type, self.opset)
        if unknown := sorted(own.keys() - defaults.keys()):
            raise Unsupported(f"ONNX has no attribute {unknown[0]} for it at opset {self.opset}")
        if node.op_type in ops.LOWERINGS:
            ops.LOWERINGS[node.op_type].check({name: a.value for name, a in own.items()})
        elif not definitions.has_body(definitions.schema(node.op_type, self.opset)):
            raise Unsupported("this op is not converted")
        return {name: a for name, a in defaults.items() if a is not None} | own

    def _plain(self, attribute: ir.Attr) -> Any:
        if attribute.type is ir.AttributeType.GRAPH:
            return functools.partial(self.run, attribute.value)
        if attribute.type is ir.AttributeType.TENSOR:
            return t.from_onnx(attribute.value, "constant")
        return attribute.value

    def _obstacles(self, node: ir.Node) -> dict[ir.Node, str]:
        """What can be seen to be in the way of a node, and of those inside it, with no values."""
        inside = [a.value for a in node.attributes.values() if a.type is ir.AttributeType.GRAPH]
        reasons = {}
        for each in [node, *(inner for graph in inside for inner in graph.all_nodes())]:
            try:
                self._attributes(each)
            except Unsupported as error:
                reasons[each] = str(error)
            for value in each.inputs:
                if value and not (
                    value.producer() or value.is_initializer() or value.is_graph_input()
                ):
                    reasons[each] = f"it reads {value.name!r}, which the graph does not define"
        return reasons
