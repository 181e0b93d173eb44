"""Telling whether two cells run the very same model, so that they may share its outputs.

Equal weights and an equal answer on one input do not show that: a model may branch on a size, by a
limit that lies in an attribute, a closure or a global. So all that its Python can reach is walked:
its attributes, its classes, their functions, and whatever those functions name. Data counts by its
value. What cannot be looked into counts by its identity, and so does what an installed library's
function names, which catches a patch to the library without walking all of it.

A needless difference only costs time. Much stays unseen: files, state in C, context variables, and
the settings of a library. Two tests may well differ in just that, so this is only a second guard,
among cells that make the same call and are not told their opset (see `plugin/series.py`).
"""

from __future__ import annotations

import collections
import functools
import gc
import hashlib
import logging
import os
import sys
import types
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from pytest_convert.spec.tensor import digest

_MOST_OBJECTS = 200_000
_PLAIN = (types.NoneType, bool, int, float, complex, str, bytes, range, torch.device)
_HOLDERS = (
    *(tuple, list, set, frozenset, collections.deque, slice, types.MappingProxyType),
    *(types.CellType, types.MethodType, property),
)
"""Types without attributes whose whole state is the objects that they hold."""
_PLACES = (types.GetSetDescriptorType, types.MemberDescriptorType)
"""What a class holds for each slot of its instances."""
_LIBRARIES = {*sys.stdlib_module_names, "pytest_convert", "torch"}


@dataclass(frozen=True)
class Identity:
    digest: str
    pinned: list[object] = field(compare=False, repr=False)
    """What counts by its `id`, which must not be reused while this is compared with others."""


class _Unknown(Exception):
    """The model has state that can change without a sign."""


def of(*parts: object) -> Identity | None:
    """None if they cannot be told from others."""
    environment = {**os.environ, "PYTEST_CURRENT_TEST": ""}
    try:
        return _Walk().over([*parts, environment])
    except Exception:  # Any object may be met, and may raise when it is looked at.
        return None


class _Walk:
    def __init__(self) -> None:
        self._total = hashlib.sha256()
        self._pinned: list[object] = []

    def over(self, parts: Iterable[object]) -> Identity:
        waiting = collections.deque(parts)
        seen: dict[int, tuple[int, object]] = {}
        while waiting:
            value = waiting.popleft()
            if type(value) in _PLAIN:
                self._note(value)
            elif id(value) in seen:
                self._note("again", seen[id(value)][0])
            else:
                seen[id(value)] = len(seen), value
                inside = list(self._inside(value))
                self._note("holds", len(inside))
                waiting += inside
            if len(seen) + len(waiting) > _MOST_OBJECTS:
                raise _Unknown
        return Identity(self._total.hexdigest(), self._pinned)

    def _note(self, *plain: object) -> None:
        self._total.update(ascii(plain).encode())

    def _pin(self, value: object) -> None:
        self._pinned.append(value)
        self._note("is", id(value))

    def _inside(self, value: Any) -> Iterable[object]:
        """Note what a value is by itself, and give what it holds."""
        kind = type(value)
        if issubclass(kind, torch._C.ScriptModule):
            raise _Unknown
        if issubclass(kind, (torch.Tensor, np.ndarray, np.generic)):
            self._pin(kind)
            self._note(_contents(value))
            return [getattr(value, "__dict__", None)]
        if kind is types.FunctionType:
            return self._inside_function(value)
        if issubclass(kind, type):
            return self._inside_class(value)
        if issubclass(kind, types.ModuleType) and not _is_library(vars(value)):
            return [item for item in vars(value).items() if not item[0].startswith("__")]
        if issubclass(kind, dict):
            items = value.items() if kind is collections.OrderedDict else dict.items(value)
            return [kind, getattr(value, "__dict__", None), *(x for item in items for x in item)]
        if kind is weakref.ref:
            return [value()]
        if issubclass(kind, _PLACES):
            return []
        if issubclass(kind, _PLAIN):
            return [kind, repr(value)]
        has_attributes = kind.__dictoffset__ != 0 or hasattr(kind, "__slots__")
        is_open = has_attributes or issubclass(kind, _HOLDERS)
        if is_open and not issubclass(kind, (types.ModuleType, logging.Logger)):
            # Asking for the attributes gives them a dict, and the collector then names them by it.
            return [kind, getattr(value, "__dict__", None), *gc.get_referents(value)]
        self._pin(value)
        return []

    def _inside_class(self, kind: type) -> Iterable[object]:
        module = sys.modules.get(kind.__module__)
        if module is None or not _is_library(vars(module)):
            return [kind.__qualname__, *kind.__bases__, *vars(kind).items()]
        self._pin(kind)
        if module.__name__.partition(".")[0] in sys.stdlib_module_names:
            return []
        return [*kind.__bases__, *vars(kind).values()]

    def _inside_function(self, function: types.FunctionType) -> Iterable[object]:
        self._pin(function.__code__)
        held: list[object] = [function.__closure__, function.__defaults__, function.__kwdefaults__]
        named = _named_by(function)
        if not _is_library(function.__globals__):
            return [*held, vars(function), *named]
        for _, value in named:
            self._pin(value)
        return held


def _named_by(function: types.FunctionType) -> Iterator[tuple[str, object]]:
    """The globals that its code names, and what it names in the modules that it names."""
    names = _names_in(function.__code__)
    modules = [sys.modules[name] for name in names if name in sys.modules]
    spaces = [function.__globals__, *(getattr(module, "__dict__", {}) for module in modules)]
    for space in spaces:  # It grows as further modules are met.
        for name in filter(space.__contains__, names):
            if not issubclass(type(space[name]), types.ModuleType):
                yield name, space[name]
            elif not any(vars(space[name]) is known for known in spaces):
                spaces.append(vars(space[name]))


@functools.lru_cache(maxsize=1 << 12)
def _names_in(code: types.CodeType) -> list[str]:
    """Its strings count too, since `getattr` takes a name as one."""
    names = set(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            names.update(_names_in(constant))
        elif isinstance(constant, str) and constant.isidentifier():
            names.add(constant)
    return sorted(names)


def _is_library(space: dict[str, Any]) -> bool:
    """`space` is a module's globals."""
    package = str(space.get("__name__")).partition(".")[0]
    return package in _LIBRARIES or "-packages" in str(space.get("__file__"))


def _contents(value: Any) -> str:
    if not isinstance(value, torch.Tensor):
        if value.dtype.hasobject:
            raise _Unknown
        return digest([np.asarray(value)])
    if type(value) not in (torch.Tensor, torch.nn.Parameter):
        raise _Unknown
    if value.layout is not torch.strided or value.is_quantized or value.is_meta:
        raise _Unknown
    flat = value.detach().resolve_conj().resolve_neg().cpu().reshape(-1).contiguous()
    layout = value.dtype, value.device, value.shape, value.stride()
    return f"{layout}{digest([flat.view(torch.uint8).numpy()])}"
