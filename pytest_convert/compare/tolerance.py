"""The two limits that need no further run: the error that is too small to look into, and the
error that is too large to count as agreement. Between them, measured noise decides.

Both are shares of an element's scale, which it takes from the elements like it. Those are the
elements of its row, its column, its channel and so on, and the smallest of these scales counts. So
a column of scores keeps its own scale beside columns of boxes.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pytest_convert.arithmetic.formats import FORMATS, NEGLIGIBLE
from pytest_convert.core.arrays import Array


@dataclass(frozen=True)
class Limits:
    floor: float
    """An error below this share of the scale is a few roundings, and passes."""
    cap: float
    """An error above this share of the scale never passes, however noisy the model is."""
    least_cap: float
    """The cap, for an output that cancels to nothing and so has no scale."""
    room: int = 1
    """The floor may be this many times higher, up to that of the output's largest value. It is
    still invisible, and spares a deep model a measurement on every input."""


LIMITS = {
    # ONNX keeps attributes such as a slope in float32 even in a float64 graph.
    "float64": Limits(2.0**-26, 1e-6, 2.0**-23),
    "float32": Limits(2.0**-19, 1e-3, 2.0**-16, room=8),
    "float16": Limits(2.0**-9, 2e-2, 2.0**-8),
    "bfloat16": Limits(2.0**-6, 5e-2, 2.0**-5),
    "int8": Limits(2.0**-19, 1e-1, 2.0**-16),
}
_HIGHEST_FLOOR = 0.25
"""Ids and counts are often returned as floats, and must not hide under it however large."""
_FEWEST_ALIKE = 8
"""A slice with fewer values may hold only small ones by chance."""

Profile = Sequence[Array]
"""For each axis of an output, the largest magnitude that each slice along it usually holds."""


def difference(want: Array, got: Array) -> Array:
    """Absolute differences. NaN and infinities are equal to themselves, and far from all else."""
    if want.dtype.kind != "f":
        gap = np.abs(want.astype(np.float64) - got)
        return np.where(want == got, 0, np.maximum(gap, 1))
    with np.errstate(all="ignore"):
        gap = np.abs(np.subtract(want, got, dtype=np.result_type(want, got, np.float32)))
    if math.isfinite(gap.max(initial=0)):
        return np.asarray(gap)
    same = (want == got) | (np.isnan(want) & np.isnan(got))
    return np.where(same, 0, np.where(np.isnan(gap), np.inf, gap))


def floor(values: Array, format: str, usual: Profile = ()) -> Array:
    """The error that each element may have without its noise being measured."""
    if values.dtype.kind != "f":
        return np.zeros(())
    limits = LIMITS[format]

    def largest(sizes: Array) -> Array:
        return np.asarray(np.minimum(limits.room * _largest_alike(sizes, usual), sizes.max()))

    scale = _scale(values, limits, largest)
    least = 2 * FORMATS[format].smallest_step + NEGLIGIBLE
    return np.asarray(np.minimum(limits.floor * scale + least, _HIGHEST_FLOOR))


def cap(values: Array, format: str) -> Array:
    """The largest error that may pass for each element."""
    limits = LIMITS[format]
    scale = _scale(values, limits, lambda sizes: alike(sizes, np.max, _FEWEST_ALIKE))
    return np.asarray(np.maximum(limits.cap * scale, limits.least_cap))


def allowance(values: Array) -> Any:
    """A rough tolerance for a tensor whose noise is not measured, as in a diagnosis."""
    limits = LIMITS[values.dtype.name]
    return np.asarray(limits.floor * _scale(values, limits, lambda sizes: sizes.max(initial=0)))


def alike(amounts: Array, summary: Callable[..., Any], fewest: int = 1) -> Array:
    """For each element, the least `summary` of the slices that it lies in."""
    axes = [axis for axis, size in enumerate(amounts.shape) if amounts.size >= fewest * size]
    summaries = [summary(amounts, _others(axis, amounts), keepdims=True) for axis in axes]
    return _least(summaries) if summaries else np.asarray(summary(amounts))


def profile(outputs: Sequence[Array]) -> Profile:
    """The profile of some answers for one output. It is empty if their shapes differ."""
    if len({output.shape for output in outputs}) != 1 or not outputs[0].size:
        return ()
    sizes = functools.reduce(np.maximum, map(_magnitudes, outputs))
    return [sizes.max(_others(axis, sizes), keepdims=True) for axis in range(sizes.ndim)]


def has_thin_slices(output: Array) -> bool:
    return output.dtype.kind == "f" and output.size < _FEWEST_ALIKE * max(output.shape, default=1)


def _largest_alike(sizes: Array, usual: Profile) -> Array:
    """For each element, the largest magnitude among those like it.

    A thin slice may hold only small values by chance. It takes its usual magnitude instead, up to
    the largest in this answer.
    """
    if len(usual) != sizes.ndim or not has_thin_slices(sizes):
        return alike(sizes, np.max)
    peak, largest = sizes.max(), []
    for axis, known in enumerate(usual):
        now = sizes.max(_others(axis, sizes), keepdims=True)
        largest.append(np.clip(known, now, peak) if known.shape == now.shape else now)
    return _least(largest) if largest else sizes


def _scale(values: Array, limits: Limits, largest: Callable[[Array], Any]) -> Any:
    """Each element's scale. Far larger values, such as a mask's -1e9, are left out of it."""
    sizes = _magnitudes(values)
    far = limits.cap / limits.floor
    if sizes.max(initial=0) <= far:
        return largest(sizes)
    small = sizes <= far
    return np.where(small, largest(sizes * small), np.minimum(largest(sizes) / far, sizes) * far)


def _magnitudes(values: Array) -> Array:
    sizes = np.abs(values, dtype=np.float64 if values.itemsize > 4 else np.float32)
    if math.isfinite(sizes.max(initial=0)):
        return np.asarray(sizes)
    return np.where(np.isfinite(sizes), sizes, 0)


def _others(axis: int, array: Array) -> tuple[int, ...]:
    return tuple(other for other in range(array.ndim) if other != axis)


def _least(arrays: Sequence[Array]) -> Array:
    # From the smallest up, so that only the last steps are as large as the output.
    return np.asarray(functools.reduce(np.minimum, sorted(arrays, key=np.size)))
