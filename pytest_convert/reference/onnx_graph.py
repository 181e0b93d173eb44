"""An ONNX graph as its own reference: ONNX Runtime on the CPU, with optimizations off."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import onnx_ir as ir

from pytest_convert import surgery
from pytest_convert.errors import StageError, UsageError
from pytest_convert.graph import Graph
from pytest_convert.job import Job
from pytest_convert.reference import ELEMENT, Alternative, Rejected, Survey
from pytest_convert.results import Stage
from pytest_convert.spec.tensor import Array, Arrays
from pytest_convert.targets.base import Artifact
from pytest_convert.targets.onnxruntime import UNOPTIMIZED
from pytest_convert.targets.session import Session

_DECISIONS = {
    *("ArgMax", "ArgMin", "TopK", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Equal"),
    *("Round", "Floor", "Ceil", "Sign", "NonMaxSuppression", "QuantizeLinear"),
}
_SUMS = {"ReduceSum", "ReduceMean", "ReduceL1", "ReduceL2", "GlobalAveragePool", "CumSum"}
_PRODUCTS = {"Conv", "ConvTranspose", "MatMul", "Gemm", "LSTM", "GRU", "RNN"}
_EPS = float(np.finfo(np.float32).eps)
_PUSHES = 48


def plain_session(job: Job, graph: Graph) -> Session:
    """The graph run node by node, as ONNX defines it."""
    target = job.target("onnxruntime")
    target.require_installed()
    return Session(target, Artifact(graph.path), "cpu", UNOPTIMIZED)


def all_values(job: Job, graph: Graph, arrays: Arrays) -> Arrays:
    exposed = surgery.exposing(graph, job.scratch())
    with plain_session(job, exposed) as session:
        return {**arrays, **dict(zip(exposed.output_names, session.run(arrays), strict=True))}


class GraphReference:
    title = "unoptimized ONNX Runtime"

    def __init__(self, job: Job, graph: Graph) -> None:
        self._job, self._graph = job, graph
        self.output_names = graph.output_names
        self._sessions = {"plain": plain_session(job, graph)}
        self._floats: set[str | None] = set()

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[None]:
        try:
            yield
        finally:
            for session in self._sessions.values():
                session.close()

    def run(self, arrays: Arrays) -> list[Array]:
        try:
            return self._sessions["plain"].run(arrays)
        except StageError as error:
            if error.stage is Stage.LOAD:
                raise UsageError(
                    f"ONNX Runtime cannot load {self._graph.path.name}, so it cannot be the "
                    f"reference: export it again, or pass a module as `reference`.\n  {error}"
                ) from None
            raise Rejected(error.cause) from None

    def weights_digest(self) -> str:
        return self._graph.digest

    def trained(self, arrays: Arrays) -> Arrays:
        """A graph does not say which of its weights are trained."""
        return {}

    def variants(self) -> GraphReference:
        return self

    def survey(self, arrays: Arrays) -> Survey:
        self.run(arrays)
        values, nodes = all_values(self._job, self._graph, arrays), list(self._graph.model.graph)
        live = surgery.varying(self._graph.model, through_shapes=False)
        self._floats = {n for n, v in values.items() if v.dtype == np.float32 and n in live}
        work = sum(_work(node, values) for node in nodes if node.outputs[0].name in values)
        half = any(value.dtype == np.float16 for value in values.values())
        decides = any(map(_decides, nodes))
        return Survey(work, len(nodes), "float16" if half else "float32", decides)

    def precise(self, arrays: Arrays) -> None:
        """ONNX Runtime lacks float64 kernels for convolutions and much else."""

    def perturbed(self, arrays: Arrays, number: int) -> list[Array] | None:
        return self._variant("perturbed", self._perturb, arrays)

    def alternatives(self, arrays: Arrays) -> Iterator[Alternative]:
        for _ in range(_PUSHES):
            if (outputs := self._variant("pushed", self._push, arrays)) is not None:
                yield Alternative(outputs)

    def _variant(
        self, name: str, change: Callable[[ir.Model], None], arrays: Arrays
    ) -> list[Array] | None:
        if name not in self._sessions:
            change(model := self._graph.editable())
            self._sessions[name] = plain_session(self._job, Graph.save(model, self._job.scratch()))
        try:
            return self._sessions[name].run(arrays)
        except StageError:
            return None

    def _perturb(self, model: ir.Model) -> None:
        """Each float that a node reads, and each output, moves by a rounding."""
        for node in list(model.graph):
            for index, value in enumerate(node.inputs):
                if value is not None and value.name in self._floats and not _decides(node):
                    tape = _Tape(model)
                    node.replace_input_with(index, tape.shaken(value))
                    model.graph.insert_before(node, tape.nodes)
        for index, value in enumerate(model.graph.outputs):
            if value.name in self._floats:
                tape = _Tape(model)
                model.graph.outputs[index] = tape.shaken(value)
                model.graph.extend(tape.nodes)

    def _push(self, model: ir.Model) -> None:
        """Each computed operand of a decision moves by what the tolerance would allow it."""
        for node in filter(_decides, list(model.graph)):
            for index, value in enumerate(node.inputs[:2]):
                if value is not None and value.name in self._floats and value.producer():
                    tape = _Tape(model)
                    size = tape("Min", tape("Abs", value), 256.0)
                    step = tape("Mul", tape.noise(value, 32 * _EPS), tape("ReduceMax", size))
                    node.replace_input_with(index, tape("Add", value, step))
                    model.graph.insert_before(node, tape.nodes)


class _Tape:
    """Builds nodes out of ops that every opset from 8 has."""

    def __init__(self, model: ir.Model) -> None:
        self.nodes: list[ir.Node] = []
        self._seed = len(model.graph)

    def __call__(self, op: str, *inputs: ir.Value | float, **attributes: Any) -> ir.Value:
        operands = [
            v if isinstance(v, ir.Value) else self("Constant", value=ir.tensor(np.float32(v)))
            for v in inputs
        ]
        self.nodes.append(ir.node(op, operands, attributes))
        return self.nodes[-1].outputs[0]

    def noise(self, value: ir.Value, amount: float) -> ir.Value:
        """Uniform noise, but none on short numbers such as 0, 3 and 0.5, which are exact."""
        short = self._float(self("Cast", value, to=ir.DataType.FLOAT16))
        inexact = self._float(self("Greater", self("Abs", self("Sub", value, short)), 0.0))
        drawn = self("RandomUniformLike", value, low=-amount, high=amount, seed=float(self._seed))
        return self("Mul", drawn, inexact)

    def shaken(self, value: ir.Value) -> ir.Value:
        step, node = self.noise(value, 1.5 * _EPS), value.producer()
        if node is not None and node.op_type in _SUMS and (summed := node.inputs[0]):
            terms = self._float(self("Size", summed))
            if node.op_type != "CumSum":
                terms = self("Div", terms, self("Max", self._float(self("Size", value)), 1.0))
            step = self("Mul", step, self("Max", self("Div", self("Sqrt", terms), 4.0), 1.0))
        return self("Mul", value, self("Add", step, 1.0))

    def _float(self, value: ir.Value) -> ir.Value:
        return self("Cast", value, to=ir.DataType.FLOAT)


def _decides(node: ir.Node) -> bool:
    if node.op_type == "Cast":
        return not ir.DataType(node.attributes["to"].as_int()).is_floating_point()
    return node.op_type in _DECISIONS


def _work(node: ir.Node, values: Arrays) -> float:
    result, depth = values[node.outputs[0].name or ""], ELEMENT
    if node.op_type in _PRODUCTS and result.ndim and (weight := node.inputs[1]):
        if weight.const_value is not None:
            width = result.shape[1 if "Conv" in node.op_type else -1]
            depth += weight.const_value.size // max(width, 1)
        elif node.inputs[0] and node.inputs[0].name in values:
            depth += values[node.inputs[0].name].shape[-1]
    return float(result.size * depth)
