"""Pools. Paddle's kernels do the plain forms, and the others go one axis at a time."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from paddle.nn import functional

from pytest_convert.backends.paddle.direct import sizes
from pytest_convert.backends.paddle.direct import tensors as t
from pytest_convert.backends.paddle.direct.dtypes import (
    INT32,
)
from pytest_convert.backends.paddle.direct.ops import windows
from pytest_convert.backends.paddle.direct.ops.windows import AutoPad, Window
from pytest_convert.backends.paddle.direct.registry import op
from pytest_convert.backends.paddle.direct.tensors import Tensor

_MAX = {2: functional.max_pool2d, 3: functional.max_pool3d}
_AVERAGE = {2: functional.avg_pool2d, 3: functional.avg_pool3d}


@dataclass(frozen=True)
class _Pool:
    declared: Sequence[Window]
    reaching: Sequence[Window]
    """With the further padding that a last window takes, where the count is rounded up."""


def _pool(
    x: Tensor,
    *,
    kernel_shape: Sequence[int],
    auto_pad: AutoPad,
    strides: Sequence[int] | None = None,
    dilations: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    ceil_mode: int = 0,
) -> _Pool:
    along = windows.over(x, windows.declared(kernel_shape, strides, dilations, pads), auto_pad)
    if not ceil_mode or auto_pad != "NOTSET":
        return _Pool(along, along)
    # No window may start in the padding.
    return _Pool(along, [replace(w, after=min(w.after + w.stride, w.extent) - 1) for w in along])


def _has_kernel(x: Tensor, along: Sequence[Window]) -> bool:
    pads = [amount for window in along for amount in (window.before, window.after)]
    if not (x.is_float and len(along) <= max(_MAX) and sizes.fixed(*pads)):
        return False
    return all(w.dilation == 1 and max(w.before, w.after) < w.kernel for w in along)


def _by_kernel(kernels: dict[int, Any], x: Tensor, along: Sequence[Window]) -> Tensor:
    if len(along) == 1:
        return t.squeeze(_by_kernel(kernels, t.unsqueeze(x, 2), [windows.UNIT, *along]), 2)
    dims = [*x.dims[:2], *map(Window.count_or_symbol, along, x.dims[2:])]
    kernel, strides = [w.kernel for w in along], [w.stride for w in along]
    return t.emit(x.dtype, dims, kernels[len(along)], x, kernel, strides, windows.paddings(along))


def _windows_of(x: Tensor, axis: int, window: Window, filler: Any) -> Tensor:
    """`x` with the axis split in two: the windows, and the places in each."""
    padded = t.pad(x, axis, window.before, window.after, filler)
    return t.take(padded, window.places(window.count(x.dims[axis])), axis)


def _reduced(reduction: t.Reduction, x: Tensor, along: Sequence[Window], filler: Any = 0) -> Tensor:
    for axis, window in enumerate(along, 2):
        x = t.squeeze(reduction(_windows_of(x, axis, window, filler), [axis + 1]), axis + 1)
    return x


@op("MaxPool", attributes_of=_pool)
def max_pool(x: Tensor, *, outputs: int, storage_order: int = 0, **geometry: Any) -> list[Tensor]:
    pool = _pool(x, **geometry)
    lowest = t.extremes(x.dtype)[0]
    if outputs == 1 and _has_kernel(x, pool.reaching):
        return [_by_kernel(_MAX, x, pool.reaching)]
    if outputs == 1:
        return [_reduced(t.greatest, x, pool.reaching, lowest)]
    order = [0, 1, *range(x.rank - 1, 1, -1)] if storage_order else list(range(x.rank))
    places = t.transpose(t.reshape(t.arange(x.size), [x.dims[axis] for axis in order]), order)
    # From the last axis to the first, so that a tie goes to the earliest place.
    for axis, window in reversed(list(enumerate(pool.reaching, 2))):
        x, places = _windows_of(x, axis, window, lowest), _windows_of(places, axis, window, -1)
        is_best = x.equals(t.greatest(x, [axis + 1])) & (places >= 0)
        best = t.first_extreme(t.cast(is_best, INT32), axis + 1)
        x, places = (t.squeeze(t.take_along(it, best, axis + 1), axis + 1) for it in (x, places))
    return [x, places]


@op("AveragePool", attributes_of=_pool)
def average_pool(x: Tensor, *, count_include_pad: int, **geometry: Any) -> Tensor:
    pool = _pool(x, **geometry)
    along = pool.reaching
    if count_include_pad:
        x, _ = windows.pad(x, pool.declared)
        pairs = zip(pool.reaching, pool.declared, strict=True)
        along = [replace(far, before=0, after=far.after - near.after) for far, near in pairs]
    if _has_kernel(x, along):
        return _by_kernel(_AVERAGE, x, along)
    counts = _reduced(t.total, t.full([1, 1, *x.dims[2:]], 1, x.dtype), along)
    return _reduced(t.total, x, along) / counts


def _lp_norm(x: Tensor, p: float, add_up: Callable[[Tensor], Tensor]) -> Tensor:
    return t.power(add_up(t.power(t.absolute(x), x.like(p))), x.like(1 / p))


@op("LpPool", attributes_of=_pool)
def lp_pool(x: Tensor, *, p: int, **geometry: Any) -> Tensor:
    along = _pool(x, **geometry).reaching
    return _lp_norm(x, p, lambda powers: _reduced(t.total, powers, along))


@op("GlobalAveragePool")
def global_average_pool(x: Tensor) -> Tensor:
    if x.rank == 4:
        return t.emit(x.dtype, [*x.dims[:2], 1, 1], functional.adaptive_avg_pool2d, x, 1)
    return t.mean(x, range(2, x.rank))


@op("GlobalMaxPool")
def global_max_pool(x: Tensor) -> Tensor:
    return t.greatest(x, range(2, x.rank))


@op("GlobalLpPool")
def global_lp_pool(x: Tensor, *, p: int) -> Tensor:
    return _lp_norm(x, p, lambda powers: t.total(powers, range(2, x.rank)))


@op("MaxUnpool")
def max_unpool(
    x: Tensor,
    places: Tensor,
    output_shape: Tensor | None = None,
    *,
    kernel_shape: Sequence[int],
    strides: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
) -> Tensor:
    along = windows.declared(kernel_shape, strides, None, pads)
    area = [
        (length - 1) * w.stride + w.kernel - w.before - w.after
        for w, length in zip(along, x.dims[2:], strict=True)
    ]
    dims = [*x.dims[:2], *area] if output_shape is None else t.as_sizes(output_shape)
    blank = t.full([sizes.product(dims)], 0, x.dtype)
    return t.reshape(t.put(blank, t.flatten(places), t.flatten(x)), dims)
