"""Runs a graph one node at a time in ONNX Runtime, so that a variant can act between nodes."""

from __future__ import annotations

from collections.abc import MutableMapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir
import onnxruntime as ort
from onnx_ir.passes.common import InlinePass

from pytest_convert.arithmetic import Array, Variant, formats, switches
from pytest_convert.arithmetic.noise import Noise
from pytest_convert.arithmetic.ranking import Ranker, Ranking
from pytest_convert.backends.onnxruntime import bfloat16
from pytest_convert.graph import Graph, surgery
from pytest_convert.reference.remote import node_rules, one_node
from pytest_convert.workers.calls import Reply

Values = MutableMapping[ir.Value, Any]
_interpreters: dict[str, Interpreter] = {}


def evaluate(
    arrays: list[Array], path: str, names: list[str], chosen: list[int], variant: dict[str, Any]
) -> Reply:
    """Run a variant of a graph.

    `arrays` are the inputs, and then the indices for each ranking in `chosen`. The reply's arrays
    are the outputs, and then each ranking's operand and indices.
    """
    if path not in _interpreters:
        _interpreters[path] = Interpreter(path)
    choices = dict(zip(chosen, arrays[len(names) :], strict=True))
    run = Execution(_interpreters[path], Variant(**variant, choices=choices))
    with np.errstate(all="ignore"):
        results = run.model(dict(zip(names, arrays, strict=False)))
    described = []
    for ranking in run.ranker.rankings:
        results += [ranking.operand, ranking.indices]
        described.append({n: v for n, v in vars(ranking).items() if not isinstance(v, np.ndarray)})
    seen = [vars(switch) for switch in run.switchboard.switches]
    header = {"rankings": described, "overflowed": run.overflowed, "switches": seen}
    header["overflows"] = sorted(run.overflows, key=run.overflows.__getitem__)
    return header, [bfloat16.widened(result) for result in results]


class Interpreter:
    """A model, with a session for each of its nodes."""

    def __init__(self, path: str) -> None:
        self.model = InlinePass()(Graph(Path(path)).model).model
        self.model.graph.sort()
        self._sessions: dict[ir.Node, Any] = {}

    def run(self, node: ir.Node, feeds: dict[str, Any]) -> list[Any]:
        if node not in self._sessions:
            self._sessions[node] = self._session(node, feeds)
        return bfloat16.run(self._sessions[node], feeds)

    def _session(self, node: ir.Node, feeds: dict[str, Any]) -> Any:
        version, opsets = self.model.ir_version, self.model.opset_imports
        model = one_node.model_of(ir.serde.serialize_node(node), feeds, version, opsets)
        options = ort.SessionOptions()
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        # Thousands of sessions cannot each have threads and a pool of memory.
        options.intra_op_num_threads = 1
        options.enable_cpu_mem_arena = False
        return ort.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


class Execution:
    """One run of an interpreter's model, as a variant says."""

    def __init__(self, interpreter: Interpreter, variant: Variant) -> None:
        self.ranker = Ranker(variant)
        self.switchboard = switches.Switchboard(variant.flipped or ())
        self._watches_switches = variant.flipped is not None
        self.overflowed = False
        self.overflows: dict[str, bool] = {}
        """In a run without noise: each value that overflowed, and whether it looks like a mask."""
        self._interpreter = interpreter
        self._noise = None if variant.seed is None else Noise(variant)

    def model(self, feeds: dict[str, Array]) -> list[Array]:
        graph = self._interpreter.model.graph
        values = {v: feeds[v.name] for v in graph.inputs if v.name in feeds}
        for value in values:
            if value.dtype is ir.DataType.BFLOAT16:
                values[value] = values[value].astype(value.dtype.numpy())
        return self._graph(graph, values)

    def _graph(self, graph: ir.Graph, outer: Values) -> list[Any]:
        values = dict(outer)
        last_reader = {value: node for node in graph for value in surgery.operands(node)}
        for node in graph:
            made = [value for value in node.outputs if value.name]
            values.update(zip(made, self._node(node, values), strict=True))
            for value in surgery.operands(node):
                if last_reader[value] is node and not value.is_graph_output():
                    values.pop(value, None)
        return [_read(value, values) for value in graph.outputs]

    def _node(self, node: ir.Node, values: Values) -> list[Any]:
        attributes = {name: attribute.value for name, attribute in node.attributes.items()}
        inputs: list[Any] = [
            None if value is None else _read(value, values) for value in node.inputs
        ]
        if node.op_type == "If":
            return self._graph(attributes["then_branch" if inputs[0] else "else_branch"], values)
        read = surgery.operands(node)
        feeds = {value.name or "": _read(value, values) for value in read}
        if node.op_type == "TopK":
            return self._rank(attributes, inputs[0], self._interpreter.run(node, feeds)[1])

        names = [value.name or "" for value in read if _is_float(feeds[value.name or ""])]
        if self._noise is None and not self._watches_switches:
            results = self._interpreter.run(node, feeds)
            self._note_overflow(node, [feeds[name] for name in names], results[0])
            return results
        operands = [_working(feeds[name]) for name in names]
        if self._watches_switches and operands and node.op_type in switches.ONNX_OPS:
            (result,) = self._interpreter.run(node, feeds)
            return [
                self.switchboard.pass_through(node.op_type, switches.checksum(operands), result)
            ]
        rule, noise = None, self._noise
        if noise is not None and all(operand.size for operand in operands):
            opset = self._interpreter.model.opset_imports.get("", 0)
            rule = node_rules.rule_for(node.op_type, opset, attributes, inputs, operands)
        if noise is None or rule is None:
            return self._interpreter.run(node, feeds)

        format = formats.FORMATS[formats.coarsest(feeds[name].dtype.name for name in names)]
        for name, old, new in zip(
            names, operands, rule.before(noise, format, operands), strict=True
        ):
            if new is not old:
                feeds[name] = new.astype(feeds[name].dtype)
        results = self._interpreter.run(node, feeds)
        for index, result in enumerate(results):
            if _is_float(result) and result.size:
                if result.dtype == np.float16 and node.op_type not in node_rules.WITH_POLES:
                    self.overflowed |= formats.overflows(operands, result)
                format = formats.FORMATS[result.dtype.name]
                moved = rule.after(noise, format, operands, _working(result))
                results[index] = np.asarray(moved, result.dtype)
        return results

    def _note_overflow(self, node: ir.Node, operands: list[Array], result: Any) -> None:
        if not _is_float(result) or result.dtype != np.float16 or not np.isinf(result).any():
            return
        # A constant that is infinite is so on purpose.
        if (
            node.inputs
            and node.op_type != "ConstantOfShape"
            and formats.overflows(operands, result)
        ):
            self.overflows[node.outputs[0].name or ""] = not np.isposinf(result).any()

    def _rank(self, attributes: dict[str, Any], operand: Array, indices: Array) -> list[Array]:
        own = Ranking(
            _working(operand) if _is_float(operand) else operand,
            indices,
            axis=attributes.get("axis", -1) % operand.ndim,
            descending=bool(attributes.get("largest", True)),
            ordered=bool(attributes.get("sorted", True)),
        )
        indices = self.ranker.rank(own)
        return [np.take_along_axis(operand, indices, own.axis), indices]


def _read(value: ir.Value, values: Values) -> Any:
    if value in values or value.const_value is None:
        return values[value]
    return value.const_value.numpy()


def _is_float(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.name in formats.FORMATS


def _working(array: Array) -> Array:
    """The array in at least float32, as the rules expect."""
    return array.astype(np.float32) if array.itemsize < 4 else array
