"""Ops that draw random numbers. No two runtimes draw the same ones, whatever the seed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import paddle

from pytest_convert.backends.paddle.direct import dtypes
from pytest_convert.backends.paddle.direct import tensors as t
from pytest_convert.backends.paddle.direct.dtypes import (
    BOOL,
    INT64,
    DType,
)
from pytest_convert.backends.paddle.direct.registry import op
from pytest_convert.backends.paddle.direct.sizes import Size
from pytest_convert.backends.paddle.direct.tensors import Tensor

_SEED = ["seed"]
_BOOL_MASK_SINCE = 10


def _drawn(function: Callable[..., Any], dims: Sequence[Size], dtype: DType) -> Tensor:
    def draw(
        shape: Any,
    ) -> Any:  # A new function each time, so that no two draws are taken for one.
        return function(shape, dtypes.carrier(dtype))

    return t.reshape(t.emit(dtype, dims or [1], draw, t.shape_argument(dims or [1])), dims)


@op("RandomUniform", "RandomUniformLike", ignores=_SEED)
def uniform(
    like: Tensor | None = None,
    *,
    low: float,
    high: float,
    shape: Sequence[int] = (),
    dtype: int = 0,
) -> Tensor:
    return _like(paddle.rand, like, shape, dtype) * (high - low) + low


@op("RandomNormal", "RandomNormalLike", ignores=_SEED)
def normal(
    like: Tensor | None = None,
    *,
    mean: float,
    scale: float,
    shape: Sequence[int] = (),
    dtype: int = 0,
) -> Tensor:
    return _like(paddle.randn, like, shape, dtype) * scale + mean


def _like(
    function: Callable[..., Any], like: Tensor | None, shape: Sequence[int], dtype: int
) -> Tensor:
    if like is None:
        return _drawn(function, shape, DType(dtype))
    return _drawn(function, like.dims, DType(dtype or like.dtype))


@op("Bernoulli", ignores=_SEED)
def bernoulli(chances: Tensor, *, dtype: int = 0) -> Tensor:
    draws = _drawn(paddle.rand, chances.dims, chances.dtype)
    return t.cast(draws < chances, DType(dtype or chances.dtype))


@op("Multinomial", ignores=_SEED)
def multinomial(logits: Tensor, *, dtype: int, sample_size: int) -> Tensor:
    """A sample is the number of running totals that a uniform draw lies beyond."""
    totals = t.running_total(t.exp(logits - t.greatest(logits, [1])), 1)
    batch, classes = logits.dims
    draws = _drawn(paddle.rand, [batch, sample_size], logits.dtype) * t.narrow(
        totals, 1, classes - 1, 1
    )
    passed = t.total(t.cast(t.unsqueeze(totals, 1) <= t.unsqueeze(draws, 2), INT64), [2])
    return t.cast(t.minimum(t.squeeze(passed, 2), classes - 1), DType(dtype))


@op("Dropout", ignores=_SEED)
def dropout(
    x: Tensor,
    ratio: Tensor | float | None = None,
    training_mode: Tensor | None = None,
    *,
    version: int,
) -> list[Tensor]:
    mask_type = BOOL if version >= _BOOL_MASK_SINCE else x.dtype
    if training_mode is None or (training_mode.known is not None and not training_mode.known):
        return [x, t.full(x.dims, 1, mask_type)]
    share = t.as_type_of(ratio, x) if isinstance(ratio, Tensor) else x.like(0.5)
    share = t.where(training_mode, share, 0)
    is_kept = _drawn(paddle.rand, x.dims, x.dtype) >= share
    return [t.where(is_kept, x / (1 - share), 0), is_kept]
