"""How far a correct conversion may be from the reference."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from pytest_convert.errors import UsageError, require_known
from pytest_convert.spec.tensor import Array

FACTOR = 16
"""Correct conversions have been seen to stay within 3.5 times the noise."""

# One rounding, relative. ONNX keeps attributes such as a slope in float32 even in a float64 graph,
# so float64's is set to let those pass and to catch a whole computation done in float32.
_ROUNDING = {"float16": 2.0**-12, "float32": 2.0**-23, "float64": 2.0**-30}
# No noise widens the tolerance past this share of the output's scale.
_CAP = {"float16": 2e-2, "bfloat16": 5e-2, "float32": 1e-3, "float64": 1e-6}
# An element takes its scale and noise from those at most 2**_WINDOW times its size, so that a
# mask's -1e9 does not set the tolerance of the scores beside it.
_WINDOW = 8


def allowance(
    values: Array, noise: Array | None = None, typical: float = 0.0, coarsest: str | None = None
) -> Any:
    """The allowed error: one number, or an array where magnitudes are far apart."""
    scale, nearby = _scale(values, typical)
    floor = FACTOR * _ROUNDING[values.dtype.name] * scale
    if noise is None:
        return floor
    limit = _limit(values, scale, coarsest)
    # A larger difference is a flipped decision or a lost digit, and says nothing of rounding.
    measured = nearby(np.where(noise <= limit, noise, 0))
    return np.maximum(floor, np.minimum(FACTOR * measured, limit))


def cap(values: Array, typical: float, coarsest: str | None) -> Any:
    """The most that any noise can make the allowed error."""
    return _limit(values, _scale(values, typical)[0], coarsest)


def unstable(values: Array, noise: Array, typical: float, coarsest: str | None) -> Array:
    """The elements whose own noise is more than the tolerance may ever allow for."""
    return np.asarray(~(noise * (FACTOR / 4) <= cap(values, typical, coarsest)))


def farthest(values: Array, typical: float, coarsest: str | None) -> Any:
    """A larger difference is never put down to rounding, however unsteady the model is."""
    return cap(values, typical, "bfloat16" if coarsest == "bfloat16" else "float16")


def reach(values: Array, noise: Array, typical: float) -> Array:
    """How far each element's own noise could carry it, were there no cap."""
    limit = farthest(values, typical, None)
    return np.asarray(np.minimum(FACTOR * np.where(noise <= limit, noise, 0), limit))


def typical_scale(values: Array) -> float:
    """The size of an output's ordinary values, leaving out any huge fill values."""
    return float(np.min(_scale(values, 0.0)[0])) if values.size else 0.0


def _limit(values: Array, scale: Any, coarsest: str | None) -> Any:
    share = max(_CAP[values.dtype.name], _CAP.get(coarsest or "", 0))
    # An output that cancels to nothing has no scale of its own to take a share of.
    return np.maximum(share * scale, 8 * FACTOR * _ROUNDING[values.dtype.name])


def _scale(values: Array, typical: float) -> tuple[Any, Callable[[Array], Any]]:
    magnitude = np.abs(values)
    peak = float(magnitude.max(initial=0))
    if not math.isfinite(peak):
        magnitude = np.where(np.isfinite(magnitude), magnitude, 0)
        peak = float(magnitude.max())
    if peak <= 2**_WINDOW:
        scale = max(peak, min(typical, 2**_WINDOW * max(peak, 1)))
        return scale, lambda amounts: float(amounts.max(initial=0))
    magnitude = magnitude.astype(np.float64)
    band = np.maximum(np.frexp(magnitude)[1], 0)

    def nearby(amounts: Array) -> Any:
        largest = np.zeros(band.max() + _WINDOW + 1)
        np.maximum.at(largest, band.ravel(), amounts.ravel())
        return np.maximum.accumulate(largest)[band + _WINDOW]

    usual = np.minimum(typical / 2**_WINDOW, np.maximum(magnitude, 1)) * 2**_WINDOW
    return np.maximum(nearby(magnitude), usual), nearby


Stated = float | Mapping[str, float] | None


@dataclass(frozen=True)
class Explicit:
    """The user's `atol` and `rtol`, which replace the calibrated tolerance."""

    atol: Stated = None
    rtol: Stated = None

    def check(self, outputs: Sequence[str]) -> None:
        for label, stated in (("atol", self.atol), ("rtol", self.rtol)):
            if isinstance(stated, Mapping):
                require_known(f"output in `{label}`", map(str, stated), outputs)
            for number in stated.values() if isinstance(stated, Mapping) else [stated or 0]:
                if not isinstance(number, Real) or not 0 <= float(number) < math.inf:
                    raise UsageError(f"`{label}` must be a finite number, 0 or more: {number!r}")

    def allowance(self, output: str, values: Array) -> Array | None:
        """A bare number covers the float outputs. An integer output must be named."""
        atol, rtol = (
            {str(key): number for key, number in stated.items()}.get(output)
            if isinstance(stated, Mapping)
            else (stated if values.dtype.kind == "f" else None)
            for stated in (self.atol, self.rtol)
        )
        if atol is None and rtol is None:
            return None
        magnitude = np.nan_to_num(np.abs(values.astype(np.float64)), posinf=0)
        return np.asarray((atol or 0) + (rtol or 0) * magnitude)
