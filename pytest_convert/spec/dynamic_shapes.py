"""Reading `dynamic_shapes`: a nest like the arguments, with each tensor's axes in its place."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from pytest_convert.core.errors import UsageError, require_known
from pytest_convert.core.plain import is_whole, plain
from pytest_convert.spec.expression import Expression
from pytest_convert.spec.hints import Hints
from pytest_convert.spec.tensor import Tensor


@dataclass(frozen=True)
class DynamicShapes:
    given: Any = None
    """What torch is given for the user's own call."""
    entries: Mapping[str, Any] = field(default_factory=dict)
    """Its entry for each tensor, by name."""
    tensors: Mapping[str, Tensor] = field(default_factory=dict)
    """The tensors that it gives dynamic axes."""
    hints: Hints = field(default_factory=Hints)


def read(given: Any, bound: inspect.BoundArguments, constants: Sequence[str]) -> DynamicShapes:
    """Read the user's `dynamic_shapes` against the arguments of `forward`.

    `bound` has a `Tensor` for each tensor. `constants` are arguments that `given` may omit.
    """
    arguments = dict(bound.arguments)
    if isinstance(given, Mapping):
        for name, parameter in bound.signature.parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD and name not in given:
                arguments |= arguments.pop(name, {})
        require_known("argument in `dynamic_shapes`", given, arguments)
        pairs = list(_pairs(arguments, given))
    elif isinstance(given, (tuple, list)):
        values = [value for name, value in arguments.items() if name not in constants]
        if len(given) != len(values):
            values = list(arguments.values())
        pairs = list(_pairs(values, given))
    else:
        raise UsageError(f"`dynamic_shapes` must be a dict or a tuple, not {given!r:.80}")

    axes = [
        (tensor, index, dim)
        for tensor, entry in pairs
        if not tensor.stated
        for index, dim in _axes(tensor, entry).items()
    ]
    names = {dim for *_, dim in axes if isinstance(dim, str)}
    reader, tensors = _Reader(names), dict[str, Tensor]()
    for tensor, index, dim in axes:
        if (axis := reader.axis(f"{tensor.name}_{index}", dim)) is not None:
            before = tensors.get(tensor.name, tensor).axes
            tensors[tensor.name] = replace(
                tensor, axes=(*before[:index], axis, *before[index + 1 :])
            )
    hints = Hints(reader.least, reader.most, frozenset(reader.unnamed), frozenset(reader.optional))
    return DynamicShapes(given, {tensor.name: entry for tensor, entry in pairs}, tensors, hints)


def _pairs(value: Any, entry: Any) -> Iterator[tuple[Tensor, Any]]:
    """Each tensor in `value`, with the part of `entry` that lies in the same place."""
    if entry is None:
        return
    if isinstance(value, Tensor):
        yield value, entry
    elif isinstance(value, Mapping):
        if not isinstance(entry, Mapping) or not entry.keys() <= value.keys():
            raise UsageError(f"`dynamic_shapes` has {entry!r:.80} for a dict of {list(value)}")
        for key in entry:
            yield from _pairs(value[key], entry[key])
    elif isinstance(value, (tuple, list)):
        if not isinstance(entry, (tuple, list)) or len(entry) != len(value):
            raise UsageError(
                f"`dynamic_shapes` has {entry!r:.80} where the arguments have a tuple or list of "
                f"{len(value)}: give one entry for each. `*args` counts as one tuple"
            )
        for item, own in zip(value, entry, strict=True):
            yield from _pairs(item, own)


def _axes(tensor: Tensor, entry: Any) -> dict[int, Any]:
    rank = len(tensor.axes)
    if isinstance(entry, (tuple, list)) and len(entry) == rank:
        return dict(enumerate(plain(entry)))
    if isinstance(entry, Mapping) and all(is_whole(i) and 0 <= i < rank for i in plain(entry)):
        return dict(plain(entry))
    raise UsageError(
        f"`dynamic_shapes` has {entry!r:.80} for input {tensor.name!r}, which has {rank} axes: "
        "give a dict from axes to dims, or a tuple with an entry for each axis"
    )


class _Reader:
    """Turns torch's ways of writing an axis into expressions, and collects what else they say."""

    def __init__(self, names: set[str]) -> None:
        self._names = names
        self.least: dict[str, int] = {}
        self.most: dict[str, int] = {}
        self.unnamed: set[str] = set()
        self.optional: set[str] = set()

    def axis(self, default_name: str, dim: Any) -> Expression | None:
        """None for a static axis."""
        if dim is None or isinstance(dim, int):
            return None
        if isinstance(dim, str) and dim:
            return self._named(dim)
        if type(dim).__name__ == "_DimHint":  # Dim.AUTO, Dim.DYNAMIC or Dim.STATIC.
            kind = getattr(dim, "type", dim).name
            if kind == "STATIC":
                return None
            self.unnamed.add(default_name)
            if kind == "AUTO":
                self.optional.add(default_name)
            self._limit(default_name, dim)
            return Expression.dim(default_name)
        if type(dim).__module__ != "torch.export.dynamic_shapes" or not hasattr(dim, "min"):
            raise UsageError(
                f"`dynamic_shapes` cannot take {dim!r:.80} for an axis: give a name, "
                "a torch.export.Dim or None"
            )
        root = getattr(dim, "root", dim)
        self._limit(root.__name__, root)
        # A derived dim is called by its formula, such as "2*b + 1".
        return Expression.dim(dim.__name__) if root is dim else Expression.of(dim.__name__)

    def _named(self, text: str) -> Expression:
        """A dim, or a formula of other dims: to torch "past+seq" is a name, but it means a sum."""
        with contextlib.suppress(UsageError):
            formula = Expression.of(text)
            if formula.dims and set(formula.dims) <= self._names:
                return formula
        return Expression.dim(text)

    def _limit(self, name: str, dim: Any) -> None:
        for limits, end in ((self.least, "min"), (self.most, "max")):
            if is_whole(size := plain(getattr(dim, end, None))):
                limits[name] = size
