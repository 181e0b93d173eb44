"""Resize, one axis at a time. Coordinates are worked out in float32, as runtimes do.

oneDNN throws on Paddle's own kernels for resizes, and gathers are quicker than they are without it.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Literal

from pytest_convert.backends.paddle.direct import dtypes, sizes
from pytest_convert.backends.paddle.direct import tensors as t
from pytest_convert.backends.paddle.direct.dtypes import (
    BOOL,
    DOUBLE,
    FLOAT,
    INT64,
)
from pytest_convert.backends.paddle.direct.ops.sampling import cubic_weight, linear_weight
from pytest_convert.backends.paddle.direct.refusal import Invalid
from pytest_convert.backends.paddle.direct.registry import op
from pytest_convert.backends.paddle.direct.sizes import Size
from pytest_convert.backends.paddle.direct.tensors import Tensor

Mode = Literal["nearest", "linear", "cubic"]
Coordinates = Literal[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
    "tf_crop_and_resize",
]
Rounding = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
_MODES_SINCE = 11
_TIE = 1e-6
"""A coordinate this near to a half is taken for one, as ONNX Runtime does."""
_FINEST_EXACT_SCALE = 64
"""A scale that is a multiple of one over this gives exact products, and so a formula."""


@dataclass(frozen=True)
class _Axis:
    index: int
    old: Size
    new: Size
    scale: Tensor
    region: Sequence[Tensor] = ()

    @property
    def known_scale(self) -> float | None:
        return None if self.scale.folded is None else float(self.scale.folded)

    def sources(self, coordinates: Coordinates) -> Tensor:
        """Where each place of the result lies in the input."""
        places = t.cast(t.arange(self.new), FLOAT)
        old, new = t.number(self.old, FLOAT), t.number(self.new, FLOAT)
        if coordinates == "asymmetric":
            return places / self.scale
        if coordinates == "tf_half_pixel_for_nn":
            return (places + 0.5) / self.scale
        if coordinates == "align_corners":
            return places * (old - 1) / t.maximum(new - 1, 1)
        if coordinates == "tf_crop_and_resize":
            start, end = self.region
            spread = start * (old - 1) + places * (end - start) * (old - 1) / t.maximum(new - 1, 1)
            return t.where(new > 1, spread, (start + end) * 0.5 * (old - 1))
        centred = (places + 0.5) / self.scale - 0.5
        if coordinates == "pytorch_half_pixel":
            return t.where(new > 1, centred, 0)
        if coordinates == "half_pixel_symmetric":
            return old / 2 * (1 - new / (self.scale * old)) + centred
        return centred


@op("Upsample")
def upsample(
    x: Tensor, scales: Tensor | Sequence[float], *, mode: Literal["nearest", "linear"]
) -> Tensor:
    factors = scales if isinstance(scales, Tensor) else t.constant(scales, FLOAT)
    return resize(x, factors, mode=mode, version=_MODES_SINCE - 1)


@op("Resize")
def resize(
    x: Tensor,
    roi: Tensor | None = None,
    scales: Tensor | None = None,
    lengths: Tensor | None = None,
    *,
    mode: Mode,
    version: int,
    coordinate_transformation_mode: Coordinates = "asymmetric",
    nearest_mode: Rounding = "floor",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    antialias: int = 0,
    axes: Sequence[int] | None = None,
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
) -> Tensor:
    coordinates = coordinate_transformation_mode
    if version < _MODES_SINCE:
        roi, scales = None, roi
    listed = [x.axis(axis) for axis in axes or range(x.rank)]
    if lengths is not None and lengths.size != 0:
        along = _to_lengths(x, listed, t.as_sizes(lengths), keep_aspect_ratio_policy)
    else:
        assert scales is not None
        along = _by_scales(x, listed, scales)
    if coordinates == "tf_crop_and_resize":
        assert roi is not None
        ends = t.unstack(t.cast(roi, FLOAT), 0, 2 * len(along))
        along = [replace(it, region=ends[index :: len(along)]) for index, it in enumerate(along)]
    else:
        along = [it for it in along if it.known_scale != 1]

    y = x if x.is_float or mode == "nearest" else t.cast(x, DOUBLE)
    is_outside = t.constant(False, BOOL)
    for axis in reversed(along):  # The last axis costs the most for each place, so it goes first.
        sources = axis.sources(coordinates)
        if mode == "nearest":
            nearest = _rounded(sources, nearest_mode)
            if version < _MODES_SINCE:  # ONNX Runtime rounds up where these opsets shrink.
                nearest = t.where(axis.scale < 1, t.ceil(sources), nearest)
            y = t.take(y, t.clamp(t.cast(nearest, INT64), 0, axis.old - 1), axis.index)
        else:
            weight = (
                linear_weight
                if mode == "linear"
                else functools.partial(cubic_weight, a=cubic_coeff_a)
            )
            radius = 1 if mode == "linear" else 2
            y = _filtered(y, axis, sources, weight, radius, antialias, exclude_outside)
        is_outside = is_outside | t.along(
            (sources < 0) | (sources > axis.old - 1), axis.index, x.rank
        )
    if y.dtype != x.dtype:
        y = t.cast(t.clamp(t.rint(y), *map(float, dtypes.bounds(x.dtype))), x.dtype)
    return t.where(is_outside, extrapolation_value, y) if coordinates == "tf_crop_and_resize" else y


def _by_scales(x: Tensor, axes: Sequence[int], scales: Tensor) -> list[_Axis]:
    _require_one_each(axes, scales.size)
    known = scales.known
    scales = scales if known is None else t.constant(known, FLOAT)
    along = []
    for axis, scale in zip(axes, t.unstack(scales, 0, len(axes)), strict=True):
        old = x.dims[axis]
        ratio = None if scale.folded is None else Fraction(scale.folded.item())
        if ratio is not None and ratio.denominator <= _FINEST_EXACT_SCALE:
            new = sizes.floor_div(old * ratio.numerator, ratio.denominator)
        else:
            new = t.as_size(t.cast(t.number(old, FLOAT) * scale, INT64))
        along.append(_Axis(axis, old, new, scale))
    return along


def _to_lengths(
    x: Tensor, axes: Sequence[int], lengths: Sequence[Size], policy: str
) -> list[_Axis]:
    _require_one_each(axes, len(lengths))
    along = []
    for axis, new in zip(axes, lengths, strict=True):
        old, whole = x.dims[axis], sizes.quotient(new, x.dims[axis])
        if whole is not None and sizes.fixed(whole):
            along.append(_Axis(axis, old, new, t.constant(whole, FLOAT)))
        else:
            along.append(_Axis(axis, old, new, t.number(new, FLOAT) / t.number(old, FLOAT)))
    if policy == "stretch":
        return along
    choose = t.minimum if policy == "not_larger" else t.maximum
    scale = functools.reduce(choose, [axis.scale for axis in along])
    return [
        _Axis(it.index, it.old, t.as_size(t.cast(scale * it.old + 0.5, INT64)), scale)
        for it in along
    ]


def _require_one_each(axes: Sequence[int], count: Size) -> None:
    if sizes.fixed(count) and count != len(axes):
        raise Invalid(f"it has {count} sizes or scales for {len(axes)} axes")


def _rounded(sources: Tensor, rounding: Rounding) -> Tensor:
    if rounding == "ceil":
        return t.ceil(sources)
    below = t.floor(sources)
    if rounding == "round_prefer_floor":
        return below + t.cast(sources - below > 0.5 + _TIE, FLOAT)
    if rounding == "round_prefer_ceil":
        return below + t.cast(sources - below >= 0.5 - _TIE, FLOAT)
    return below


def _filtered(
    x: Tensor,
    axis: _Axis,
    sources: Tensor,
    weight: Callable[[Tensor], Tensor],
    radius: Size,
    antialias: int,
    exclude_outside: int,
) -> Tensor:
    """Each place of the result is a weighted sum of the input's places around its source."""
    squeeze = t.constant(1, FLOAT)
    if antialias:  # Where the axis shrinks, the filter widens.
        squeeze = t.minimum(axis.scale, 1)
        radius = t.as_size(t.cast(t.ceil(radius / squeeze), INT64))
    sources = t.along(sources, 0, 2)
    places = t.cast(t.floor(sources), INT64) + (t.arange(2 * radius) - (radius - 1))
    weights = weight(t.absolute(sources - t.cast(places, FLOAT)) * squeeze)
    inside = t.clamp(places, 0, axis.old - 1)
    if exclude_outside:
        weights = t.where(inside.equals(places), weights, 0)
    if antialias or exclude_outside:
        weights = weights / t.total(weights, [1])
    weights, index = t.as_type_of(weights, x), axis.index
    if antialias:
        terms = t.take(x, inside, index) * t.along(weights, index, x.rank + 1)
        return t.squeeze(t.total(terms, [index + 1]), index + 1)
    taps = zip(t.unstack(inside, 1, 2 * radius), t.unstack(weights, 1, 2 * radius), strict=True)
    return functools.reduce(
        operator.add, [t.take(x, tap, index) * t.along(share, index, x.rank) for tap, share in taps]
    )
