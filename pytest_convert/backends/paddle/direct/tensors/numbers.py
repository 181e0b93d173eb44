"""Steps on each element that take more than an operator."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import paddle

from pytest_convert.backends.paddle.direct import dtypes, sizes
from pytest_convert.backends.paddle.direct.dtypes import BOOL, DOUBLE, INT32, INT64, UINT64, DType
from pytest_convert.backends.paddle.direct.sizes import Size
from pytest_convert.backends.paddle.direct.tensors.shapes import expand
from pytest_convert.backends.paddle.direct.tensors.tensor import (
    Tensor,
    constant,
    each_formula,
    elementwise,
    emit,
    fold,
    from_sizes,
    is_small,
    ordered,
    relabelled,
    wrap,
)

_TWO_TO_THE_64 = float(1 << 64)


def cast(x: Tensor, dtype: DType) -> Tensor:
    if x.dtype == dtype:
        return x
    if isinstance(x.source, np.ndarray) and dtype in (INT32, INT64):
        return Tensor(dtype, x.source)
    if dtype == BOOL:
        return ~x.equals(0)
    if x.dtype == UINT64 and dtype in dtypes.FLOATS:
        signed = in_carrier_of(x, DOUBLE)
        x = where(signed < 0, signed + _TWO_TO_THE_64, signed)
    elif x.is_float and dtype == UINT64:
        x = where(x < _TWO_TO_THE_64 / 2, x, x - _TWO_TO_THE_64)
    converted = in_carrier_of(x, dtype)
    if dtype in dtypes.HALVES:
        return _rounded_to_its_type(converted)
    return wrap(converted)


def in_carrier_of(x: Tensor, dtype: DType) -> Tensor:
    """`cast`, for values that the type is known to hold."""
    carrier = dtypes.carrier(dtype)
    if dtypes.carrier(x.dtype) == carrier:
        return relabelled(x, dtype)
    folded = fold(dtype, [x], lambda array: array.astype(carrier))
    return folded or emit(dtype, x.dims, paddle.cast, x, carrier)


def _rounded_to_its_type(x: Tensor) -> Tensor:
    folded = fold(x.dtype, [x], lambda array: array.astype(x.dtype.numpy()))
    return folded or emit(x.dtype, x.dims, _there_and_back, x, x.dtype.name.lower())


def _there_and_back(x: Any, dtype: str) -> Any:
    return paddle.cast(paddle.cast(x, dtype), "float32")


def widened(x: Tensor) -> Tensor:
    """A 16-bit float as the float32 that carries it."""
    return relabelled(x, dtypes.FLOAT) if x.dtype in dtypes.HALVES else x


def as_type_of(x: Tensor, other: Tensor) -> Tensor:
    """`cast`, without rounding a 16-bit float that is only a step on the way to a result."""
    if other.dtype in dtypes.HALVES:
        return relabelled(cast(x, dtypes.FLOAT), other.dtype)
    return cast(x, other.dtype)


def number(size: Size, dtype: DType) -> Tensor:
    """A size as a scalar of any type."""
    return in_carrier_of(from_sizes(size), dtype)


def where(condition: Tensor, a: Any, b: Any) -> Tensor:
    """One of `a` and `b` may be a plain number."""
    typed = a if isinstance(a, Tensor) else b
    a, b = typed.like(a), typed.like(b)
    operands = [condition, a, b]
    dims = sizes.broadcast(*(operand.dims for operand in operands))
    if is_small(dims):
        folded = fold(typed.dtype, operands, np.where, each_formula(sizes.select, 3))
        if folded is not None:
            return folded
    decided = condition.folded
    if decided is not None and decided.dtype == bool and decided.all() == decided.any():
        return expand(a if decided.all() else b, dims)
    if typed.dtype == BOOL:
        chosen: Tensor = (condition & a) | (~condition & b)
        return chosen
    return emit(typed.dtype, dims, paddle.where, *(expand(operand, dims) for operand in operands))


def minimum(a: Tensor, b: Any) -> Tensor:
    a, b = ordered(a), ordered(a.like(b))
    return ordered(elementwise(paddle.minimum, np.minimum, a, b, formula=sizes.least))


def maximum(a: Tensor, b: Any) -> Tensor:
    a, b = ordered(a), ordered(a.like(b))
    return ordered(elementwise(paddle.maximum, np.maximum, a, b, formula=sizes.most))


def clamp(x: Tensor, low: Any, high: Any) -> Tensor:
    return minimum(maximum(x, low), high)


def absolute(x: Tensor) -> Tensor:
    if x.dtype == UINT64:
        return x
    return wrap(elementwise(paddle.abs, np.abs, x, formula=sizes.magnitude))


def _of_floats(
    function: Callable[..., Any], on_numbers: Callable[..., Any] | None = None
) -> Callable[[Tensor], Tensor]:
    def step(x: Tensor) -> Tensor:
        if x.is_float:
            return elementwise(function, on_numbers, x)
        return cast(step(cast(x, DOUBLE)), x.dtype)

    return step


ceil = _of_floats(paddle.ceil, np.ceil)
floor = _of_floats(paddle.floor, np.floor)
sqrt = _of_floats(paddle.sqrt, np.sqrt)
exp = _of_floats(paddle.exp, np.exp)
log = _of_floats(paddle.log, np.log)
log1p = _of_floats(paddle.log1p, np.log1p)
erf = _of_floats(paddle.erf)
tanh = _of_floats(paddle.tanh, np.tanh)
sigmoid = _of_floats(paddle.nn.functional.sigmoid)


def is_infinite(x: Tensor) -> Tensor:
    return absolute(x).equals(np.inf)


def rint(x: Tensor) -> Tensor:
    """Halves go to the even neighbour. Paddle 2 rounds them away from zero."""
    nearest = elementwise(paddle.round, np.rint, x)
    is_half = absolute(nearest - x).equals(0.5)
    return where(is_half, elementwise(paddle.round, np.rint, x * 0.5) * 2, nearest)


def power(x: Tensor, exponent: Tensor) -> Tensor:
    return elementwise(paddle.pow, np.power, x, exponent)


def remainder(a: Tensor, divisor: Any) -> Tensor:
    """It has the sign of the divisor."""
    b = a.like(divisor)
    if a.dtype == UINT64:
        return a - trunc_divide(a, b) * b
    return elementwise(paddle.remainder, np.remainder, a, b, formula=sizes.remainder)


def fmod(a: Tensor, b: Tensor) -> Tensor:
    """The remainder with the sign of the dividend."""
    if a.is_float:
        rest = remainder(absolute(a), absolute(b))
        return where(a < 0, -rest, rest)
    return a - trunc_divide(a, b) * b


def floor_divide(a: Tensor, b: Any) -> Tensor:
    """For signed integers. Some releases of Paddle round towards zero, so it divides exactly."""
    b = a.like(b)
    folded = fold(a.dtype, [a, b], np.floor_divide, each_formula(sizes.floor_div, 2))
    return folded or elementwise(paddle.floor_divide, None, a - remainder(a, b), b)


def trunc_divide(a: Tensor, b: Any) -> Tensor:
    """For integers."""
    b = a.like(b)
    if a.dtype == UINT64:
        return _unsigned_divide(a, b)
    if folded := fold(a.dtype, [a, b], None, each_formula(sizes.trunc_div, 2)):
        return folded
    dividend, divisor = cast(a, INT64), cast(b, INT64)
    rest = remainder(dividend, divisor)
    rest = where(rest.equals(0) | (dividend < 0).equals(divisor < 0), rest, rest - divisor)
    return cast(
        elementwise(paddle.floor_divide, np.floor_divide, dividend - rest, divisor), a.dtype
    )


def _unsigned_divide(a: Tensor, b: Tensor) -> Tensor:
    """Half of `a` fits a signed division. Twice that quotient is short by at most one."""
    bits, divisor = relabelled(a, INT64), relabelled(b, INT64)
    half = floor_divide(bits, 2) & dtypes.bounds(INT64)[1]
    estimate = where(divisor < 0, constant(0), floor_divide(half, divisor) * 2)
    quotient = relabelled(estimate, UINT64)
    return quotient + cast(a - quotient * b >= b, UINT64)
