"""Arithmetic in the forms that X2Paddle's mappings do not expect."""

from __future__ import annotations

import functools

import paddle

from .shapes import Tensor


def Div(a: Tensor, b: Tensor) -> Tensor:
    """Integer division rounds towards zero; Paddle's has gone either way between releases."""
    return paddle.floor_divide(a.abs(), b.abs()) * Sign(a) * Sign(b)


def Sign(x: Tensor) -> Tensor:
    return (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype)


def Neg(x: Tensor) -> Tensor:
    return paddle.zeros([], x.dtype) - x


def Pow(x: Tensor, exponent: Tensor) -> Tensor:
    return paddle.pow(x.astype("float64"), exponent.astype("float64")).astype(x.dtype)


def Clip(x: Tensor, min: Tensor = None, max: Tensor = None) -> Tensor:
    for bound, limit in ((min, paddle.maximum), (max, paddle.minimum)):
        if bound is not None:
            x = limit(x, paddle.full([], bound, x.dtype) if isinstance(bound, float) else bound)
    return paddle.assign(x)


def Max(*operands: Tensor) -> Tensor:
    return paddle.assign(functools.reduce(paddle.maximum, operands))


def Min(*operands: Tensor) -> Tensor:
    return paddle.assign(functools.reduce(paddle.minimum, operands))


def Sum(*operands: Tensor) -> Tensor:
    return paddle.assign(functools.reduce(paddle.add, operands))


def PRelu(x: Tensor, slope: Tensor) -> Tensor:
    return paddle.nn.functional.relu(x) - slope * paddle.nn.functional.relu(-x)


def NonZero(x: Tensor) -> Tensor:
    return paddle.nonzero(x).transpose([1, 0])


def Gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor = None,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    product = paddle.matmul(a, b, bool(transA), bool(transB)) * alpha
    return product if c is None else product + c * beta
