"""Norms."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any, Literal

from paddle.nn import functional

from pytest_convert.backends.paddle.direct import onednn, sizes
from pytest_convert.backends.paddle.direct import tensors as t
from pytest_convert.backends.paddle.direct.dtypes import (
    DType,
)
from pytest_convert.backends.paddle.direct.registry import op
from pytest_convert.backends.paddle.direct.tensors import Tensor

_LARGEST_EPSILON = 1e-3
_SHIFT = 8
"""Paddle's kernel refuses a larger epsilon. Scaling down by so many bits changes no digit."""


def normalized(
    x: Tensor, axis: int, epsilon: float, scale: Tensor | None = None, bias: Tensor | None = None
) -> Tensor:
    """With a mean of 0 and a variance of 1 over all the axes from `axis` on, and then scaled."""
    axis = x.axis(axis)
    width = sizes.product(x.dims[axis:])
    rows = t.reshape(x, [*(x.dims[:axis] or [1]), width])
    # oneDNN's kernel takes a scale only together with a bias.
    if scale is not None and bias is not None and scale.dims == bias.dims == x.dims[axis:]:
        affine, scale, bias = [t.flatten(scale), t.flatten(bias)], None, None
    else:
        affine = []
    while epsilon > _LARGEST_EPSILON:
        rows, epsilon = rows * 2.0**-_SHIFT, epsilon * 4.0**-_SHIFT
    # Paddle cannot fold oneDNN's kernel, which it tries for a constant.
    kernel = _layer_norm if x.varies else t.outside_onednn(_layer_norm, x)
    y = t.reshape(t.emit(x.dtype, rows.dims, kernel, rows, epsilon, *affine), x.dims)
    y = y if scale is None else y * scale
    return y if bias is None else y + bias


@onednn.never_in_place
@onednn.fails_on_empty
@onednn.needs_plain_order
def _layer_norm(x: Any, epsilon: float, scale: Any = None, bias: Any = None) -> Any:
    return functional.layer_norm(x, x.shape[-1:], scale, bias, epsilon)


def _moments(x: Tensor, axes: Sequence[int]) -> tuple[Tensor, Tensor]:
    mean = t.mean(x, axes)
    return mean, t.mean((x - mean) * (x - mean), axes)


@op("LayerNormalization")
def layer_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int,
    epsilon: float,
    stash_type: int,
) -> list[Tensor]:
    mean, variance = _moments(t.widened(x), range(x.axis(axis), x.rank))
    statistics = [
        t.cast(each, DType(stash_type)) for each in (mean, 1 / t.sqrt(variance + epsilon))
    ]
    return [normalized(x, axis, epsilon, scale, bias), *statistics]


@op("RMSNormalization", ignores=["stash_type"])
def rms_norm(x: Tensor, scale: Tensor, *, axis: int, epsilon: float) -> Tensor:
    square = t.mean(x * x, range(x.axis(axis), x.rank))
    return t.as_type_of(x / t.sqrt(square + epsilon), scale) * scale


def _by_channel(x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
    return x * t.along(scale, 1, x.rank) + t.along(bias, 1, x.rank)


@op("InstanceNormalization")
def instance_norm(x: Tensor, scale: Tensor, bias: Tensor, *, epsilon: float) -> Tensor:
    return _by_channel(normalized(x, 2, epsilon), scale, bias)


_SCALE_BY_CHANNEL_SINCE = 21


@op("GroupNormalization", ignores=["stash_type"])
def group_norm(
    x: Tensor, scale: Tensor, bias: Tensor, *, num_groups: int, epsilon: float, version: int
) -> Tensor:
    """Paddle's own kernel takes the variance from two sums, which cancel at a large mean."""
    width = sizes.floor_div(x.dims[1], num_groups) * sizes.product(x.dims[2:])
    groups = normalized(t.reshape(x, [x.dims[0], num_groups, width]), 2, epsilon)
    if version >= _SCALE_BY_CHANNEL_SINCE:
        return _by_channel(t.reshape(groups, x.dims), scale, bias)
    return t.reshape(_by_channel(groups, scale, bias), x.dims)


@op("BatchNormalization")
def batch_norm(
    x: Tensor,
    scale: Tensor,
    bias: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float,
    momentum: float,
    spatial: Literal[1] = 1,
    training_mode: int = 0,
) -> list[Tensor]:
    scale, bias, *stored = (t.as_type_of(each, x) for each in (scale, bias, mean, variance))
    channels = scale.size
    area = x.dims[2:] if x.rank == 4 else (sizes.product(x.dims[2:]), 1)
    images = t.reshape(x, [x.dims[0], channels, *area])
    # Paddle cannot fold its kernel for a constant, and fuses its operands into kept weights.
    has_kernel = x.varies and not any(each.varies for each in (scale, bias, *stored))
    if has_kernel and not training_mode:
        y = t.emit(x.dtype, images.dims, _batch_norm, images, *stored, scale, bias, epsilon)
        return [t.reshape(y, x.dims)]
    centre, spread = (t.along(each, 1, 4) for each in stored)
    if training_mode:
        centre, spread = _moments(images, [0, 2, 3])
    y = _by_channel((images - centre) / t.sqrt(spread + epsilon), scale, bias)
    running = [
        old * momentum + t.as_type_of(t.flatten(new), old) * (1 - momentum)
        for old, new in ((mean, centre), (variance, spread))
    ]
    return [t.reshape(y, x.dims), *running]


@onednn.never_in_place
@onednn.fused_with_most
def _batch_norm(x: Any, mean: Any, variance: Any, scale: Any, bias: Any, epsilon: float) -> Any:
    return functional.batch_norm(
        x, mean, variance, scale, bias, epsilon=epsilon, use_global_stats=True
    )


@op("LpNormalization")
def lp_norm(x: Tensor, *, axis: int, p: Literal[1, 2]) -> Tensor:
    norm = t.total(t.absolute(x), [axis]) if p == 1 else t.sqrt(t.total(x * x, [axis]))
    return x / t.where(norm.equals(0), 1, norm)


@op("LRN")
def local_response_norm(x: Tensor, *, alpha: float, beta: float, bias: float, size: int) -> Tensor:
    squares = t.pad(x * x, 1, (size - 1) // 2, size // 2)
    nearby = [t.narrow(squares, 1, start, x.dims[1]) for start in range(size)]
    return x * t.power(
        functools.reduce(operator.add, nearby) * (alpha / size) + bias, x.like(-beta)
    )
