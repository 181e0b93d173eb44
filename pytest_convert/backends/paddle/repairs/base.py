"""What a repair is."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import onnx_ir as ir


@dataclass(frozen=True)
class Repair:
    """A named, small change that gets a model past a known fault of the toolchain.

    Modules that define repairs are imported in Paddle's interpreter and in pytest's, which hold
    different libraries. So `rewrite` and `patch` each import what they need when they run.
    """

    name: str
    fault: str
    applies: Callable[[ir.Model], bool]
    rewrite: Callable[[ir.Model], None] | None = None
    """Changes the ONNX graph in place, keeping its outputs and the order of its inputs."""
    patch: Callable[[], bool] | None = None
    """Extends X2Paddle inside the converting process. Returns whether that was needed."""
    settings: Mapping[str, Any] | None = None
    """Settings of Paddle Inference, which the user must deploy with."""
    certain: bool = False
    """Whether a model that it applies to always fails without it."""
    cost: str | None = None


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
