"""Other legal evaluations of an ONNX graph, made in a worker."""

from __future__ import annotations

from collections.abc import Callable, Iterable

import onnx_ir as ir

from pytest_convert.arithmetic import Variant, formats, switches
from pytest_convert.arithmetic.evaluation import ELEMENT, Evaluation, Survey
from pytest_convert.arithmetic.ranking import Ranking
from pytest_convert.core.arrays import Arrays
from pytest_convert.core.errors import StageError
from pytest_convert.core.results import Stage
from pytest_convert.graph import Graph, surgery
from pytest_convert.reference.plain_runtime import PlainRuntime
from pytest_convert.workers.worker import RemoteError, Worker

_DECISIONS = {
    *("ArgMax", "ArgMin", "TopK", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Equal"),
    *("Round", "Floor", "Ceil", "Sign", "Mod", "Hardmax", "ThresholdedRelu", "NonMaxSuppression"),
}
_PRODUCTS = {"Conv", "ConvTranspose", "MatMul", "Gemm", "LSTM", "GRU", "RNN"}


class GraphVariants:
    def __init__(
        self, plain: PlainRuntime, graph: Graph, all_values: Callable[[Arrays], Arrays]
    ) -> None:
        self._plain, self._graph, self._all_values = plain, graph, all_values
        self._worker: Worker | None = None

    def close(self) -> None:
        if self._worker is not None:
            self._worker.close()

    def survey(self, arrays: Arrays) -> Survey:
        values, nodes = self._all_values(arrays), list(self._graph.model.graph.all_nodes())
        work = sum(_work(node, values) for node in nodes if node.outputs[0].name in values)
        coarsest = formats.coarsest(precisions(self._graph))
        decides = coarsest == formats.QUANTIZED or any(map(_decides, nodes))
        ranks = any(node.op_type == "TopK" for node in nodes)
        idle = any(_is_idle_switch(node, values) for node in nodes)
        return Survey(work, len(nodes), coarsest, decides, ranks, idle)

    def evaluate(self, arrays: Arrays, variant: Variant) -> Evaluation | None:
        """One node at a time, 16-bit floats always take the other width."""
        if self._worker is None or not self._worker.alive:
            launcher = self._plain.target.launcher()
            launcher.preload(["pytest_convert.reference.remote.node_by_node"])
            self._worker = launcher.worker()
        try:
            self._worker.send(
                Stage.RUN,
                self._plain.host.slow_timeout,
                "pytest_convert.reference.remote.node_by_node:evaluate",
                [*arrays.values(), *variant.choices.values()],
                path=str(self._graph.path),
                names=list(arrays),
                chosen=list(variant.choices),
                variant={name: value for name, value in vars(variant).items() if name != "choices"},
            )
            reply, results = self._worker.receive(Stage.RUN)
        except (RemoteError, StageError):
            return None
        count = len(self._graph.output_names)
        parts = zip(results[count::2], results[count + 1 :: 2], reply["rankings"], strict=True)
        rankings = [Ranking(operand, indices, **rest) for operand, indices, rest in parts]
        seen = [switches.Switch(**switch) for switch in reply["switches"]]
        return Evaluation(results[:count], rankings, reply["overflowed"], seen, reply["overflows"])


def precisions(graph: Graph) -> list[str]:
    """For each output, the least precise format that it is computed in."""
    found = []
    for output in graph.model.graph.outputs:
        nodes = surgery.ancestors([output])
        names = [_format_of(output.dtype), *(name for node in nodes for name in _formats(node))]
        found.append(formats.coarsest(names))
    return found


def _formats(node: ir.Node) -> Iterable[str | None]:
    if "Quantize" in node.op_type or node.op_type.startswith("QLinear"):
        yield formats.QUANTIZED
    yield from (_format_of(value.dtype) for value in node.inputs if value is not None)
    if node.op_type == "Cast":
        yield _format_of(ir.DataType(node.attributes["to"].as_int()))
    for attribute in node.attributes.values():
        if attribute.type is ir.AttributeType.GRAPH:
            yield from (name for inner in attribute.value for name in _formats(inner))


def _format_of(dtype: ir.DataType | None) -> str | None:
    return dtype.numpy().name if dtype is not None and dtype.is_floating_point() else None


def _decides(node: ir.Node) -> bool:
    if node.op_type == "Cast":
        return not ir.DataType(node.attributes["to"].as_int()).is_floating_point()
    return node.op_type in _DECISIONS


def _is_idle_switch(node: ir.Node, values: Arrays) -> bool:
    if node.op_type not in switches.ONNX_OPS:
        return False
    result = values.get(node.outputs[0].name or "")  # Values in a subgraph are not among them.
    return result is None or switches.position_of(result) is not None


def _work(node: ir.Node, values: Arrays) -> float:
    result, depth = values[node.outputs[0].name or ""], ELEMENT
    if node.op_type in _PRODUCTS and result.ndim and (weight := node.inputs[1]):
        if weight.const_value is not None:
            width = result.shape[1 if "Conv" in node.op_type else -1]
            depth += weight.const_value.size // max(width, 1)
        elif node.inputs[0] and node.inputs[0].name in values:
            depth += values[node.inputs[0].name].shape[-1]
    return float(result.size * depth)
