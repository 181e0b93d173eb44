"""DepthToSpace (pixel shuffle), written out in reshapes that keep dynamic sizes dynamic."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pytest_convert.repairs.base import Repair, nodes

if TYPE_CHECKING:
    import onnx_ir as ir


def _dynamic(model: ir.Model) -> list[ir.Node]:
    return [
        node
        for node in nodes(model, "DepthToSpace")
        if not ((image := node.inputs[0]) and image.shape and image.shape.is_static())
    ]


def _rewrite(model: ir.Model) -> None:
    import onnx_ir as ir

    for node in _dynamic(model):
        block = node.attributes["blocksize"].as_int()
        if node.attributes.get_string("mode", "DCR") == "CRD":
            split, order = [0, -1, block, block, 0, 0], [0, 1, 4, 2, 5, 3]
        else:
            split, order = [0, block, block, -1, 0, 0], [0, 3, 4, 1, 5, 2]
        # A 0 copies the size in the same position and one -1 is inferred, so each step first
        # moves the dynamic sizes to where they will stay.
        steps = [
            ("Reshape", [0, 0, 0, 0, 1, 1]),
            ("Transpose", [0, 1, 4, 5, 2, 3]),
            ("Reshape", split),
            ("Transpose", order),
            ("Reshape", [0, 0, -1, 1, 0, 0]),
            ("Reshape", [0, 0, 0, -1]),
        ]
        value, made = node.inputs[0], []
        for index, (op, numbers) in enumerate(steps):
            name = f"{node.outputs[0].name}_shuffle{index}"
            if op == "Reshape":
                shape = ir.val(f"{name}_shape", const_value=ir.tensor(numbers, ir.DataType.INT64))
                model.graph.register_initializer(shape)
                made.append(ir.node(op, [value, shape], name=name))
            else:
                made.append(ir.node(op, [value], {"perm": numbers}, name=name))
            value = made[-1].outputs[0]
            value.name = name
        ir.convenience.replace_nodes_and_values(
            model.graph, node, [node], made, node.outputs, made[-1].outputs
        )


DEPTH_TO_SPACE = Repair(
    "depth-to-space",
    "X2Paddle's DepthToSpace writes -1 for each dynamic size into one reshape.",
    applies=lambda model: bool(_dynamic(model)),
    rewrite=_rewrite,
)
