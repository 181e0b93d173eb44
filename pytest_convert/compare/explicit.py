"""The user's own tolerances and criteria."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real

import numpy as np

from pytest_convert.core.arrays import Array
from pytest_convert.core.errors import UsageError, require_known
from pytest_convert.spec.arguments import Compare, Stated
from pytest_convert.spec.criteria import SNR, Cosine, Criterion, TopK, Unordered


@dataclass(frozen=True)
class Explicit:
    """The user's `atol`, `rtol` and `compare`, which replace the calibrated tolerance."""

    atol: Stated = None
    rtol: Stated = None
    compare: Compare = None

    def check(self, outputs: Sequence[str], answer: Sequence[Array]) -> None:
        """`answer` holds the reference's values for those outputs."""
        for label, stated in (("atol", self.atol), ("rtol", self.rtol)):
            if isinstance(stated, Mapping):
                require_known(f"output in `{label}`", map(str, stated), outputs)
                numbers = list(stated.values())
            else:
                numbers = [stated or 0]
            for number in numbers:
                if not isinstance(number, Real) or not 0 <= float(number) < math.inf:
                    raise UsageError(f"`{label}` must be a finite number, 0 or more: {number!r}")
        if self.compare is not None:
            self._check_criteria(dict(zip(outputs, answer, strict=False)))

    def _check_criteria(self, outputs: Mapping[str, Array]) -> None:
        if isinstance(self.compare, Mapping):
            require_known("output in `compare`", map(str, self.compare), outputs)
        criteria = {name: self.criterion(name, values) for name, values in outputs.items()}
        if self.compare and not any(criteria.values()):
            raise UsageError(f"{self.compare} judges floats, and the model returns none")
        if len({repr(each) for each in criteria.values() if isinstance(each, Unordered)}) > 1:
            raise UsageError("Unordered outputs are matched together: give them the same one")
        lossy = {name for name, each in criteria.items() if each and each != Unordered()}
        for stated in (self.atol, self.rtol):
            named = set(map(str, stated)) if isinstance(stated, Mapping) else set()
            is_left_no_output = isinstance(stated, Real) and not isinstance(self.compare, Mapping)
            if lossy and (is_left_no_output or lossy & named):
                name = min(lossy & named or lossy)
                raise UsageError(f"output {name} has a tolerance and a criterion: give it one")

    def criterion(self, output: str, values: Array) -> Criterion | None:
        """An output's criterion. One that measures floats covers no other unless it names it."""
        if isinstance(self.compare, Mapping):
            return {str(key): each for key, each in self.compare.items()}.get(output)
        if isinstance(self.compare, (Cosine, SNR, TopK)) and values.dtype.kind != "f":
            return None
        return self.compare

    @property
    def is_lossy(self) -> bool:
        """Whether the whole conversion is said to lose something."""
        if isinstance(self.compare, Unordered):
            return self.compare.is_lossy
        return self.compare is not None and not isinstance(self.compare, Mapping)

    def of(self, output: str, values: Array) -> tuple[float | None, float | None]:
        """An output's `atol` and `rtol`. A bare number covers only the float outputs."""

        def number(stated: Stated) -> float | None:
            if isinstance(stated, Mapping):
                stated = {str(key): each for key, each in stated.items()}.get(output)
            elif values.dtype.kind != "f":
                return None
            return None if stated is None else float(stated)

        criterion = self.criterion(output, values)
        if isinstance(criterion, Unordered) and criterion.is_lossy:
            return number(criterion.atol), number(criterion.rtol)
        return number(self.atol), number(self.rtol)

    def allowance(self, output: str, values: Array) -> Array | None:
        atol, rtol = self.of(output, values)
        if atol is None and rtol is None:
            return None
        magnitude = np.nan_to_num(np.abs(values.astype(np.float64)), posinf=0)
        return np.asarray((atol or 0) + (rtol or 0) * magnitude)
