"""The float formats, and how they round."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from pytest_convert.arithmetic import Array


@dataclass(frozen=True)
class Format:
    name: str
    bits: int
    """The significant bits of a stored value."""
    working_bits: int
    """The same inside an op. Kernels for 16-bit floats add in float32."""
    largest: float
    smallest_step: float

    @property
    def rounding(self) -> float:
        """The most that storing a value changes it, as a share of the value."""
        return 2.0**-self.bits

    @property
    def working_rounding(self) -> float:
        return 2.0**-self.working_bits


FORMATS = {
    entry.name: entry
    for entry in (
        Format("float64", 53, 53, 1.7e308, 0.0),
        Format("float32", 24, 24, 3.4028234e38, 0.0),
        Format("float16", 11, 24, 65504.0, 2.0**-24),
        Format("bfloat16", 8, 24, 3.38e38, 0.0),
    )
}
HALVES = ("float16", "bfloat16")
QUANTIZED = "int8"
NEGLIGIBLE = 2.0**-80
"""A runtime may flush smaller values to zero or clip them, as a softmax may at exp(-64)."""
_FINEST_FIRST = [*FORMATS, QUANTIZED]


def coarsest(names: Iterable[str | None]) -> str:
    """The least precise of some formats. Other names are passed over."""
    known = (name for name in names if name in _FINEST_FIRST)
    return max(known, key=_FINEST_FIRST.index, default="float64")


def overflows(operands: Iterable[Array], result: Array) -> bool:
    """Whether a float16 result holds an infinity that comes from no other, and from no mask."""
    if not np.isinf(result).any():
        return False
    fill = -FORMATS["float16"].largest
    return not any((np.isinf(x) | (x == fill)).any() for x in operands)
