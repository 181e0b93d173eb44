"""A model's reference outputs, computed once for all the cells and the cures that run it."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Hashable

from pytest_convert.core.arrays import Array, Arrays
from pytest_convert.spec.tensor import digest

MOST_BYTES = 256 << 20
_MOST_MODELS = 32
_Outputs = dict[Hashable, list[Array]]


class SharedOutputs:
    """Outputs by their model and their very inputs. Other models' make room for the present one."""

    def __init__(self) -> None:
        self._others: OrderedDict[Hashable, _Outputs] = OrderedDict()
        """The one that was used longest ago comes first."""
        self._model: Hashable = None
        self._outputs: _Outputs = {}
        self._bytes = 0
        self.is_full = False
        """Whether it has had to drop some of the present model's outputs."""

    def turn_to(self, model: Hashable) -> None:
        """None is a model that cannot be known again."""
        if self._model is None:
            self._forget(self._outputs)
        else:
            self._others[self._model] = self._outputs
        self._model, self._outputs, self.is_full = model, self._others.pop(model, {}), False
        if len(self._others) > _MOST_MODELS:
            self._forget(self._others.popitem(last=False)[1])

    def get(self, way: Hashable, arrays: Arrays, run: Callable[[], list[Array]]) -> list[Array]:
        """`way` tells apart the ways of running the model, such as with noise."""
        key = way, digest(arrays.values())
        if key in self._outputs:
            return self._outputs[key]
        outputs = run()
        size = sum(output.nbytes for output in outputs)
        while self._others and self._bytes + size > MOST_BYTES:
            self._forget(self._others.popitem(last=False)[1])
        if self._bytes + size <= MOST_BYTES:
            self._outputs[key] = outputs
            self._bytes += size
        else:
            self.is_full = True
        return outputs

    def _forget(self, outputs: _Outputs) -> None:
        self._bytes -= sum(output.nbytes for each in outputs.values() for output in each)
