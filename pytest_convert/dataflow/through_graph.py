"""Following the inputs through an ONNX graph. It is run only for a size or an offset that the
file does not state."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from pytest_convert.core.arrays import Array, Arrays
from pytest_convert.core.errors import StageError
from pytest_convert.dataflow.flow import Flow, Form, Operand, Origin, reads_of
from pytest_convert.graph import Graph, surgery
from pytest_convert.reference.plain_runtime import PlainRuntime

_MOVES = {
    *("Identity", "Cast", "CastLike", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"),
    *("Expand", "Tile", "Slice", "Split", "Pad", "Trilu", "Floor", "Ceil", "Round", "Resize"),
    *("Gather", "GatherElements", "GatherND", "TopK", "ReduceMax", "ReduceMin"),
}
_ORDERINGS = {"Less", "LessOrEqual", "Greater", "GreaterOrEqual"}
_SIZED_BY_ALL = {
    *("NonZero", "Compress", "Unique", "NonMaxSuppression", "Range", "ConstantOfShape"),
    *("If", "Loop"),
}
"""The values of any operand may decide the size of their results."""
_SIZED_BY_LATER = {"Reshape", "Expand", "Tile", "Slice", "Split", "Pad", "Resize", "TopK", "OneHot"}
"""The same, for any operand but the first."""


def values_on(plain: PlainRuntime, graph: Graph, arrays: Arrays) -> Callable[[], Arrays]:
    @functools.cache
    def values() -> Arrays:
        try:
            return plain.all_values(graph, arrays)
        except StageError:
            return arrays

    return values


def follow(graph: Graph, values: Callable[[], Arrays]) -> Flow:
    return _followed(graph, _Walk(values, zero_erases=True))


def inputs_read(graph: Graph) -> set[str]:
    """The inputs whose values are wired to an output, even by a weight that is now zero."""
    return _followed(graph, _Walk(dict, zero_erases=False)).read


def _followed(graph: Graph, walk: _Walk) -> Flow:
    for name, value in zip(graph.input_names, graph.inputs, strict=True):
        walk.origins[value] = Origin.of_input(name)
    walk.through(graph.model.graph)
    walk.flow.outputs = [walk.operand(value).origin.reads for value in graph.model.graph.outputs]
    return walk.flow


class _Walk:
    def __init__(self, values: Callable[[], Arrays], zero_erases: bool) -> None:
        self.flow = Flow()
        self.origins: dict[ir.Value | None, Origin] = {}
        self._values, self._zero_erases = values, zero_erases
        self._sized_by: dict[ir.Value, frozenset[str]] = {}
        """The inputs whose values, and not just whose sizes, decide a value's shape."""

    def through(self, nodes: Iterable[ir.Node]) -> None:
        for node in nodes:
            inner: list[ir.Value] = []
            for attribute in node.attributes.values():
                if attribute.type is ir.AttributeType.GRAPH:
                    self.through(attribute.value)
                    inner.extend(attribute.value.outputs)
            values = [*surgery.operands(node), *inner]
            operands = [self.operand(value) for value in values]
            sized_by = frozenset().union(*(self._sized_by.get(value, ()) for value in values))
            if node.op_type in ("Shape", "Size"):
                self.origins[node.outputs[0]] = Origin(sized_by)
            elif reads_of(operands):
                if node.op_type in _SIZED_BY_ALL or node.domain:
                    sized_by |= reads_of(operands)
                elif node.op_type in _SIZED_BY_LATER:
                    sized_by |= reads_of(operands[1:])
                self._note_indices(node)
                origin = self._origin(node, operands)
                for place, output in enumerate(node.outputs):
                    is_data = place == 0 or node.op_type == "Split"
                    self.origins[output] = origin if is_data else Origin(origin.reads)
                    self._sized_by[output] = sized_by

    def operand(self, value: ir.Value | None) -> Operand:
        origin = self.origins.get(value, Origin())
        stated = _stated(value)
        is_zero = stated is not None and stated.size == 1 and not stated.numpy().any()
        return Operand(origin, lambda: self._array(value), is_zero and self._zero_erases)

    def _origin(self, node: ir.Node, operands: list[Operand]) -> Origin:
        flow, op, first = self.flow, node.op_type, operands[0]
        if op == "Cast" and node.attributes.get_int("to") == ir.DataType.BOOL:
            return flow.truth(first)
        if op == "CastLike":
            return first.origin
        if op in _MOVES:
            return flow.carry([first], operands[1:])
        if op == "Concat":
            return flow.carry(operands)
        if op in ("Clip", "Mod", "Abs"):
            return flow.fold(first, operands)
        if op in ("Min", "Max"):
            return flow.carry(operands, operands)
        if op in ("Add", "Sub"):
            return flow.add(first, operands[1], -1 if op == "Sub" else 1)
        if op == "Neg":
            return flow.multiply(first, Operand(Origin(), lambda: np.asarray(-1)))
        if op == "Mul":
            return flow.multiply(first, operands[1])
        if op == "Div":
            return flow.divide(first, operands[1])
        if op in ("MatMul", "Einsum") and len(operands) == 2:
            return flow.matmul(first, operands[1])
        if op == "Equal" or op in _ORDERINGS:
            return flow.compare(first, operands[1], ordering=op in _ORDERINGS)
        if op in ("Not", "And", "Or", "Xor", "NonZero"):
            return flow.truth(*operands)
        if op in ("ReduceSum", "CumSum", "ArgMax", "ArgMin"):
            return flow.count(first)
        if op == "Where":
            return flow.select(first, operands[1:])
        if op == "Compress":
            return flow.select(operands[1], [first])
        return flow.compute(operands)

    def _note_indices(self, node: ir.Node) -> None:
        op, inputs, size = node.op_type, node.inputs, None
        if op in ("LSTM", "GRU", "RNN") and len(inputs) > 4:
            lengths = self.operand(inputs[4])
            axis = node.attributes.get_int("layout") or 0
            if lengths.origin.links and (size := self._size(inputs[0], axis)):
                self.flow.length(lengths, size)
            return
        if op == "OneHot":
            indices, depth = self.operand(inputs[0]), self.operand(inputs[1])
            if indices.origin.links and not depth.origin.reads:
                stated = depth.values()
                size = None if stated is None else int(stated.item())
        elif op in ("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"):
            indices = self.operand(inputs[1])
            size = self._size(inputs[0], 1) if indices.origin.links else None
        elif op.startswith(("Gather", "Scatter")) and not node.domain:
            indices = self.operand(inputs[1])
            if op.endswith("ND"):  # As `x[mask]` and `x[mask] = y` are exported.
                links = {n: k for n, k in indices.origin.links.items() if k.form is Form.TRUTH}
                condition = replace(indices, origin=Origin(indices.origin.reads, links))
                self.flow.select(condition, [self.operand(inputs[0])])
            # Which axis a part of a many-axis index points into is not followed.
            if indices.origin.links and (not op.endswith("ND") or self._size(inputs[1], -1) == 1):
                axis = node.attributes.get_int("axis") or node.attributes.get_int("batch_dims") or 0
                size = self._size(inputs[0], axis)
        if size:
            self.flow.index(indices, size)

    def _size(self, value: ir.Value | None, axis: int) -> int | None:
        if value is None:
            return None
        stated = _stated(value)
        shape = value.shape if stated is None else stated.shape
        if shape is not None and len(shape) and isinstance(size := shape[axis], int) and size > 0:
            return size
        producer = value.producer()
        if producer is not None and producer.op_type in ("Cast", "DequantizeLinear", "Identity"):
            return self._size(producer.inputs[0], axis)
        array = self._array(value)
        return None if array is None else int(array.shape[axis])

    def _array(self, value: ir.Value | None) -> Array | None:
        if value is None:
            return None
        stated = _stated(value)
        return self._values().get(value.name or "") if stated is None else stated.numpy()


def _stated(value: ir.Value | None) -> ir.TensorProtocol | None:
    return None if value is None else ir.convenience.get_const_tensor(value)
