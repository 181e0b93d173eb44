"""ScatterElements as `put_along_axis`. X2Paddle's ScatterND is too narrow to rewrite it into."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pytest_convert.repairs.base import Repair, nodes
from pytest_convert.repairs.mapper import extend, operands

if TYPE_CHECKING:
    import onnx_ir as ir


def _applies(model: ir.Model) -> bool:
    found = nodes(model, "ScatterElements")
    return bool(found) and all(
        n.attributes.get_string("reduction", "none") == "none" for n in found
    )


def _map(mapper: Any, node: Any) -> None:
    data, indices, updates = operands(mapper, node, 3)
    mapper.paddle_graph.add_layer(
        "paddle.put_along_axis",
        inputs={"arr": data.name, "indices": indices.name, "values": updates.name},
        outputs=[node.name],
        axis=node.get_attr("axis", 0),
        broadcast=False,
    )


SCATTER_ELEMENTS = Repair(
    "scatter-elements",
    "X2Paddle has no mapping for ScatterElements, which undoes the sort of a packed sequence.",
    applies=_applies,
    patch=lambda: extend("ScatterElements", _map),
)
