"""Which kind of arithmetic each ONNX op does. An op that is not named gets the general rule."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx_ir import DataType

from pytest_convert.arithmetic import Array, products, rules, sums

_EXACT = {
    *("Identity", "Constant", "ConstantOfShape", "EyeLike", "OneHot", "Dropout", "Shape", "Size"),
    *("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Expand", "Tile", "Pad", "Trilu"),
    *("Concat", "Split", "Slice", "Gather", "GatherElements", "GatherND", "Compress", "Where"),
    *("DepthToSpace", "SpaceToDepth", "ReverseSequence", "Unique", "NonZero", "CenterCropPad"),
    *("Abs", "Neg", "Relu", "ThresholdedRelu", "Clip", "Max", "Min", "ReduceMax", "ReduceMin"),
    *("MaxPool", "GlobalMaxPool", "MaxUnpool", "ArgMax", "ArgMin", "Hardmax", "IsNaN", "IsInf"),
    *("Round", "Floor", "Ceil", "Sign", "NonMaxSuppression", "SplitToSequence"),
    *("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "SequenceConstruct"),
    *("SequenceAt", "SequenceInsert", "ConcatFromSequence"),
}
WITH_POLES = {"Div", "Reciprocal", "Log"}
"""They give an infinity at zero."""
_SCATTERS = {"Scatter", "ScatterElements", "ScatterND"}
_ARITHMETIC = {
    *("Add", "Sub", "Mul", "Div", "Reciprocal", "Sqrt", "Sum", "Mean", "Cast", "CastLike"),
    *("LeakyRelu", "PRelu", "DequantizeLinear"),
}
_FUNCTIONS = {
    *("Tanh", "Sigmoid", "Erf", "Log", "Sin", "Cos", "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh"),
    *("Asinh", "Acosh", "Atanh", "Elu", "Selu", "Celu", "Gelu", "Mish", "Softsign"),
    *("HardSigmoid", "HardSwish", "Swish"),
}
_CENTRED_NORMS = {"InstanceNormalization", "GroupNormalization", "LayerNormalization"}
_QUANTIZERS = {"QuantizeLinear", "DynamicQuantizeLinear"}
_STEPS_IN_A_BYTE = 255


def rule_for(
    op: str, opset: int, attributes: Mapping[str, Any], inputs: Sequence[Any], floats: list[Array]
) -> rules.Rule | None:
    """None for an op that does not round. `floats` are the float tensors among its inputs."""
    if op in _EXACT or (op in _SCATTERS and attributes.get("reduction", "none") == "none"):
        return None
    if op == "Cast" and not floats and attributes["to"] in (DataType.FLOAT, DataType.DOUBLE):
        return None
    if op in ("Resize", "Upsample", "GridSample", "RoiAlign"):
        mode = attributes.get("mode", "nearest" if op in ("Resize", "Upsample") else "linear")
        return None if mode == "nearest" else rules.Interpolation()
    if op in _ARITHMETIC or not floats:
        return rules.Arithmetic()
    if op in _FUNCTIONS or op in ("Exp", "Pow"):
        return rules.Function(relative=op in ("Exp", "Pow"))
    if op == "Mod":
        return rules.Cancelling()
    if op == "Range":
        return rules.Steps()
    if op == "Softplus":
        return rules.Ramp()
    x = floats[0]
    if op == "MatMul":
        return products.matrix_product(x, floats[1])
    if op == "Gemm":
        left = x.T if attributes.get("transA") else x
        return products.matrix_product(left, floats[1].T if attributes.get("transB") else floats[1])
    if op in ("Conv", "ConvTranspose"):
        strides, groups = attributes.get("strides", ()), attributes.get("group", 1)
        return products.convolution(floats[1], strides, op == "ConvTranspose", groups)
    if op == "BatchNormalization":
        return products.Product(terms=1)
    if op == "AveragePool":
        return products.Product(math.prod(attributes["kernel_shape"]), repeats=1.0)
    if op == "GlobalAveragePool":
        return sums.Sum(tuple(range(2, x.ndim)), mean=True)
    if op.startswith("Reduce"):
        axes = _reduced_axes(attributes, inputs)
        if op in ("ReduceSum", "ReduceMean"):
            return sums.Sum(axes, mean=op == "ReduceMean")
        return products.Opaque(math.prod(x.shape[axis] for axis in axes), repeats=1.0)
    if op == "CumSum" and not attributes.get("reverse"):
        return sums.RunningSum(int(inputs[1].item()))
    if op in ("Softmax", "LogSoftmax"):
        if opset >= 13:
            axes = (attributes.get("axis", -1) % x.ndim,)
        else:  # All the axes from that one on count as one.
            axes = tuple(range(attributes.get("axis", 1) % x.ndim, x.ndim))
        return sums.Softmax(axes, logarithm=op == "LogSoftmax")
    if op == "DFT":
        axis = attributes.get("axis", 1) if opset < 20 else _number(inputs, 2, default=-2)
        return products.Fourier(_number(inputs, 1, default=x.shape[axis]), axes=(axis, -1))
    if op == "STFT":
        frame = _number(inputs, 3, default=floats[-1].size)  # That of the window.
        return products.Fourier(frame, axes=(-2, -1))
    if op in _CENTRED_NORMS:
        return _standardize(op, attributes, x, floats[1])
    if op in _QUANTIZERS:
        span = max(x.max(), 0) - min(x.min(), 0)
        step = floats[1].min() if op == "QuantizeLinear" else span / _STEPS_IN_A_BYTE
        return rules.Quantization(float(step))
    return products.Opaque.of(floats)


def _number(inputs: Sequence[Any], index: int, default: int) -> int:
    """An optional input that holds one integer."""
    if index >= len(inputs) or inputs[index] is None:
        return default
    return int(inputs[index].item())


def _reduced_axes(attributes: Mapping[str, Any], inputs: Sequence[Any]) -> tuple[int, ...]:
    axes = attributes.get("axes", ())
    if len(inputs) > 1 and inputs[1] is not None:
        axes = inputs[1].ravel().tolist()
    if axes or attributes.get("noop_with_empty_axes"):
        return tuple(axes)
    return tuple(range(inputs[0].ndim))


def _standardize(op: str, attributes: Mapping[str, Any], x: Array, scale: Array) -> rules.Rule:
    epsilon = attributes.get("epsilon", 1e-5)
    if op == "LayerNormalization":
        return sums.Standardize(math.prod(x.shape[: attributes.get("axis", -1)]), epsilon, scale)
    by_channel = np.repeat(scale, x.shape[1] // scale.size).reshape(-1, *[1] * (x.ndim - 2))
    return sums.Standardize(len(x) * attributes.get("num_groups", x.shape[1]), epsilon, by_channel)
