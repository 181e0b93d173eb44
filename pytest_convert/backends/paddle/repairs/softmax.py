"""Softmax and LogSoftmax, spelled out where X2Paddle or Paddle reads them differently."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pytest_convert.backends.paddle.repairs.base import Builder, nodes
from pytest_convert.backends.repair import Repair

if TYPE_CHECKING:
    import onnx_ir as ir


def _axis(model: ir.Model, node: ir.Node) -> tuple[int, bool]:
    """The axis, and whether all the axes from there on count as one, as they do before opset 13."""
    old, x = model.opset_imports[""] < 13, node.inputs[0]
    axis = node.attributes.get_int("axis", 1 if old else -1)
    last = axis == -1 or (x is not None and x.shape is not None and axis == len(x.shape) - 1)
    return axis, old and not last


def _misread(model: ir.Model) -> list[ir.Node]:
    return [
        node
        for node in nodes(model, "Softmax", "LogSoftmax")
        if node.op_type == "LogSoftmax" or "axis" not in node.attributes or _axis(model, node)[1]
    ]


def _rewrite(model: ir.Model) -> None:
    for node in _misread(model):
        build = Builder(model, node)
        axis, flatten = _axis(model, node)
        rows = x = node.inputs[0]
        if flatten:
            rows, axis = build("Flatten", x, axis=axis), 1
        if node.op_type == "Softmax":
            result = build("Softmax", rows, axis=axis)
        else:
            assert rows is not None
            shifted = build("Sub", rows, build.reduce("ReduceMax", rows, axis))
            total = build.reduce("ReduceSum", build("Exp", shifted), axis)
            result = build("Sub", shifted, build("Log", total))
        if flatten:
            result = build("Reshape", result, build("Shape", x))
        build.finish(result)


SOFTMAX = Repair(
    "softmax",
    "X2Paddle misreads a softmax's default or flattened axis, and Paddle clips log_softmax at -64.",
    applies=lambda model: bool(_misread(model)),
    rewrite=_rewrite,
)
