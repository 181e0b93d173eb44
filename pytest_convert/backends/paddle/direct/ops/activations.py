"""Activations, and softmax."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Literal

import numpy as np
import paddle
from paddle.nn import functional

from pytest_convert.backends.paddle.direct import dtypes, sizes
from pytest_convert.backends.paddle.direct import tensors as t
from pytest_convert.backends.paddle.direct.dtypes import (
    DOUBLE,
)
from pytest_convert.backends.paddle.direct.registry import op
from pytest_convert.backends.paddle.direct.tensors import Tensor

op("Tanh")(t.tanh)
op("Sigmoid")(t.sigmoid)
_IMAGE_RANK = 4


def _kernel(function: Callable[..., Any], x: Tensor, *settings: Any) -> Tensor:
    return t.emit(x.dtype, x.dims, function, x, *settings)


@op("Relu")
def relu(x: Tensor) -> Tensor:
    return _kernel(functional.relu, x) if x.is_float else t.maximum(x, 0)


@op("LeakyRelu")
def leaky_relu(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return _kernel(functional.leaky_relu, x, alpha)


@op("PRelu")
def prelu(x: Tensor, slope: Tensor) -> Tensor:
    is_image = x.is_float and x.rank == _IMAGE_RANK and sizes.fixed(x.dims[1])
    if is_image and slope.dims == (x.dims[1], 1, 1):
        return _kernel(functional.prelu, x, t.flatten(slope))
    return t.where(x < 0, x * slope, x)


@op("Elu")
def elu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return _kernel(functional.elu, x, alpha)


@op("Selu")
def selu(x: Tensor, *, alpha: float, gamma: float) -> Tensor:
    return elu(x, alpha=alpha) * gamma


@op("Celu")
def celu(x: Tensor, *, alpha: float) -> Tensor:
    return elu(x / alpha) * alpha


@op("ThresholdedRelu")
def thresholded_relu(x: Tensor, *, alpha: float = 1.0) -> Tensor:
    return t.where(x > alpha, x, 0)


@op("HardSigmoid")
def hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return _kernel(functional.hardsigmoid, x, alpha, beta)


@op("HardSwish")
def hard_swish(x: Tensor) -> Tensor:
    return _kernel(functional.hardswish, x)


@op("Softplus")
def softplus(x: Tensor) -> Tensor:
    return relu(x) + t.log1p(t.exp(-t.absolute(x)))


@op("Softsign")
def softsign(x: Tensor) -> Tensor:
    return x / (t.absolute(x) + 1)


@op("Gelu")
def gelu(x: Tensor, *, approximate: Literal["none", "tanh"]) -> Tensor:
    return _kernel(functional.gelu, x, approximate == "tanh")


@op("Shrink")
def shrink(x: Tensor, *, bias: float, lambd: float) -> Tensor:
    real = x if x.is_float else t.cast(x, DOUBLE)
    shrunk = t.where(real < -lambd, real + bias, t.where(real > lambd, real - bias, 0))
    return t.cast(shrunk, x.dtype)


@op("Clip")
def clip(x: Tensor, min: Tensor | float | None = None, max: Tensor | float | None = None) -> Tensor:
    low, high = (None if bound is None else t.reshape(x.like(bound), []) for bound in (min, max))
    known = [bound.folded for bound in (low, high) if bound is not None]
    numbers = [array.item() for array in known if array is not None]
    is_plain = dtypes.carrier(x.dtype) == "float32" and x.folded is None and len(numbers) == 2
    if is_plain and -np.inf < numbers[0] < numbers[1] < np.inf:
        return _kernel(paddle.clip, x, *numbers)
    if low is not None:
        x = t.maximum(x, low)
    return x if high is None else t.minimum(x, high)


_ONE_AXIS_SINCE = 13
"""Before this opset, all the axes from `axis` on count as one."""


def _over_axis(name: str) -> Callable[[Callable[[Tensor, int], Tensor]], Any]:
    def register(function: Callable[[Tensor, int], Tensor]) -> Any:
        @op(name)
        def lowering(x: Tensor, *, axis: int, version: int) -> Tensor:
            axis = x.axis(axis)
            if version >= _ONE_AXIS_SINCE:
                return function(x, axis)
            rows = t.reshape(x, [*x.dims[:axis], sizes.product(x.dims[axis:])])
            return t.reshape(function(rows, axis), x.dims)

        return function

    return register


@_over_axis("Softmax")
def softmax(x: Tensor, axis: int) -> Tensor:
    return _kernel(functional.softmax, x, -1 if axis == x.rank - 1 else axis)


@_over_axis("LogSoftmax")
def log_softmax(x: Tensor, axis: int) -> Tensor:
    """Paddle's own kernel clips its result at -64."""
    shifted = x - t.greatest(x, [axis])
    return shifted - t.log(t.total(t.exp(shifted), [axis]))


@_over_axis("Hardmax")
def hardmax(x: Tensor, axis: int) -> Tensor:
    places = t.along(t.arange(x.dims[axis]), axis, x.rank)
    return t.as_type_of(t.first_extreme(x, axis).equals(places), x)
