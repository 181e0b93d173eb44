"""Everything that a module holds at one moment, and the way back to it.

A snapshot walks from the module through its submodules, attributes, containers and helper objects.
It notes which object sits in each place, and copies the values of each tensor and array. Looking
for changes then costs little: places are compared by identity, and a tensor by its address and by
the counter that torch bumps at each write.

A write through `.data` or numpy bumps no counter, so values are compared too. Small tensors are
compared every time. Large ones are compared in a thorough look, and every time once one has found
them changed.
"""

from __future__ import annotations

import collections
import functools
import operator
import sys
import types
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from pytest_convert.core.errors import UsageError

_ALWAYS_COMPARED_BYTES = 1 << 20
"""The smallest tensors, up to this much in all, are compared by value after every run."""
_COPIED_PARAMETER_BYTES = 512 << 20
"""Parameters beyond this are watched but not copied, so a large model is not held twice."""
_HELPER_DEPTH = 2
"""How many plain objects deep a model's state may lie. Further ones belong to the program."""
_TABLES = ("_parameters", "_buffers", "_modules")
_NOT_THE_MODELS = {*sys.stdlib_module_names, "_pytest", "pluggy", "pytest_convert"}
_SEQUENCES = (list, set, collections.deque)
_ABSENT = object()


@dataclass(frozen=True)
class StateChange:
    name: str
    """The attribute's path from the model, such as `encoder.cache`."""
    undo: Callable[[], object]


class Snapshot:
    def __init__(
        self, model: torch.nn.Module, earlier: Snapshot | None = None, copies_all: bool = False
    ) -> None:
        """Record the model's state. Tensors unchanged since `earlier` are not copied again."""
        self._places: list[_Dict | _Sequence | _Array | _Scripted] = []
        self._tensors: dict[int, _Tensor] = {}
        tensors: list[tuple[str, torch.Tensor]] = []
        for name, value in _reachable(model):
            if isinstance(value, torch.Tensor):
                tensors.append((name, value))
            elif isinstance(value, dict):
                self._places.append(_Dict(name, value))
            elif isinstance(value, _SEQUENCES):
                self._places.append(_Sequence(name, value))
            elif isinstance(value, np.ndarray):
                self._places.append(_Array(name, value))
            elif isinstance(value, torch.jit.ScriptModule):
                self._places.append(_Scripted(name, value))

        total = 0
        for name, tensor in sorted(tensors, key=lambda entry: entry[1].numel()):
            total += tensor.numel() * tensor.element_size()
            known = earlier._tensors.get(id(tensor)) if earlier else None
            if known is not None and not known.changed(thorough=True):
                self._tensors[id(tensor)] = known
            elif tensor.layout is torch.strided and not (tensor.is_quantized or tensor.is_meta):
                is_parameter = isinstance(tensor, torch.nn.Parameter)
                copied = copies_all or total <= _COPIED_PARAMETER_BYTES or not is_parameter
                compared = total <= _ALWAYS_COMPARED_BYTES
                self._tensors[id(tensor)] = _Tensor(name, tensor, copied, compared)

    def changes(self, thorough: bool = False) -> list[StateChange]:
        found = [change for place in self._places if place.changed() for change in place.changes()]
        tensors = (tensor for tensor in self._tensors.values() if tensor.changed(thorough))
        return found + [StateChange(tensor.name, tensor.undo) for tensor in tensors]

    def restore(self, thorough: bool = False) -> list[str]:
        """Undo every change. Returns the names of what had changed."""
        changes = self.changes(thorough)
        for change in changes:
            change.undo()
        return list(dict.fromkeys(change.name for change in changes))


def _reachable(model: torch.nn.Module) -> Iterator[tuple[str, Any]]:
    """Each object that may hold state, once, under its shortest name."""
    seen: dict[int, object] = {}
    waiting: collections.deque[tuple[str, Any, int]] = collections.deque([("", model, 0)])
    while waiting:
        name, value, depth = waiting.popleft()
        if id(value) in seen or isinstance(value, (str, int, float, types.NoneType)):
            continue
        seen[id(value)] = value
        yield name, value
        if isinstance(value, dict):
            waiting.extend((_child(name, key), item, depth) for key, item in value.items())
        elif isinstance(value, (tuple, list, collections.deque)):
            waiting.extend((_child(name, i), item, depth) for i, item in enumerate(value))
        elif isinstance(value, torch.jit.ScriptModule):
            held = [*value.named_children(), *_scripted_attributes(value).items()]
            waiting.extend((_child(name, key), item, depth) for key, item in held)
        elif isinstance(value, torch.nn.Module):
            waiting.append((name, vars(value), depth))
            waiting.extend((_child(name, key), item, depth) for key, item in _shared(type(value)))
        elif depth < _HELPER_DEPTH and _is_helper(value):
            waiting.append((name, vars(value), depth + 1))


def _shared(kind: type) -> Iterator[tuple[str, Any]]:
    """The containers and tensors that a module's class holds for all its instances."""
    for owner in kind.__mro__:
        if owner.__module__.partition(".")[0] != "torch":
            for key, value in vars(owner).items():
                if isinstance(value, (dict, torch.Tensor, *_SEQUENCES)) and not key.startswith(
                    "__"
                ):
                    yield key, value


def _is_helper(value: object) -> bool:
    """Whether it is a plain object such as a cache or a config, and not a logger or a function."""
    if isinstance(value, (type, torch.Tensor)) or not hasattr(value, "__dict__"):
        return False
    package = type(value).__module__.partition(".")[0]
    return package not in _NOT_THE_MODELS or type(value).__name__.endswith("Namespace")


def _child(name: str, key: object) -> str:
    if key in _TABLES:
        return name
    return f"{name}.{key}" if name else str(key)


class _Dict:
    def __init__(self, name: str, live: dict[Any, Any]) -> None:
        self._name, self._live, self._saved = name, live, dict(live)
        # A subclass may refuse to be changed, or do more than was asked.
        self._base: Any = dict
        if isinstance(live, collections.OrderedDict):
            self._base = collections.OrderedDict

    def changed(self) -> bool:
        live, saved = self._live, self._saved
        if not live and not saved:  # Most of a module's tables of hooks.
            return False
        return not (_identical(live, saved) and _identical(live.values(), saved.values()))

    def changes(self) -> list[StateChange]:
        live, saved = self._live, self._saved
        keys = [k for k in {**saved, **live} if live.get(k, _ABSENT) is not saved.get(k, _ABSENT)]
        if not keys:  # Only the order has changed.
            return [StateChange(self._name, functools.partial(self._fill, saved))]
        return [StateChange(_child(self._name, k), functools.partial(self._undo, k)) for k in keys]

    def _undo(self, key: object) -> None:
        items = {**self._live, key: self._saved.get(key, _ABSENT)}
        order = {**self._saved, **items}
        self._fill({k: items[k] for k in order if items.get(k, _ABSENT) is not _ABSENT})

    def _fill(self, items: dict[Any, Any]) -> None:
        self._base.clear(self._live)
        for key, item in items.items():
            self._base.__setitem__(self._live, key, item)


class _Sequence:
    def __init__(self, name: str, live: Any) -> None:
        self._name, self._live, self._saved = name, live, live.copy()

    def changed(self) -> bool:
        if isinstance(self._live, set):
            return bool(self._live != self._saved)
        return not _identical(self._live, self._saved)

    def changes(self) -> list[StateChange]:
        return [StateChange(self._name, self._undo)]

    def _undo(self) -> None:
        self._live.clear()
        if isinstance(self._live, set):
            self._live.update(self._saved)
        else:
            self._live.extend(self._saved)


def _identical(first: Any, second: Any) -> bool:
    return len(first) == len(second) and all(map(operator.is_, first, second))


class _Array:
    def __init__(self, name: str, live: np.ndarray[Any, Any]) -> None:
        self._name, self._live, self._saved = name, live, live.copy()

    def changed(self) -> bool:
        return self._live.tobytes() != self._saved.tobytes()

    def changes(self) -> list[StateChange]:
        return [StateChange(self._name, functools.partial(np.copyto, self._live, self._saved))]


class _Scripted:
    """The attributes of a scripted module, which live in C++."""

    def __init__(self, name: str, module: torch.jit.ScriptModule) -> None:
        self._name, self._module, self._saved = name, module, _scripted_attributes(module)

    def changed(self) -> bool:
        return bool(self.changes())

    def changes(self) -> list[StateChange]:
        found = []
        inner: Any = self._module._c
        for key, saved in self._saved.items():
            live = inner.getattr(key)
            same = live is saved or (isinstance(saved, (int, float)) and live == saved)
            if not same:
                undo = functools.partial(inner.setattr, key, saved)
                found.append(StateChange(_child(self._name, key), undo))
        return found


def _scripted_attributes(module: torch.jit.ScriptModule) -> dict[str, Any]:
    listed = torch._C._jit_debug_module_iterators(module._c)  # type: ignore[attr-defined]
    kinds = (torch.Tensor, int, float, types.NoneType)
    return {key: value for key, value in listed["named_attributes"] if isinstance(value, kinds)}


class _Tensor:
    def __init__(self, name: str, live: torch.Tensor, copied: bool, compared: bool) -> None:
        self.name, self._live, self._compared = name, live, compared
        self._memory = live.data
        self._values = live.data.clone() if copied else None
        self._writes = self._count_writes()

    def changed(self, thorough: bool) -> bool:
        live, memory = self._live, self._memory
        if live.data_ptr() != memory.data_ptr() or live.shape != memory.shape:
            return True
        if live.stride() != memory.stride() or self._count_writes() != self._writes:
            return True
        if self._values is None or not (thorough or self._compared):
            return False
        if torch.equal(memory, self._values) or torch.equal(_bits(memory), _bits(self._values)):
            return False
        self._compared = True
        return True

    def undo(self) -> None:
        if self._values is None and self._count_writes() != self._writes:
            self._writes = self._count_writes()
            raise UsageError(
                f"the model writes to its parameter `{self.name}` as it runs, and is too large "
                "for a copy to be kept, so that parameter has changed. Make the write once, before "
                "the check, and not in `forward`"
            )
        with torch.inference_mode(self._live.is_inference()):
            self._live.data = self._memory
            if self._values is not None and not torch.equal(self._memory, self._values):
                self._memory.copy_(self._values)
        self._writes = self._count_writes()

    def _count_writes(self) -> int:
        return 0 if self._live.is_inference() else self._live._version


def _bits(tensor: torch.Tensor) -> torch.Tensor:
    """The tensor's bytes, in which a NaN equals itself."""
    return tensor.contiguous().view(-1).view(torch.uint8)
