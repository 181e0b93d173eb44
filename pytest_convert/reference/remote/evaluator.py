"""A graph run node by node in ONNX's own evaluator, as a second opinion on ONNX Runtime's kernels.

The evaluator is plain numpy. It lacks some ops, has only the newest meaning of a few, and loops in
Python over each value of others. Those nodes are left to ONNX Runtime.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx.reference import ReferenceEvaluator

from pytest_convert.backends.onnxruntime import bfloat16
from pytest_convert.backends.onnxruntime import runner as ort_session
from pytest_convert.core.arrays import Array, Arrays
from pytest_convert.reference.remote import one_node

_LOOPING = {
    *("AveragePool", "Col2Im", "ConvTranspose", "DeformConv", "GridSample", "LpPool", "LRN"),
    *("MaxPool", "MaxUnpool", "Resize", "RoiAlign", "ScatterElements", "ScatterND"),
}
_MOST_LOOPED = 20_000
"""A looping op takes about a second over this many values."""
_NEWEST_MEANING = {"Softmax": 13, "LogSoftmax": 13, "Hardmax": 13, "Resize": 11}
"""The opset from which each of these ops means what the evaluator computes."""


class Evaluator:
    def __init__(self, path: str, device: str, settings: dict[str, Any]) -> None:
        self._model = onnx.load(path, format="protobuf")
        graph = self._model.graph
        self._weights = {t.name: onnx.numpy_helper.to_array(t) for t in graph.initializer}
        self._opsets = {
            "" if opset.domain == "ai.onnx" else opset.domain: opset.version
            for opset in self._model.opset_import
        }
        self.inputs = [value.name for value in graph.input if value.name not in self._weights]

    def run(self, feeds: Arrays) -> list[Array]:
        values: dict[str, Any] = {**self._weights, **feeds}
        for node in self._model.graph.node:
            operands = {name: values[name] for name in _reads(node) if name in values}
            names = [name for name in node.output if name]
            values.update(zip(names, self._run_node(node, operands), strict=False))
        return [bfloat16.widened(np.asarray(values[out.name])) for out in self._model.graph.output]

    def _run_node(self, node: onnx.NodeProto, operands: dict[str, Any]) -> list[Any]:
        if node.op_type == "STFT" and operands[node.input[0]].ndim == 2:
            # torch leaves out a real signal's last axis of 1, which only ONNX Runtime supplies.
            operands[node.input[0]] = operands[node.input[0]][..., None]
        version, functions = self._model.ir_version, self._model.functions
        model = one_node.model_of(node, operands, version, self._opsets, functions)
        too_slow = node.op_type in _LOOPING and np.size(operands[node.input[0]]) > _MOST_LOOPED
        if not too_slow and self._opsets[""] >= _NEWEST_MEANING.get(node.op_type, 0):
            try:
                with np.errstate(all="ignore"):
                    results = ReferenceEvaluator(model).run(None, operands)
                return [np.asarray(r) if isinstance(r, np.generic) else r for r in results]
            except Exception:  # It lacks the op, or this use of it.
                pass
        session = ort_session.Runner(model.SerializeToString(), "cpu", {"optimization": "none"})
        return session.run(operands)


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    """The names that a node reads, those in its subgraphs too."""
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _reads(inner)
