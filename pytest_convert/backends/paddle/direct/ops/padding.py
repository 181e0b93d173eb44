"""Pad, in every mode and by any amounts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

from pytest_convert.backends.paddle.direct import sizes
from pytest_convert.backends.paddle.direct import tensors as t
from pytest_convert.backends.paddle.direct.ops.slicing import by_axis
from pytest_convert.backends.paddle.direct.refusal import Invalid
from pytest_convert.backends.paddle.direct.registry import op
from pytest_convert.backends.paddle.direct.sizes import Size
from pytest_convert.backends.paddle.direct.tensors import Tensor


@op("Pad")
def pad(
    x: Tensor,
    pads: Tensor | Sequence[int],
    value: Tensor | float | None = None,
    axes: Tensor | None = None,
    *,
    mode: Literal["constant", "reflect", "edge", "wrap"],
) -> Tensor:
    amounts = t.as_sizes(pads)
    half = len(amounts) // 2
    if axes is None and half != x.rank:
        raise Invalid(f"it has pads for {half} axes, and a tensor of rank {x.rank}")
    befores, afters = (
        by_axis(part, axes, [0] * x.rank) for part in (amounts[:half], amounts[half:])
    )
    if value is None or (isinstance(value, Tensor) and value.size == 0):
        value = 0
    for axis, (before, after) in enumerate(zip(befores, afters, strict=True)):
        if mode == "constant":
            x = t.pad(x, axis, before, after, value)
        elif (before, after) != (0, 0):
            x = _with_own_values(x, axis, before, after, mode)
    return x


def _with_own_values(x: Tensor, axis: int, before: Size, after: Size, mode: str) -> Tensor:
    """A negative amount cuts first, and what is left is then repeated."""
    start, cut = sizes.most(-before, 0), sizes.most(-after, 0)
    length = x.dims[axis] - start - cut
    places = t.arange(x.dims[axis] + before + after) - sizes.most(before, 0)
    if mode == "edge":
        places = t.clamp(places, 0, length - 1)
    elif mode == "wrap":
        places = t.remainder(places, length)
    else:
        period = sizes.most(2 * (length - 1), 1)
        places = t.remainder(places, period)
        places = t.minimum(places, places.like(period) - places)
    return t.take(x, places + start, axis)
