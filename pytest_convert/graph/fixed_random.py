"""A graph whose random numbers are fixed, so that it can be compared with its module.

Each draw takes its values from one table, in order, and starts again at the table's end. So the
numbers depend only on the kind of draw and on its size, and no draw in the graph has to be matched
with one in the module. The random node stays, multiplied by zero, so that each target must still
convert it and run it.
"""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from pytest_convert.core.arrays import Array
from pytest_convert.core.errors import UsageError
from pytest_convert.graph import Graph

_PERIOD = 4099
"""A prime, which lines up with few axes."""
_LOWEST_OPSET = 11
"""The first that has Range."""
_NORMAL = {"RandomNormal", "RandomNormalLike"}
_UNIFORM = {"RandomUniform", "RandomUniformLike"}


@functools.cache
def table(kind: str) -> Array:
    """Standard "normal" numbers, or "uniform" ones from 0 to 1."""
    rng = np.random.default_rng(0)
    numbers = rng.standard_normal(_PERIOD) if kind == "normal" else rng.random(_PERIOD)
    return numbers.astype(np.float32)


def fixed(graph: Graph, path: Path) -> Graph:
    model = graph.editable()
    nodes = [node for node in model.graph.all_nodes() if _draws(node)]
    if not nodes:
        return graph
    if (graph.opset or 0) < _LOWEST_OPSET:
        raise UsageError(f"random numbers can be fixed from opset {_LOWEST_OPSET} on")
    for number, node in enumerate(nodes):
        _Replacement(node, f"fixed_random_{number}").put_in()
    return Graph.save(model, path)


def _draws(node: ir.Node) -> bool:
    if node.op_type == "Multinomial":
        raise UsageError(
            f"the samples of Multinomial {node.name} cannot be fixed: return the probabilities, "
            "or sample from them with torch.rand"
        )
    if node.op_type == "Dropout":
        training = node.inputs[2] if len(node.inputs) > 2 else None
        if training is None:
            return False
        constant = ir.convenience.get_const_tensor(training)
        return constant is None or bool(constant.numpy())
    return node.op_type in {*_NORMAL, *_UNIFORM, "Bernoulli"}


class _Replacement:
    """The nodes that go behind one random node."""

    def __init__(self, node: ir.Node, prefix: str) -> None:
        self._node, self._prefix = node, prefix
        self._added: list[ir.Node] = []
        self._drawn = node.outputs[0]
        operand = node.inputs[0] if node.inputs else None
        stated = node.attributes.get_int("dtype")
        known = self._drawn.dtype or (operand and operand.dtype) or ir.DataType.FLOAT
        self._dtype = ir.DataType(stated) if stated else known

    def put_in(self) -> None:
        drawn, graph = self._drawn, self._node.graph
        assert graph is not None
        uses = list(drawn.uses())
        nothing = self._op("Mul", drawn, self._constant(0))
        result = self._op("Add", self._values(), nothing)
        result.type, result.shape = drawn.type, drawn.shape
        result.name, drawn.name = drawn.name, f"{self._prefix}_drawn"
        graph.insert_after(self._node, self._added)
        for user, index in uses:
            user.replace_input_with(index, result)
        for index, output in enumerate(graph.outputs):
            if output is drawn:
                graph.outputs[index] = result

    def _values(self) -> ir.Value:
        node, number = self._node, self._node.attributes.get_float
        if node.op_type in _NORMAL:
            return self._from(table("normal") * number("scale", 1.0) + number("mean", 0.0))
        low, high = number("low", 0.0), number("high", 1.0)
        uniform = self._from(table("uniform") * (high - low) + low)
        if node.op_type in _UNIFORM:
            return uniform
        if node.op_type == "Bernoulli":
            chance = self._op("Cast", node.inputs[0], to=self._dtype)
            return self._op("Cast", self._op("Less", uniform, chance), to=self._dtype)
        ratio = self._op("Cast", node.inputs[1] or self._constant(0.5), to=self._dtype)
        is_kept = self._op("Not", self._op("Less", uniform, ratio))
        kept = self._op("Mul", node.inputs[0], self._op("Cast", is_kept, to=self._dtype))
        return self._op("Div", kept, self._op("Sub", self._constant(1), ratio))

    def _from(self, numbers: Array) -> ir.Value:
        """The numbers, repeated to fill the draw's shape."""
        zero, one, period = (self._constant(n, ir.DataType.INT64) for n in (0, 1, _PERIOD))
        places = self._op("Range", zero, self._op("Size", self._drawn), one)
        values = self._op("Gather", self._constant(numbers), self._op("Mod", places, period))
        return self._op("Reshape", values, self._op("Shape", self._drawn))

    def _constant(self, value: Any, dtype: ir.DataType | None = None) -> ir.Value:
        array = np.asarray(value).astype((dtype or self._dtype).numpy())
        return self._op("Constant", value=ir.tensor(array))

    def _op(self, op: str, *inputs: ir.Value | None, **attributes: Any) -> ir.Value:
        name = f"{self._prefix}_{len(self._added)}"
        output = ir.Value(name=name)
        self._added.append(ir.node(op, inputs, attributes, outputs=[output], name=name))
        return output
