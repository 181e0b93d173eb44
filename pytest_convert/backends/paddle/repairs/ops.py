"""Ops that X2Paddle lacks or maps wrongly, mapped to the functions in `remote/kernels`."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from pytest_convert.backends.paddle.repairs import mapper
from pytest_convert.backends.paddle.repairs.base import Extension, has, nodes

if TYPE_CHECKING:
    import onnx_ir as ir


def _kernels(name: str, fault: str, family: str, *ops: str, **more: Any) -> Extension:
    return Extension(name, fault, has(*ops), patch=lambda: mapper.use_kernels(family, *ops), **more)


MISSING_OPS = _kernels(
    "missing-ops",
    "X2Paddle lacks LayerNormalization, Trilu, Einsum, GridSample, Round, IsNaN and a few more.",
    "missing",
    *("LayerNormalization", "Trilu", "Einsum", "Round", "Selu", "IsNaN", "IsInf"),
    *("Acos", "Asin", "Atan", "Tan", "OneHot", "GridSample"),
)
SCATTER_ELEMENTS = _kernels(
    "scatter-elements",
    "X2Paddle has no mapping for ScatterElements, which undoes the sort of a packed sequence.",
    "indexing",
    *("ScatterElements", "Scatter"),
    certain=True,
)
INDEXING = _kernels(
    "indexing",
    "X2Paddle's ScatterND and GatherElements need static shapes and positive indices.",
    "indexing",
    *("ScatterND", "GatherElements"),
)
PAD = _kernels(
    "pad",
    "X2Paddle's Pad ignores its value from opset 11, and takes only some ranks.",
    "sampling",
    "Pad",
)
RESIZE = _kernels(
    "resize",
    "X2Paddle's Resize ignores the coordinate and rounding modes, and refuses cubic and sizes.",
    "sampling",
    *("Resize", "Upsample"),
    cost="A bilinear resize takes about 3 times as long as Paddle's own.",
)
REDUCTIONS = _kernels(
    "reductions",
    "X2Paddle's reductions ignore some attributes, get defaults wrong, and lack ArgMin.",
    "reductions",
    *("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceProd", "ReduceL1", "ReduceL2"),
    *("ReduceLogSumExp", "ArgMax", "ArgMin", "CumSum", "TopK"),
)


def _not_float(_: Any, node: Any) -> bool:
    return "float" not in str(node.dtype)


def _mixed(opset: Any, node: Any) -> bool:
    return _not_float(opset, node) or len({str(o.dtype) for o in mapper.operands(opset, node)}) > 1


def _unusual_gemm(_: Any, node: Any) -> bool:
    return len(node.inputs) < 3 or node.get_attr("alpha", 1.0) != 1


_ARITHMETIC: dict[str, Callable[[Any, Any], bool] | None] = {
    "Div": lambda opset, node: "int" in str(node.dtype),
    "Pow": _mixed,
    "Gemm": _unusual_gemm,
    **dict.fromkeys(["Sign", "Neg", "Clip", "Max", "Min", "Sum", "PRelu", "NonZero"]),
}


def _arithmetic_applies(model: ir.Model) -> bool:
    found = nodes(model, *_ARITHMETIC)
    return any(
        n.op_type != "Gemm" or len(n.inputs) < 3 or n.attributes.get_float("alpha", 1) != 1
        for n in found
    )


ARITHMETIC = Extension(
    "arithmetic",
    "X2Paddle divides integers as floats, and mishandles omitted, extra and mixed operands.",
    applies=_arithmetic_applies,
    cost="A Clip takes about 1.5 times as long as Paddle's own.",
    patch=lambda: all(
        mapper.use_kernels("arithmetic", op, when=w) for op, w in _ARITHMETIC.items()
    ),
)
