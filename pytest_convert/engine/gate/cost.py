"""What a graph costs to run and to ship. Both figures are counts, and the same on any machine."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from pytest_convert.core.arrays import Arrays
from pytest_convert.core.errors import SetupError, StageError
from pytest_convert.core.results import Sizes
from pytest_convert.graph import Graph
from pytest_convert.reference.plain_runtime import PlainRuntime
from pytest_convert.spec.tensor import at

_MUCH = 1.5
_LEAST_BYTES = 4096
"""Exporters differ by less than this in the shapes and axes that they write as constants."""
_MATRIX_PRODUCTS = {"MatMul", "MatMulInteger", "QLinearMatMul"}
_CONVOLUTIONS = {"Conv": 1, "ConvInteger": 1, "DeformConv": 1, "QLinearConv": 3}
"""Which operand is the kernel."""
_RECURRENT = {"RNN", "GRU", "LSTM"}
_OTHERS = {"Gemm", "ConvTranspose", "Einsum", "Attention"}
Shape = Sequence[int]


@dataclass(frozen=True)
class Cost:
    sizes: Sizes
    """The example's, at which the multiply-adds are counted."""
    multiply_adds: int | None
    """None where ONNX Runtime cannot run the graph."""
    bytes: int
    """Of its weights and constants."""

    @classmethod
    def of(cls, plain: PlainRuntime, graph: Graph, sizes: Sizes, arrays: Arrays) -> Cost:
        size = sum(tensor.nbytes for tensor in graph.tensors())
        return cls(dict(sizes), _multiply_adds(plain, graph, arrays), size)

    def growth(self, before: Cost) -> Iterator[str]:
        """The ways in which it is much heavier than it was."""
        old, new = before.multiply_adds, self.multiply_adds
        if old is not None and new and self.sizes == before.sizes and new >= _MUCH * old:
            yield f"the graph takes {new:,} multiply-adds{at(self.sizes)}, and took {old:,}"
        if self.bytes >= max(_MUCH * before.bytes, before.bytes + _LEAST_BYTES):
            yield f"the graph holds {self.bytes:,} bytes of weights, and held {before.bytes:,}"


def _multiply_adds(plain: PlainRuntime, graph: Graph, arrays: Arrays) -> int | None:
    """Those of the products outside subgraphs. A run gives the shapes, as inference may not."""
    model = InlinePass()(graph.editable()).model
    counted = {*_MATRIX_PRODUCTS, *_CONVOLUTIONS, *_RECURRENT, *_OTHERS}
    products = [node for node in model.graph if node.op_type in counted and not node.domain]
    values = dict.fromkeys(value for node in products for value in _tensors(node))
    if not values:
        return 0
    model.graph.outputs.clear()
    for number, value in enumerate(values):
        shape = ir.Value(name=f"pytest_convert_shape_{number}")
        model.graph.append(ir.Node("", "Shape", [value], outputs=[shape]))
        model.graph.outputs.append(shape)
    try:
        with plain.session(Graph.save(model, plain.scratch())) as session:
            shapes = dict(zip(values, (s.tolist() for s in session.run(arrays)), strict=True))
    except (StageError, SetupError):
        return None
    return sum(_count(node, [shapes[value] for value in _tensors(node)]) for node in products)


def _tensors(node: ir.Node) -> list[ir.Value]:
    """Its operands, and then its first result."""
    return [value for value in (*node.inputs, node.outputs[0]) if value is not None and value.name]


def _count(node: ir.Node, shapes: Sequence[Shape]) -> int:
    op, first, results = node.op_type, shapes[0], math.prod(shapes[-1])
    if op in _MATRIX_PRODUCTS:
        return results * first[-1]
    if op == "Gemm":
        return results * first[0 if node.attributes.get_int("transA") else 1]
    if op in _CONVOLUTIONS:
        return results * math.prod(shapes[_CONVOLUTIONS[op]][1:])
    if op == "ConvTranspose":
        return math.prod(first) * math.prod(shapes[1][1:])
    if op in _RECURRENT:
        return math.prod(first[:-1]) * (math.prod(shapes[1]) + math.prod(shapes[2]))
    if op == "Attention":
        return (math.prod(first) + results) * shapes[1][-2]
    return results * _contracted(node.attributes["equation"].as_string(), shapes[:-1])


def _contracted(equation: str, operands: Sequence[Shape]) -> int:
    """How many products each element of an Einsum's result sums."""
    terms, arrow, kept = equation.replace(" ", "").partition("->")
    sizes: dict[str, int] = {}
    for term, shape in zip(terms.split(","), operands, strict=True):
        head, _, tail = term.partition("...")
        sizes |= dict(zip(head, shape, strict=False))
        sizes |= dict(zip(reversed(tail), reversed(shape), strict=False))
    if not arrow:
        kept = "".join(letter for letter in sizes if terms.count(letter) == 1)
    summed = [size for letter, size in sizes.items() if letter not in kept]
    return math.prod(summed) if len(operands) > 1 and summed else 0
