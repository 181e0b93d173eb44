"""One test's reference outputs, computed once for all its opsets and each cure that is tried."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from pytest_convert.core.arrays import Array, Arrays
from pytest_convert.spec.tensor import digest

MOST_BYTES = 256 << 20


class SharedOutputs:
    """Holds one model's outputs at a time, keyed by the very inputs, within a size limit."""

    def __init__(self) -> None:
        self._model: Hashable = None
        self._outputs: dict[Hashable, list[Array]] = {}
        self._bytes = 0
        self.is_full = False
        """Whether it has had to drop some outputs."""

    def turn_to(self, model: Hashable) -> None:
        if model != self._model:
            self._model, self._outputs, self._bytes = model, {}, 0
            self.is_full = False

    def get(self, way: Hashable, arrays: Arrays, run: Callable[[], list[Array]]) -> list[Array]:
        """`way` tells apart the ways of running the model, such as in float64."""
        key = way, digest(arrays.values())
        if key in self._outputs:
            return self._outputs[key]
        outputs = run()
        size = sum(output.nbytes for output in outputs)
        if self._bytes + size <= MOST_BYTES:
            self._outputs[key] = outputs
            self._bytes += size
        else:
            self.is_full = True
        return outputs
