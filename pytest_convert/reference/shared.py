"""One test's reference outputs, computed at its first opset and reused at the others."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from pytest_convert.spec.tensor import Array, Arrays, digest

_MOST_BYTES = 256 << 20


class SharedOutputs:
    """Holds one model's outputs at a time, keyed by the very inputs, within a size limit."""

    def __init__(self) -> None:
        self._model: Hashable = None
        self._outputs: dict[str, list[Array]] = {}
        self._bytes = 0

    def of(
        self, model: Hashable, run: Callable[[Arrays], list[Array]]
    ) -> Callable[[Arrays], list[Array]]:
        if model != self._model:
            self._model, self._outputs, self._bytes = model, {}, 0

        def shared(arrays: Arrays) -> list[Array]:
            key = digest(arrays.values())
            if key in self._outputs:
                return self._outputs[key]
            outputs = run(arrays)
            self._bytes += sum(output.nbytes for output in outputs)
            if self._bytes <= _MOST_BYTES:
                self._outputs[key] = outputs
            return outputs

        return shared
