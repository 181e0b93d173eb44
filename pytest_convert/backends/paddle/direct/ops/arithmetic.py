"""Arithmetic, comparisons, logic and casts, element by element."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Literal

import numpy as np
import paddle

from pytest_convert.backends.paddle.direct import dtypes, sizes
from pytest_convert.backends.paddle.direct import tensors as t
from pytest_convert.backends.paddle.direct.dtypes import (
    BOOL,
    DOUBLE,
    INT64,
    UINT64,
    DType,
)
from pytest_convert.backends.paddle.direct.refusal import Unsupported
from pytest_convert.backends.paddle.direct.registry import op
from pytest_convert.backends.paddle.direct.tensors import Tensor

_AS_THEY_ARE: dict[str, Callable[..., Tensor]] = {
    "Abs": t.absolute,
    "Neg": operator.neg,
    "Ceil": t.ceil,
    "Floor": t.floor,
    "Round": t.rint,
    "Sqrt": t.sqrt,
    "Exp": t.exp,
    "Log": t.log,
    "Log1p": t.log1p,
    "Erf": t.erf,
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Equal": Tensor.equals,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "Not": operator.invert,
    "And": operator.and_,
    "Or": operator.or_,
    "Xor": operator.xor,
    "BitwiseNot": operator.invert,
    "BitwiseAnd": operator.and_,
    "BitwiseOr": operator.or_,
    "BitwiseXor": operator.xor,
    "Where": t.where,
}
_OF_FLOATS = {
    "Sin": (paddle.sin, np.sin),
    "Cos": (paddle.cos, np.cos),
    "Tan": (paddle.tan, np.tan),
    "Asin": (paddle.asin, np.arcsin),
    "Acos": (paddle.acos, np.arccos),
    "Atan": (paddle.atan, np.arctan),
    "Sinh": (paddle.sinh, np.sinh),
    "Cosh": (paddle.cosh, np.cosh),
    "Asinh": (paddle.asinh, np.arcsinh),
    "Acosh": (paddle.acosh, np.arccosh),
    "Atanh": (paddle.atanh, np.arctanh),
    "Expm1": (paddle.expm1, np.expm1),
    "Reciprocal": (paddle.reciprocal, np.reciprocal),
}
for _name, _function in _AS_THEY_ARE.items():
    op(_name)(_function)
for _name, (_function, _on_numbers) in _OF_FLOATS.items():
    op(_name)(functools.partial(t.elementwise, _function, _on_numbers))

_FLOAT8_ONLY = ("saturate", "round_mode")


@op("Cast", ignores=_FLOAT8_ONLY)
def cast(x: Tensor, *, to: int) -> Tensor:
    return t.cast(x, DType(to))


@op("CastLike", ignores=_FLOAT8_ONLY)
def cast_like(x: Tensor, other: Tensor) -> Tensor:
    return t.cast(x, other.dtype)


@op("BitCast")
def bit_cast(x: Tensor, *, to: int) -> Tensor:
    if x.is_float or DType(to) in dtypes.FLOATS:
        raise Unsupported("Paddle Inference cannot read the bits of a float")
    return t.cast(x, DType(to))


@op("Div")
def divide(a: Tensor, b: Tensor) -> Tensor:
    return a / b if a.is_float else t.trunc_divide(a, b)


@op("Mod")
def modulo(a: Tensor, b: Tensor, *, fmod: Literal[0, 1]) -> Tensor:
    return t.fmod(a, b) if fmod else t.remainder(a, b)


@op("Pow")
def power(x: Tensor, exponent: Tensor) -> Tensor:
    known = exponent.folded
    if known is not None and known.size == 1 and known.item() in (2, 3):
        repeated = functools.reduce(operator.mul, [x] * int(known.item()))
        return t.expand(repeated, sizes.broadcast(x.dims, exponent.dims))
    if x.is_float and exponent.dtype != DOUBLE:
        return t.power(x, t.as_type_of(exponent, x))
    return t.cast(t.power(t.cast(x, DOUBLE), t.cast(exponent, DOUBLE)), x.dtype)


@op("Sign")
def sign(x: Tensor) -> Tensor:
    if x.is_float:
        return t.where(x > 0, x.like(1), t.where(x < 0, -1, x))
    return t.cast(x > 0, x.dtype) - t.cast(x < 0, x.dtype)


@op("Max")
def maximum(*operands: Tensor) -> Tensor:
    return functools.reduce(t.maximum, operands)


@op("Min")
def minimum(*operands: Tensor) -> Tensor:
    return functools.reduce(t.minimum, operands)


@op("Sum")
def add_all(*operands: Tensor) -> Tensor:
    return functools.reduce(operator.add, operands)


@op("Mean")
def mean(*operands: Tensor) -> Tensor:
    return add_all(*operands) / len(operands)


@op("IsNaN")
def is_nan(x: Tensor) -> Tensor:
    return t.elementwise(paddle.isnan, np.isnan, x, dtype=BOOL)


@op("IsInf")
def is_infinite(x: Tensor, *, detect_negative: int, detect_positive: int) -> Tensor:
    found = t.full(x.dims, False, BOOL)
    if detect_negative:
        found = x.equals(-np.inf)
    if detect_positive:
        found = found | x.equals(np.inf)
    return found


@op("BitShift")
def bit_shift(x: Tensor, amount: Tensor, *, direction: Literal["LEFT", "RIGHT"]) -> Tensor:
    """By a product or a quotient with a power of two, since Paddle 2 has no shifts."""
    width, bits = x.dtype.bitwidth, t.cast(amount, INT64)
    is_within = (bits >= 0) & (bits < width)
    powers = t.constant(np.uint64(1) << np.arange(width, dtype=np.uint64))
    factor = t.take(powers, t.where(is_within, bits, 0))
    if direction == "LEFT":
        return t.where(is_within, x * t.cast(factor, x.dtype), 0)
    # The bits of a negative number shift as those of its complement do.
    fill = -t.cast(x < 0, INT64)
    unsigned = t.cast(t.cast(x, INT64) ^ fill, UINT64)
    shifted = t.cast(t.trunc_divide(unsigned, t.cast(factor, UINT64)), INT64)
    return t.cast(t.where(is_within, shifted, 0) ^ fill, x.dtype)
