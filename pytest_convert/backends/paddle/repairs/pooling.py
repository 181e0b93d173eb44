"""Pools in the plain form that X2Paddle and Paddle get right."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pytest_convert.backends.paddle.repairs.base import Builder, nodes
from pytest_convert.backends.repair import Repair

if TYPE_CHECKING:
    import onnx_ir as ir

_PADS_ARE_INPUTS_FROM = 11
"""Before this opset, Pad takes its amounts and its value as attributes."""


def _awkward(model: ir.Model) -> list[ir.Node]:
    def is_awkward(node: ir.Node) -> bool:
        given = node.attributes
        pads = list(given.get_ints("pads", []))
        uneven = pads[: len(pads) // 2] != pads[len(pads) // 2 :]
        plain = set(given.get_ints("dilations", [1])) == {1} and len(node.outputs) == 1
        plain = plain and given.get_string("auto_pad", "NOTSET") == "NOTSET"
        refused = "dilations" in given or "strides" not in given
        return plain and (refused or uneven or bool(given.get_int("ceil_mode", 0)))

    return [node for node in nodes(model, "MaxPool", "AveragePool") if is_awkward(node)]


def _rewrite(model: ir.Model) -> None:
    import numpy as np

    for node in _awkward(model):
        given, build, x = node.attributes, Builder(model, node), node.inputs[0]
        kernel = list(given["kernel_shape"].as_ints())
        strides = list(given.get_ints("strides", [1] * len(kernel)))
        pads = list(given.get_ints("pads", [0] * 2 * len(kernel)))
        before, after = pads[: len(kernel)], pads[len(kernel) :]
        # Rounding up is rounding down with more padding, but no window may start in that padding.
        reach = after
        if given.get_int("ceil_mode", 0):
            reach = [min(a + s - 1, k - 1) for a, s, k in zip(after, strides, kernel, strict=True)]
        fill = None
        if node.op_type == "MaxPool" and before != reach:  # X2Paddle would pad this with zeros.
            fill, after = -np.inf, reach
        elif given.get_int("count_include_pad", 0) and any(pads):
            fill = 0.0
        if fill is not None:
            padding = [0, 0, *before, 0, 0, *after]
            dtype = next((v.dtype.numpy() for v in (x, *node.outputs) if v and v.dtype), np.float32)
            if build.opset >= _PADS_ARE_INPUTS_FROM:
                x = build("Pad", x, padding, np.array(fill, dtype))
            else:
                x = build("Pad", x, pads=padding, value=fill)
            before, reach = [0] * len(kernel), [r - a for r, a in zip(reach, after, strict=True)]
        build.finish(
            build(node.op_type, x, kernel_shape=kernel, strides=strides, pads=before + reach)
        )


POOLING = Repair(
    "pooling",
    "X2Paddle refuses MaxPool's `dilations` of 1, and Paddle gets `ceil_mode`'s last window wrong.",
    applies=lambda model: bool(_awkward(model)),
    rewrite=_rewrite,
)
