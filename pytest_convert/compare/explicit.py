"""The user's own tolerance."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from pytest_convert.core.arrays import Array
from pytest_convert.core.errors import UsageError, require_known
from pytest_convert.spec.arguments import Stated


@dataclass(frozen=True)
class Explicit:
    """The user's `atol` and `rtol`, which replace the calibrated tolerance."""

    atol: Stated = None
    rtol: Stated = None

    def check(self, outputs: Sequence[str]) -> None:
        for label, stated in (("atol", self.atol), ("rtol", self.rtol)):
            if isinstance(stated, Mapping):
                require_known(f"output in `{label}`", map(str, stated), outputs)
                numbers = list(stated.values())
            else:
                numbers = [stated or 0]
            for number in numbers:
                if not isinstance(number, Real) or not 0 <= float(number) < math.inf:
                    raise UsageError(f"`{label}` must be a finite number, 0 or more: {number!r}")

    def of(self, output: str, values: Array) -> tuple[float | None, float | None]:
        """An output's `atol` and `rtol`. A bare number covers only the float outputs."""

        def number(stated: Stated) -> float | None:
            if isinstance(stated, Mapping):
                stated = {str(key): each for key, each in stated.items()}.get(output)
            elif values.dtype.kind != "f":
                return None
            return None if stated is None else float(stated)

        return number(self.atol), number(self.rtol)

    def allowance(self, output: str, values: Array) -> Array | None:
        atol, rtol = self.of(output, values)
        if atol is None and rtol is None:
            return None
        magnitude = np.nan_to_num(np.abs(values.astype(np.float64)), posinf=0)
        return np.asarray((atol or 0) + (rtol or 0) * magnitude)
