"""Ops that write into a tensor at given places."""

from __future__ import annotations

from typing import Any, Literal

import paddle

from pytest_convert.backends.paddle.direct import tensors as t
from pytest_convert.backends.paddle.direct.dtypes import (
    BOOL,
    INT32,
)
from pytest_convert.backends.paddle.direct.ops.gather import rows_at
from pytest_convert.backends.paddle.direct.registry import op
from pytest_convert.backends.paddle.direct.tensors import Tensor

Reduction = Literal["none", "add", "mul", "max", "min"]
_PADDLES_NAMES = {"mul": "multiply", "max": "amax", "min": "amin"}


def _combined(x: Tensor, places: Tensor, updates: Tensor, reduction: Reduction) -> Tensor:
    """Each update is a row, for a place of the first axis."""
    places = t.flatten(places)
    updates = t.reshape(updates, [places.size, *x.dims[1:]])
    if reduction == "none":
        return t.put(x, places, updates)
    if x.dtype == BOOL:
        return _combined(t.cast(x, INT32), places, t.cast(updates, INT32), reduction) > 0
    if reduction == "add":
        return t.wrap(t.put_sum(x, places, updates))
    each = t.expand(t.along(places, 0, x.rank), updates.dims)
    if reduction == "mul":
        return t.wrap(t.emit(x.dtype, x.dims, _put_along, x, each, updates, reduction))
    x, updates = t.ordered(x), t.ordered(updates)
    return t.ordered(t.emit(x.dtype, x.dims, _put_along, x, each, updates, reduction))


def _put_along(x: Any, places: Any, updates: Any, reduction: str) -> Any:
    return paddle.put_along_axis(x, places, updates, 0, _PADDLES_NAMES[reduction], broadcast=False)


@op("ScatterElements", "Scatter")
def scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int, reduction: Reduction = "none"
) -> Tensor:
    places = t.places_along(x, t.from_start(indices, x.dims[x.axis(axis)]), axis)
    return t.reshape(_combined(t.flatten(x), places, updates, reduction), x.dims)


@op("ScatterND")
def scatter_nd(
    x: Tensor, indices: Tensor, updates: Tensor, *, reduction: Reduction = "none"
) -> Tensor:
    rows, places = rows_at(x, indices, x.rank + indices.rank - 1 - updates.rank)
    return t.reshape(_combined(rows, places, updates, reduction), x.dims)


@op("TensorScatter")
def tensor_scatter(
    cache: Tensor,
    update: Tensor,
    starts: Tensor | None = None,
    *,
    axis: int,
    mode: Literal["linear", "circular"],
) -> Tensor:
    axis = cache.axis(axis)
    places = t.along(t.arange(update.dims[axis]), axis, cache.rank)
    if starts is not None:
        places = places + t.along(starts, 0, cache.rank)
    if mode == "circular":
        places = t.remainder(places, cache.dims[axis])
    return scatter_elements(cache, t.expand(places, update.dims), update, axis=axis)
