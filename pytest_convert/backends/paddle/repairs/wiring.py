"""X2Paddle loses track of which output of a node is read."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pytest_convert.backends.paddle.repairs.base import nodes
from pytest_convert.backends.repair import Repair

if TYPE_CHECKING:
    import onnx_ir as ir


def _tangled(model: ir.Model) -> list[ir.Node]:
    def is_tangled(node: ir.Node) -> bool:
        readers = [use.node for value in node.outputs for use in value.uses()]
        return len(set(readers)) < len(readers) or any(v.is_graph_output() for v in node.outputs)

    return [
        node for node in nodes(model, "Split", "TopK") if len(node.outputs) > 1 and is_tangled(node)
    ]


def _rewrite(model: ir.Model) -> None:
    import onnx_ir as ir

    for node in _tangled(model):
        for value in node.outputs:
            copy = ir.Value(name=value.name, type=value.type, shape=value.shape)
            value.name = f"{value.name}_part"
            value.replace_all_uses_with(copy, replace_graph_outputs=True)
            model.graph.insert_after(node, ir.node("Identity", [value], outputs=[copy]))


SPLIT_OUTPUTS = Repair(
    "split-outputs",
    "X2Paddle mixes up the outputs of a Split or TopK that one node reads, or that end the graph.",
    applies=lambda model: bool(_tangled(model)),
    rewrite=_rewrite,
)
