"""Padding and resizing, one axis at a time, for any rank and any dynamic size."""

from __future__ import annotations

from typing import Any

import paddle

from .shapes import Known, Slice, Tensor, Where, dims, listed


def Pad(
    x: Tensor, pads: Known, value: Known = 0.0, axes: Known = None, mode: str = "constant"
) -> Tensor:
    axes = [axis % x.ndim for axis in axes or range(x.ndim)]
    pads = listed(pads, [-1] * 2 * len(axes))
    value = value[0] if isinstance(value, list) else 0 if value is None else value
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        sizes, fixed = dims(x), isinstance(before, int) and isinstance(after, int)
        if fixed and not (before or after):
            continue
        if fixed and mode == "constant":
            left, right = (
                [paddle.full([*sizes[:axis], count, *sizes[axis + 1 :]], value, x.dtype)]
                if count > 0
                else []
                for count in (before, after)
            )
            if min(before, after) < 0:
                x = Slice(x, [max(-before, 0)], [after if after < 0 else 2**62], [axis])
            x = paddle.concat([*left, x, *right], axis)
            continue
        last = sizes[axis] - 1
        wanted = paddle.arange(sizes[axis] + before + after, dtype="int64") - before
        places = _clamped(wanted, last)
        if mode == "reflect":
            places = 2 * places - wanted
        elif mode == "wrap":
            places = wanted % sizes[axis]
        x = paddle.gather(x, places, axis)
        if mode == "constant":
            x = Where(_on(places == wanted, axis, x), x, paddle.full([], value, x.dtype))
    return x


def _clamped(places: Tensor, last: Any) -> Tensor:
    zero = paddle.zeros([], "int64")
    return paddle.minimum(paddle.maximum(places.astype("int64"), zero), zero + last)


def _on(values: Tensor, axis: int, x: Tensor) -> Tensor:
    return values.reshape([-1] + [1] * (x.ndim - 1 - axis))


def _float(size: Any) -> Tensor:
    return (
        paddle.full([], size, "float32")
        if isinstance(size, (int, float))
        else size.astype("float32")
    )


def Upsample(x: Tensor, scales: Known, mode: str = "nearest") -> Tensor:
    return Resize(x, None, scales, None, mode, "asymmetric", "floor")


def Resize(
    x: Tensor,
    roi: Known = None,
    scales: Known = None,
    sizes: Known = None,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    opset: int = 11,
    result: list[int] | None = None,
    **others: Any,
) -> Tensor:
    if opset < 11:
        return Upsample(x, roi, mode)
    if unusual := [name for name, value in others.items() if value and value != "stretch"]:
        raise NotImplementedError(f"Resize with {unusual}")
    before, by_size = dims(x), sizes is not None
    asked = listed(sizes, result) if by_size else listed(scales, [-1] * x.ndim)
    for axis, (old, ask) in enumerate(zip(before, asked, strict=True)):
        # Exporters resize the spatial axes only, though a dynamic batch does not show it.
        if (axis < 2 < x.ndim and not isinstance(ask, float)) or (
            isinstance(ask, float) and ask == 1
        ):
            continue
        new = ask if by_size else (_float(old) * _float(ask)).floor().astype("int64")
        scale = _float(new) / _float(old) if by_size else _float(ask)
        source = _sources(coordinate_transformation_mode, old, new, scale)
        if mode == "nearest":
            x = paddle.gather(x, _clamped(_ROUNDINGS[nearest_mode](source), old - 1), axis)
            continue
        taps = [
            source.floor() + offset for offset in ((0, 1) if mode == "linear" else (-1, 0, 1, 2))
        ]
        x = sum(
            paddle.gather(x, _clamped(tap, old - 1), axis)
            * _on(_weight((source - tap).abs(), mode, cubic_coeff_a).astype(x.dtype), axis, x)
            for tap in taps
        )
    return x


_ROUNDINGS = {
    "floor": paddle.floor,
    "ceil": paddle.ceil,
    "round_prefer_floor": lambda source: paddle.ceil(source - 0.5),
    "round_prefer_ceil": lambda source: paddle.floor(source + 0.5),
}


def _sources(transformation: str, old: Any, new: Any, scale: Tensor) -> Tensor:
    """Where each output position falls in the input."""
    positions = paddle.arange(new, dtype="int64").astype("float32")
    if transformation == "asymmetric":
        return positions / scale
    if transformation == "align_corners":
        return positions * (_float(old) - 1) / (_float(new) - 1).clip(min=1)
    centred = (positions + 0.5) / scale - 0.5
    if transformation == "pytorch_half_pixel":
        return centred * (_float(new) > 1).astype("float32")
    if transformation != "half_pixel":
        raise NotImplementedError(f"Resize with {transformation} coordinates")
    return centred


def _weight(distance: Tensor, mode: str, a: float) -> Tensor:
    if mode == "linear":
        return 1 - distance
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a
    return paddle.where(distance <= 1, near, far)
