"""Graphs made from a graph: one that shows every value, and the part between given values."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

import onnx_ir as ir

from pytest_convert.core.arrays import Array
from pytest_convert.graph import Graph

_COMPARISONS = {"Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"}
MOST_LANDMARKS = 8
"""The most elements in a constant whose values count as special. A larger one is a table."""
WEIGHTS_APART_FROM_INPUTS = 4
"""The first version of the format in which a weight need not be among the graph's inputs."""


def exposing(graph: Graph, path: Path) -> Graph:
    """The graph with every tensor of numbers that it computes among its outputs."""
    model = graph.editable()
    if _casts_to_text(model):
        from onnx_ir.passes.common import ShapeInferencePass

        ShapeInferencePass(check_type=False, strict_mode=False)(model)
    for node in model.graph:
        if not any(word in node.op_type for word in ("Sequence", "Optional", "If", "Loop")):
            numbers = (v for v in node.outputs if v.name and v.dtype is not ir.DataType.STRING)
            model.graph.outputs.extend(v for v in numbers if not v.is_graph_output())
    return Graph.save(model, path)


def _casts_to_text(model: ir.Model) -> bool:
    casts = (node for node in model.graph if node.op_type == "Cast")
    return any(node.attributes.get_int("to") == ir.DataType.STRING for node in casts)


def operands(node: ir.Node) -> list[ir.Value]:
    """A node's inputs, with the outer values that its subgraphs read."""
    found = [value for value in node.inputs if value is not None]
    for attribute in node.attributes.values():
        if attribute.type is ir.AttributeType.GRAPH:
            inner = (value for child in attribute.value for value in operands(child))
            found += [value for value in inner if value.graph is node.graph]
    return found


def ancestors(values: Iterable[ir.Value], stop: Collection[str | None] = ()) -> set[ir.Node]:
    """The nodes that compute `values`, going no further back than the values named in `stop`."""
    found: set[ir.Node] = set()
    waiting = list(values)
    while waiting:
        value = waiting.pop()
        node = value.producer()
        if node is not None and node not in found and value.name not in stop:
            found.add(node)
            waiting += operands(node)
    return found


def varying(model: ir.Model, through_shapes: bool = True) -> set[str | None]:
    """The values that depend on the inputs. Without `through_shapes`, a shape does not count."""
    found = {value.name for value in model.graph.inputs if not value.is_initializer()}
    for node in model.graph:
        reads = through_shapes or node.op_type not in ("Shape", "Size")
        if reads and any(value.name in found for value in operands(node)):
            found.update(value.name for value in node.outputs if value.name)
    return found


def landmarks(model: ir.Model) -> set[int]:
    """The whole numbers that the graph compares its data with."""
    data = varying(model, through_shapes=False)
    found: set[int] = set()
    for node in model.graph:
        if node.op_type in _COMPARISONS and any(value.name in data for value in operands(node)):
            for value in operands(node):
                found.update(_whole_numbers(_before_casts(value)))
    return found


def _before_casts(value: ir.Value) -> ir.Value:
    node = value.producer()
    if node is not None and node.op_type == "Cast":
        return _before_casts(operands(node)[0])
    return value


def _whole_numbers(value: ir.Value) -> list[int]:
    """The whole numbers in a small constant. Any other value has none."""
    constant = ir.convenience.get_const_tensor(value)
    if constant is None or constant.size > MOST_LANDMARKS or constant.dtype == ir.DataType.STRING:
        return []
    return [int(number) for number in constant.numpy().ravel().tolist() if number % 1 == 0]


def part(
    graph: Graph, cut: Collection[str], ends: Sequence[str], seen: Mapping[str, Array], path: Path
) -> Graph:
    """What computes `ends`, taking any of `cut` as inputs. `seen` gives dtypes and ranks."""
    model = graph.editable()
    named = ir.convenience.create_value_mapping(model.graph)
    needed = ancestors([named[name] for name in ends], cut)
    read = {value.name for node in needed for value in operands(node)} | set(ends)
    made = {value.name for node in needed for value in node.outputs}
    starts = [n for n in dict.fromkeys([*graph.input_names, *cut]) if n in read and n not in made]
    for name in [*starts, *ends]:
        if name not in seen:
            continue
        value, array = named[name], seen[name]
        value.dtype = ir.DataType.from_numpy(array.dtype)
        if value.shape is None:
            value.shape = ir.Shape([None] * array.ndim)
    inner = ir.convenience.extract(model.graph, starts, ends)
    # A converter may mishandle a node that writes a graph's output directly, so ones that did not
    # in the whole graph get an Identity behind them.
    for index, value in enumerate(inner.outputs):
        if value.name in seen and value.name not in graph.output_names:
            end = ir.Value(name=f"{value.name}_out", type=value.type, shape=value.shape)
            inner.append(ir.node("Identity", [value], outputs=[end]))
            inner.outputs[index] = end
    if model.ir_version < WEIGHTS_APART_FROM_INPUTS:
        inner.inputs.extend(inner.initializers.values())
    cut_model = ir.Model(
        inner, ir_version=model.ir_version, functions=list(model.functions.values())
    )
    return Graph.save(cut_model, path)
