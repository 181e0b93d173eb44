"""Convolutions in the forms that X2Paddle takes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pytest_convert.backends.paddle.repairs.base import Builder, nodes
from pytest_convert.backends.repair import Repair

if TYPE_CHECKING:
    import onnx_ir as ir


def _padded_to_same(model: ir.Model) -> list[ir.Node]:
    """With a stride of 1, the padding that keeps a size does not depend on that size."""
    return [
        node
        for node in nodes(model, "Conv")
        if node.attributes.get_string("auto_pad", "").startswith("SAME")
        and set(node.attributes.get_ints("strides", [1])) == {1}
        and "kernel_shape" in node.attributes
    ]


def _transposed_1d(model: ir.Model) -> list[ir.Node]:
    def has_constant_weight(node: ir.Node) -> bool:
        weight = node.inputs[1]
        return weight is not None and weight.const_value is not None

    return [
        node
        for node in nodes(model, "ConvTranspose")
        if len(node.attributes.get_ints("kernel_shape", [])) == 1
        and {"auto_pad", "output_shape"}.isdisjoint(node.attributes)
        and has_constant_weight(node)
    ]


def _rewrite(model: ir.Model) -> None:
    import onnx_ir as ir

    for node in _padded_to_same(model):
        kernel = node.attributes["kernel_shape"].as_ints()
        dilations = node.attributes.get_ints("dilations", [1] * len(kernel))
        totals = [(k - 1) * d for k, d in zip(kernel, dilations, strict=True)]
        less, more = [n // 2 for n in totals], [n - n // 2 for n in totals]
        upper = node.attributes.pop("auto_pad").as_string() == "SAME_UPPER"
        node.attributes["pads"] = ir.AttrInt64s("pads", less + more if upper else more + less)
    for node in _transposed_1d(model):
        # The same op in 2-D, on an image that is one pixel wide.
        build, given = Builder(model, node), node.attributes
        x, weight, *bias = node.inputs
        assert weight is not None
        assert weight.const_value is not None
        before, after = given.get_ints("pads", [0, 0])
        fills = {"kernel_shape": 1, "strides": 1, "dilations": 1, "output_padding": 0}
        wide = {name: [*given.get_ints(name, [fill]), fill] for name, fill in fills.items()}
        operands = build("Reshape", x, [0, 0, 0, 1]), weight.const_value.numpy()[..., None], *bias
        group, pads = given.get_int("group", 1), [before, 0, after, 0]
        image = build("ConvTranspose", *operands, group=group, pads=pads, **wide)
        build.finish(build("Reshape", image, [0, 0, 0]))


CONVOLUTIONS = Repair(
    "convolutions",
    'X2Paddle has no 1-D ConvTranspose, and works out "same" padding from static 2-D sizes.',
    applies=lambda model: bool(_padded_to_same(model) or _transposed_1d(model)),
    rewrite=_rewrite,
)
