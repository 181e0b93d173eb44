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
    """Makes the nodes that take one node's place."""

    def __init__(self, model: ir.Model, old: ir.Node) -> None:
        self._graph, self._old = model.graph, old
        self._made: list[ir.Node] = []
        self.opset = model.opset_imports[""]

    def __call__(self, op: str, *inputs: Any, **attributes: Any) -> ir.Value:
        """An input that is not a value becomes a constant."""
        import numpy as np
        import onnx_ir as ir

        name = f"{self._old.outputs[0].name}_{op}{len(self._made)}"
        operands = list(inputs)
        for index, given in enumerate(inputs):
            if not isinstance(given, ir.Value):
                operands[index] = ir.val(
                    f"{name}_{index}", const_value=ir.tensor(np.asarray(given))
                )
                self._graph.register_initializer(operands[index])
        self._made.append(ir.node(op, operands, attributes, name=name))
        self._made[-1].outputs[0].name = name
        return self._made[-1].outputs[0]

    def reduce(self, op: str, x: ir.Value, axis: int) -> ir.Value:
        as_input = self.opset >= (13 if op == "ReduceSum" else 18)
        return self(op, x, [axis], keepdims=1) if as_input else self(op, x, axes=[axis], keepdims=1)

    def finish(self, result: ir.Value) -> None:
        import onnx_ir as ir

        old = self._old
        ir.convenience.replace_nodes_and_values(
            self._graph, old, [old], self._made, old.outputs[:1], [result]
        )
