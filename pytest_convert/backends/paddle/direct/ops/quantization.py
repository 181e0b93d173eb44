"""Quantized ops. They compute in floats, exactly as the integers would, and no faster."""

from __future__ import annotations

from typing import Any, Literal

from pytest_convert.backends.paddle.direct import dtypes
from pytest_convert.backends.paddle.direct import tensors as t
from pytest_convert.backends.paddle.direct.dtypes import (
    DOUBLE,
    FLOAT,
    INT32,
    DType,
)
from pytest_convert.backends.paddle.direct.ops import convolution
from pytest_convert.backends.paddle.direct.registry import op
from pytest_convert.backends.paddle.direct.tensors import Tensor


def _spread(values: Tensor, x: Tensor, axis: int, block_size: int = 0) -> Tensor:
    """A scale or a zero point for the whole tensor, each place on an axis, or each block."""
    if values.size == 1:
        return t.reshape(values, [])
    if block_size:
        return t.take(values, t.floor_divide(t.arange(x.dims[x.axis(axis)]), block_size), axis)
    return t.along(values, axis, x.rank)


def _saturated(steps: Tensor, zero: Tensor | None, dtype: DType) -> Tensor:
    """The nearest integer of the type to a number of steps from the zero point."""
    steps = t.rint(t.widened(steps))
    if zero is not None:
        steps = steps + t.cast(zero, steps.dtype)
    return t.in_carrier_of(t.clamp(steps, *map(float, dtypes.bounds(dtype))), dtype)


def _centred(x: Tensor, zero: Tensor | None, dtype: DType) -> Tensor:
    x = t.cast(x, dtype)
    return x if zero is None else x - t.cast(zero, dtype)


@op("QuantizeLinear", ignores=["saturate"])
def quantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: Literal[0, 1] = 0,
) -> Tensor:
    dtype = DType(output_dtype or DType.UINT8) if zero is None else zero.dtype
    dtypes.carrier(dtype)
    steps = t.cast(x, FLOAT) / t.cast(_spread(scale, x, axis, block_size), FLOAT)
    return _saturated(steps, zero and _spread(zero, x, axis, block_size), dtype)


@op("DequantizeLinear")
def dequantize(
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    steps = _centred(x, zero and _spread(zero, x, axis, block_size), FLOAT)
    y = steps * t.cast(_spread(scale, x, axis, block_size), FLOAT)
    return t.cast(y, DType(output_dtype or scale.dtype))


@op("DynamicQuantizeLinear")
def quantize_dynamically(x: Tensor) -> list[Tensor]:
    low = t.minimum(t.reshape(t.least(x, range(x.rank)), []), 0)
    high = t.maximum(t.reshape(t.greatest(x, range(x.rank)), []), 0)
    scale = t.where(high.equals(low), 1, (high - low) / dtypes.bounds(DType.UINT8)[1])
    zero = _saturated(-low / scale, None, DType.UINT8)
    return [_saturated(x / scale, zero, DType.UINT8), scale, zero]


# A float64 holds every sum of products of 8-bit integers exactly.


@op("MatMulInteger")
def integer_matmul(
    a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    a = _centred(a, a_zero and _by_row(a_zero), DOUBLE)
    return t.cast(t.matmul(a, _centred(b, b_zero, DOUBLE)), INT32)


def _by_row(values: Tensor) -> Tensor:
    if values.size == 1:
        return t.reshape(values, [])
    return t.unsqueeze(values, 1) if values.rank == 1 else values


@op("QLinearMatMul")
def quantized_matmul(
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
) -> Tensor:
    factor = (
        t.cast(_by_row(a_scale), FLOAT) * t.cast(b_scale, FLOAT) / t.cast(_by_row(scale), FLOAT)
    )
    sums = integer_matmul(a, b, a_zero, b_zero)
    return _saturated(t.cast(sums, FLOAT) * factor, _by_row(zero), zero.dtype)


def _integer_conv(
    x: Tensor,
    weight: Tensor,
    x_zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
    **geometry: Any,
) -> Tensor:
    x = _centred(x, x_zero and t.reshape(x_zero, []), DOUBLE)
    weight = _centred(weight, weight_zero and _spread(weight_zero, weight, 0), DOUBLE)
    return t.cast(convolution.conv(x, weight, **geometry), INT32)


def _quantized_conv(
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    weight: Tensor,
    weight_scale: Tensor,
    weight_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
    bias: Tensor | None = None,
    **geometry: Any,
) -> Tensor:
    sums = _integer_conv(x, weight, x_zero, weight_zero, **geometry)
    if bias is not None:
        sums = sums + t.along(bias, 1, sums.rank)
    factor = _spread(x_scale * weight_scale / scale, sums, 1)
    return _saturated(t.cast(sums, FLOAT) * factor, t.reshape(zero, []), zero.dtype)


op("ConvInteger", attributes_of=convolution.conv)(_integer_conv)
op("QLinearConv", attributes_of=convolution.conv)(_quantized_conv)
