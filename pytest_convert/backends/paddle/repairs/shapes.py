"""Keeps dynamic shapes dynamic, and scalars scalar.

No rewrite can: it would be made of Reshape, Slice and Gather, which are the faulty mappings.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from pytest_convert.backends.paddle.repairs import mapper
from pytest_convert.backends.paddle.repairs.base import Extension, nodes

if TYPE_CHECKING:
    import onnx_ir as ir

_OPS = (
    *("Shape", "Size", "Reshape", "Flatten", "Unsqueeze", "Squeeze", "Slice", "Split", "Expand"),
    *("Where", "Tile", "ConstantOfShape", "Range", "MatMul", "Gather"),
)


def _applies(model: ir.Model) -> bool:
    scalars = (
        v for v in model.graph.initializers.values() if v.const_value and not v.const_value.shape
    )
    return bool(nodes(model, "Constant", *_OPS)) or any(scalars)


def _infer(model: Any, **_: Any) -> Any:
    """ONNX's inference, from the inputs alone. X2Paddle's own gives wrong ranks from opset 13."""
    import onnx

    declared = [output.SerializeToString() for output in model.graph.output]
    del model.graph.value_info[:]
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")
    graph = onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    graph.value_info.extend(graph.output)
    for output, saved in zip(graph.output, declared, strict=True):
        output.ParseFromString(saved)
    return graph


def _is_scalar(opset: Any, node: Any) -> bool:
    value = mapper.constant(node)
    return (
        value is not None and value.size == 1 and (node.layer_type == "Constant" or not value.ndim)
    )


def _scalar(opset: Any, node: Any) -> None:
    value = mapper.constant(node)
    number = value.item()
    opset.paddle_graph.add_layer(
        "paddle.full",
        inputs={},
        outputs=[node.name],
        dtype=repr(str(value.dtype)),
        shape=list(value.shape),
        fill_value=number if math.isfinite(number) else mapper.literal(number),
    )


def _patch() -> bool:
    inference = mapper.internal("decoder.onnx_decoder", "SymbolicShapeInference")
    mapper.use_kernels("shapes", *_OPS)
    inference.infer_shapes = _infer
    return all(mapper.extend(op, _scalar, _is_scalar) for op in ("Constant", "create_parameter"))


DYNAMIC_SHAPES = Extension(
    "dynamic-shapes",
    "X2Paddle writes sizes from its own shape inference into the code, and gives scalars an axis.",
    applies=_applies,
    patch=_patch,
)
