"""A record of the torch calls that a model makes: each one's line, operands and results."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

from pytest_convert.core.arrays import Array
from pytest_convert.engine.diagnose.sources import Line, users_line
from pytest_convert.reference.modes import Mode, shares_memory, tensors_in

_ESCAPES = {"bool", "int", "float", "len", "index", "item", "tolist", "numpy", "array"}
_MOST_ELEMENTS = 1 << 28
"""No more values are kept once they hold this many elements: a gigabyte of float32."""


@dataclass(frozen=True, eq=False)
class Value:
    array: Array
    line: Line | None = None
    operands: tuple[Value, ...] = ()
    computed: bool = True
    """Whether it comes from the inputs. The exporter folds all else into its weights."""


@dataclass(frozen=True)
class Escape:
    """A tensor or a size that became a Python value, which tracing writes down as a constant."""

    line: Line | None
    branch: bool
    value: str


class Calls(Mode):
    """Records a run's escapes and, with `keep_values`, every tensor that it computes."""

    def __init__(self, keep_values: bool) -> None:
        super().__init__()
        self.values: list[Value] = []
        self.escapes: list[Escape] = []
        self._room = _MOST_ELEMENTS if keep_values else 0
        # Each tensor is held on to, so that its id is not reused.
        self._latest: dict[int, tuple[torch.Tensor, Value]] = {}

    def call(self, name: str, func: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        operands = tensors_in((args, kwargs))
        known = tuple(self._value(t) for t in operands if self._room > 0 and not _is_weight(t))
        result = func(*args, **kwargs)
        results = tensors_in(result)
        if name == "setitem" and not results:  # It returns nothing, and writes its first operand.
            results = operands[:1]
        if name in _ESCAPES and not results:
            self.escapes.append(Escape(users_line(_stack()), name == "bool", repr(result)))
        in_place = name == "setitem" or (func.__name__.endswith("_") and name != "get")
        if results and in_place and results[0] is operands[0]:
            results += self._sharing_memory(results[0])  # The write reaches them too.
        if self._room <= 0 or name == "get":
            return result
        for tensor in results:
            if in_place or not any(tensor is operand for operand in operands):
                self.values.append(self._keep(tensor, users_line(_stack()), known))
        return result

    def _sharing_memory(self, written: torch.Tensor) -> list[torch.Tensor]:
        others = (tensor for tensor, _ in self._latest.values() if tensor is not written)
        return [tensor for tensor in others if shares_memory(tensor, [written])]

    def _value(self, tensor: torch.Tensor) -> Value:
        held = self._latest.get(id(tensor))
        return held[1] if held else self._keep(tensor, None, ())

    def _keep(self, tensor: torch.Tensor, line: Line | None, operands: tuple[Value, ...]) -> Value:
        array = tensor.detach().cpu().numpy().copy()
        self._room -= array.size
        value = Value(array, line, operands, line is None or any(v.computed for v in operands))
        self._latest[id(tensor)] = tensor, value
        return value


def _is_weight(tensor: torch.Tensor) -> bool:
    return isinstance(tensor, torch.nn.Parameter)


def _stack() -> Iterator[Line]:
    frame = inspect.currentframe()
    while frame is not None:
        yield Line(frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back
