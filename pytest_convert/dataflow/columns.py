"""An input whose columns index tables of different sizes, as a row of categorical features does.

One range for them all would be that of the smallest table, and would leave the others untried.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from pytest_convert.core.arrays import Array
from pytest_convert.core.results import Sizes
from pytest_convert.dataflow import ranges
from pytest_convert.dataflow.probe import Probe, filled
from pytest_convert.spec.tensor import Tensor

_MOST_COLUMNS = 64
"""A wider input keeps one range, since each column takes a bisection of its own."""
_SHARE_AT_EACH_END = 0.1
"""Faults sit at a table's first and last rows, which uniform values would seldom reach."""


@dataclass(frozen=True)
class Columns:
    tensor: Tensor
    low: int
    highs: tuple[int, ...]
    """At the probe's sizes. In a longer row, the further columns are like the last."""

    def declared(self) -> Tensor:
        def make(rng: Generator, sizes: Sizes, earlier: Mapping[str, Any]) -> Array:
            shape = self.tensor.shape(sizes)
            highs = np.take(self.highs, range(shape[-1]), mode="clip")
            values = rng.integers(self.low, highs, shape, endpoint=True)
            pick = rng.random(shape)
            values = np.where(pick < _SHARE_AT_EACH_END, self.low, values)
            return np.where(pick > 1 - _SHARE_AT_EACH_END, highs, values)

        return replace(self.tensor, low=self.low, high=max(self.highs), make=make)


def find(probe: Probe, tensor: Tensor) -> Columns | None:
    """Each column's range, if the reference takes more in some than in others."""
    limits = [limit for limit in probe.flow.limits[tensor.name] if not limit.folded]
    shared = ranges.combined(limits)
    if shared is None or not probe.runs or not tensor.axes:
        return None
    count, reach = tensor.axes[-1](probe.sizes), max(limit.reach for limit in limits)
    if tensor.dtype.kind != "f":
        reach = min(reach, np.iinfo(tensor.dtype).max)
    if reach <= shared.high or count > _MOST_COLUMNS or shared.mixed:
        return None

    def accepts(column: int, value: int) -> bool:
        row = [value if place == column else shared.low for place in range(count)]
        return probe.accepts({tensor.name: filled(tensor, row)})

    highs = []
    for column in range(count):
        if accepts(column, shared.high + 1):
            highs.append(
                ranges.farthest(shared.high + 1, reach, functools.partial(accepts, column))
            )
        else:
            highs.append(shared.high)
    if len(set(highs)) < 2 or not probe.accepts({tensor.name: filled(tensor, highs)}):
        return None
    if tensor.axes[-1].dims and highs[-1] != max(highs):  # It is counted from the end of the row.
        return None
    return Columns(tensor, shared.low, tuple(highs))
