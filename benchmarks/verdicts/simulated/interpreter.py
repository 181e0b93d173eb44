"""Runs a graph one node at a time, with some ops replaced and the rest left to ONNX Runtime.

A float16 node is computed in float32 and its result is rounded to float16, as on a GPU.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import onnx
import onnxruntime as ort
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]
Kernel = Callable[..., Array | None]
"""Takes a node's inputs and its attributes. Returns `None` to leave the node to ONNX Runtime."""

_MOVES_ONLY = {"Shape", "Reshape", "Unsqueeze", "Squeeze", "Identity", "Transpose", "Cast"}
"""Ops that sum nothing, and so run in their operands' own dtype."""


def plain_session(model: onnx.ModelProto) -> ort.InferenceSession:
    """ONNX Runtime on one thread, with the graph as it is written."""
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # Its errors are raised as well as logged.
    return ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


@dataclass(frozen=True)
class Step:
    """A node, read once: protobuf's fields are slow to reach."""

    op: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]
    node: onnx.NodeProto
    key: tuple[Any, ...]
    """Steps with equal keys can share one session."""

    @classmethod
    def of(cls, node: onnx.NodeProto) -> Step:
        attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        for name, value in attributes.items():
            if isinstance(value, onnx.GraphProto):
                attributes[name] = _Program(value)
            elif isinstance(value, onnx.TensorProto):
                attributes[name] = numpy_helper.to_array(value)
        key = (node.op_type, len(node.output), *(a.SerializeToString() for a in node.attribute))
        return cls(node.op_type, list(node.input), list(node.output), attributes, node, key)


class _Program:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self.constants = {t.name: numpy_helper.to_array(t) for t in graph.initializer}
        self.inputs = [value.name for value in graph.input if value.name not in self.constants]
        self.outputs = [value.name for value in graph.output]
        self.steps = []
        for step in map(Step.of, graph.node):
            if step.op == "Constant" and "value" in step.attributes:
                self.constants[step.outputs[0]] = step.attributes["value"]
            else:
                self.steps.append(step)


class Interpreter:
    kernels: ClassVar[Mapping[str, Kernel]] = {}

    def __init__(self, path: str, device: str, settings: Mapping[str, Any]) -> None:
        self._model = onnx.load(path)
        self._program = _Program(self._model.graph)
        self._sessions: dict[tuple[Any, ...], ort.InferenceSession] = {}
        self.inputs = self._program.inputs

    def run(self, feeds: Mapping[str, Array]) -> list[Array]:
        with np.errstate(all="ignore"):
            return self._run_program(self._program, feeds)

    def _run_program(self, program: _Program, outer: Mapping[str, Any]) -> list[Array]:
        values = {"": None, **outer, **program.constants}
        for step in program.steps:
            operands = [values[name] for name in step.inputs]
            if step.op == "If":
                branch = "then_branch" if operands[0] else "else_branch"
                results = self._run_program(step.attributes[branch], values)
            elif step.op == "Loop":
                results = self._run_loop(step.attributes["body"], operands, values)
            else:
                results = self.run_step(step, operands)
            values.update(zip(step.outputs, results, strict=True))
        return [values[name] for name in program.outputs]

    def _run_loop(
        self, body: _Program, operands: Sequence[Any], outer: Mapping[str, Any]
    ) -> list[Array]:
        count, goes_on, *carried = operands
        rows = []
        for turn in range(count.item()):
            if not goes_on:
                break
            given = zip(body.inputs, [np.array(turn, np.int64), goes_on, *carried], strict=True)
            goes_on, *results = self._run_program(body, {**outer, **dict(given)})
            carried, row = results[: len(carried)], results[len(carried) :]
            rows.append(row)
        return [*carried, *(np.stack(column) for column in zip(*rows, strict=True))]

    def run_step(self, step: Step, operands: Sequence[Any]) -> list[Array]:
        is_half = any(x is not None and x.dtype == np.float16 for x in operands)
        if not is_half or step.op in _MOVES_ONLY:
            return self._compute(step, operands)
        results = self._compute(step, [_cast(x, np.float16, np.float32) for x in operands])
        return [_cast(x, np.float32, np.float16) for x in results]

    def _compute(self, step: Step, operands: Sequence[Any]) -> list[Array]:
        if step.op in self.kernels and operands[0].dtype == np.float32 and operands[0].size:
            result = self.kernels[step.op](*operands, **step.attributes)
            if result is not None:
                return [np.asarray(result, order="C")]
        key = (step.key, *(None if x is None else x.dtype.char for x in operands))
        feeds = {f"in{i}": x for i, x in enumerate(operands) if x is not None}
        if key not in self._sessions:
            self._sessions[key] = plain_session(self._alone(step, feeds))
        return list(self._sessions[key].run(None, feeds))

    def _alone(self, step: Step, feeds: Mapping[str, Array]) -> onnx.ModelProto:
        """A model of that one node, for operands of any shape."""
        inputs = [f"in{i}" if name else "" for i, name in enumerate(step.inputs)]
        outputs = [f"out{i}" for i in range(len(step.outputs))]
        node = helper.make_node(step.op, inputs, outputs)
        node.attribute.extend(step.node.attribute)
        typed = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), None)
            for name, x in feeds.items()
        ]
        untyped = [helper.make_empty_tensor_value_info(name) for name in outputs]
        return helper.make_model(
            helper.make_graph([node], step.op, typed, untyped),
            opset_imports=self._model.opset_import,
            ir_version=self._model.ir_version,
        )


def _cast(array: Any, source: type, destination: type) -> Any:
    if array is not None and array.dtype == source:
        return array.astype(destination)
    return array
