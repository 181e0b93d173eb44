"""DepthToSpace (pixel shuffle), written out in reshapes that keep dynamic sizes dynamic."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pytest_convert.backends.paddle.repairs.base import Builder, nodes
from pytest_convert.backends.repair import Repair

if TYPE_CHECKING:
    import onnx_ir as ir


def _dynamic(model: ir.Model) -> list[ir.Node]:
    def is_static(image: ir.Value | None) -> bool:
        return bool(image and image.shape and image.shape.is_static())

    return [node for node in nodes(model, "DepthToSpace") if not is_static(node.inputs[0])]


def _rewrite(model: ir.Model) -> None:
    for node in _dynamic(model):
        build, block = Builder(model, node), node.attributes["blocksize"].as_int()
        if node.attributes.get_string("mode", "DCR") == "CRD":
            split, order = [0, -1, block, block, 0, 0], [0, 1, 4, 2, 5, 3]
        else:
            split, order = [0, block, block, -1, 0, 0], [0, 3, 4, 1, 5, 2]
        # A 0 copies the size in the same position and one -1 is inferred, so each step first
        # moves the dynamic sizes to where they will stay.
        x = build("Reshape", node.inputs[0], [0, 0, 0, 0, 1, 1])
        x = build("Reshape", build("Transpose", x, perm=[0, 1, 4, 5, 2, 3]), split)
        x = build("Reshape", build("Transpose", x, perm=order), [0, 0, -1, 1, 0, 0])
        build.finish(build("Reshape", x, [0, 0, 0, -1]))


DEPTH_TO_SPACE = Repair(
    "depth-to-space",
    "X2Paddle's DepthToSpace writes -1 for each dynamic size into one reshape.",
    applies=lambda model: bool(_dynamic(model)),
    rewrite=_rewrite,
    certain=True,
)
