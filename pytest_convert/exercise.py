"""Whether the inputs so far have exercised the model, without which a pass means nothing."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pytest_convert.errors import UsageError
from pytest_convert.reference import Reference
from pytest_convert.spec.signature import Case, Signature
from pytest_convert.spec.tensor import Array, Arrays


class Exercise:
    def __init__(self, reference: Reference, signature: Signature, generates: bool) -> None:
        self._reference, self._signature, self._generates = reference, signature, generates
        self._shown: set[int] = set()

    def see(self, case: Case, arrays: Arrays, outputs: Sequence[Array]) -> None:
        """Take note of an input, and of the reference's outputs on it."""
        for index, output in enumerate(outputs):
            if case.ordinary and index not in self._shown and not np.isnan(output).all():
                self._shown.add(index)

    @property
    def vacuous(self) -> list[str]:
        """The outputs that have been empty or all NaN on every input so far."""
        return [n for i, n in enumerate(self._reference.output_names) if i not in self._shown]

    def require_substance(self) -> None:
        for name in self.vacuous:
            raise UsageError(
                f"output {name} of {self._reference.title} is empty or all NaN on every input, so "
                "a pass would mean nothing. Give inputs that the model responds to: bounds or a "
                "`make` in `inputs`, or real ones in `samples`"
            )
