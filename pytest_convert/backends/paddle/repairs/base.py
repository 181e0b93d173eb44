"""What X2Paddle's repairs are made of."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pytest_convert.backends.repair import Repair

if TYPE_CHECKING:
    import onnx_ir as ir


@dataclass(frozen=True)
class Extension(Repair):
    """A repair that extends X2Paddle inside the converting process.

    Modules that define repairs are imported in Paddle's interpreter and in pytest's, which hold
    different libraries. So each rewrite and each patch imports what it needs when it runs.
    """

    patch: Callable[[], bool] = field(kw_only=True)
    """Returns whether it was needed."""


def nodes(model: ir.Model, *ops: str) -> list[ir.Node]:
    return [node for node in model.graph if node.op_type in ops and node.domain == ""]


def has(*ops: str) -> Callable[[ir.Model], bool]:
    return lambda model: bool(nodes(model, *ops))


class Builder:
    """Records, on an `onnx_ir` tape, the nodes that take one node's place."""

    def __init__(self, model: ir.Model, old: ir.Node) -> None:
        import onnx_ir as ir

        self._graph, self._old = model.graph, old
        self._tape = ir.tape.Tape()
        self.opset = model.opset_imports[""]

    def __call__(self, op: str, *inputs: Any, **attributes: Any) -> ir.Value:
        """Add a node, named after the old one. An input that is not a value becomes a constant."""
        import numpy as np
        import onnx_ir as ir

        name = f"{self._old.outputs[0].name}_{op}{len(self._tape.nodes)}"
        operands = []
        for index, operand in enumerate(inputs):
            if not isinstance(operand, ir.Value):
                operand = self._tape.initializer(ir.tensor(np.asarray(operand)), f"{name}_{index}")
            operands.append(operand)
        return self._tape.op(op, operands, attributes, name=name, output=ir.Value(name=name))

    def reduce(self, op: str, x: ir.Value, axis: int) -> ir.Value:
        """Add a reduction that keeps its axis. Newer opsets take the axes as an input."""
        axes_are_an_input_from = 13 if op == "ReduceSum" else 18
        if self.opset >= axes_are_an_input_from:
            return self(op, x, [axis], keepdims=1)
        return self(op, x, axes=[axis], keepdims=1)

    def finish(self, result: ir.Value) -> None:
        """Put the recorded nodes into the graph, with `result` as the old node's output."""
        import onnx_ir as ir

        for constant in self._tape.initializers:
            self._graph.register_initializer(constant)
        old = self._old
        ir.convenience.replace_nodes_and_values(
            self._graph, old, [old], self._tape.nodes, old.outputs[:1], [result]
        )
