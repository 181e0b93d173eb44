"""Nests: values held in mappings, tuples, lists and dataclasses, to any depth.

A `_Kind` says what a nest's children are, and how one is rebuilt. Everything else is a leaf.
Children come in the order in which torch exports them.

A rebuilt nest has the type of the original, but any mapping becomes a dict: the constructors of
mappings have nothing in common, and torch's legacy exporter hands a model plain dicts too.
"""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

T = TypeVar("T")
Key = str | int
Path = tuple[Key, ...]
"""The keys that lead from the top of a nest to one of its parts."""


class Leaf:
    """The base of a dataclass that stands for one value, and so is no nest."""


def children(value: Any, torch_fields: bool = False) -> list[tuple[Key, Any]] | None:
    """A nest's children with their keys, or None for a leaf.

    With `torch_fields`, the parts of a result such as `topk`'s go by their names, not by number.
    """
    kind = _kind_of(type(value))
    if kind is None:
        return None
    keys = kind.keys(value)
    if torch_fields and type(value).__module__ == "torch.return_types":
        keys = value.__match_args__
    return list(zip(keys, kind.values(value), strict=True))


def rebuilt(value: Any, items: list[Any]) -> Any:
    """A nest like `value`, with `items` for its children."""
    kind = _kind_of(type(value))
    assert kind is not None
    return kind.rebuild(value, items)


def is_dataclass(value: Any) -> bool:
    """Whether it nests as a dataclass. A transformers `ModelOutput` nests as a mapping."""
    return _kind_of(type(value)) is _DATACLASS


def leaves(value: Any, path: Path = (), torch_fields: bool = False) -> Iterator[tuple[Path, Any]]:
    """Each leaf, with its path."""
    found = children(value, torch_fields)
    if found is None:
        yield path, value
        return
    for key, child in found:
        yield from leaves(child, (*path, key), torch_fields)


def mapped(
    value: Any,
    change: Callable[[Path, Any], Any],
    path: Path = (),
    is_leaf: Callable[[Any], bool] = lambda value: False,
) -> Any:
    """The same nest, with `change(path, leaf)` for each leaf. `is_leaf` stops the walk early."""
    found = children(value)
    if found is None or is_leaf(value):
        return change(path, value)
    return rebuilt(value, [mapped(child, change, (*path, key), is_leaf) for key, child in found])


# `find` and `replace` run on every torch op of a watched model, so they build no paths, and
# `replace` spends no call on a leaf.


def find(value: Any, wanted: type[T]) -> list[T]:
    """The leaves of one type."""
    if isinstance(value, wanted):
        return [value]
    found: list[T] = []
    kind = _kind_of(type(value))
    if kind is not None:
        for child in kind.values(value):
            found += find(child, wanted)
    return found


def replace(value: Any, wanted: type[T], change: Callable[[T], Any]) -> Any:
    """The same nest, with each leaf of one type changed."""
    if isinstance(value, wanted):
        return change(value)
    kind = _kind_of(type(value))
    if kind is None:
        return value
    items = []
    for child in kind.values(value):
        if isinstance(child, wanted):
            child = change(child)
        elif _kind_of(type(child)) is not None:
            child = replace(child, wanted, change)
        items.append(child)
    return kind.rebuild(value, items)


@dataclasses.dataclass(frozen=True)
class _Kind:
    """How to take one kind of nest apart, and to put it together again."""

    keys: Callable[[Any], Iterable[Key]]
    values: Callable[[Any], Iterable[Any]]
    rebuild: Callable[[Any, list[Any]], Any]


def _classify(cls: type) -> _Kind | None:
    if issubclass(cls, Leaf):
        return None
    if issubclass(cls, Mapping):
        return _MAPPING
    if dataclasses.is_dataclass(cls):
        return _DATACLASS
    if issubclass(cls, tuple) and hasattr(cls, "_fields"):
        return _NAMED_TUPLE
    if issubclass(cls, (tuple, list)):
        return _SEQUENCE
    return None


_kind_of: Callable[[type], _Kind | None] = functools.cache(_classify)


def _field_names(value: Any) -> list[str]:
    """Those that are set. A field with `init=False` need not be."""
    return [field.name for field in dataclasses.fields(value) if hasattr(value, field.name)]


def _with_fields(value: Any, items: list[Any]) -> Any:
    """A copy with other fields. If no leaf differs it is the object itself, as a config must be."""
    pairs = zip(leaves(value), leaves(items), strict=False)
    if all(old is new for (_, old), (_, new) in pairs):
        return value
    # Not `dataclasses.replace`: `__post_init__` has already had its effect on the fields.
    changed = copy.copy(value)
    for name, item in zip(_field_names(value), items, strict=True):
        object.__setattr__(changed, name, item)
    return changed


_MAPPING = _Kind(
    keys=lambda value: value.keys(),
    values=lambda value: value.values(),
    rebuild=lambda value, items: dict(zip(value.keys(), items, strict=True)),
)
_DATACLASS = _Kind(
    keys=_field_names,
    values=lambda value: [getattr(value, name) for name in _field_names(value)],
    rebuild=_with_fields,
)
_NAMED_TUPLE = _Kind(
    keys=lambda value: value._fields,
    values=iter,
    rebuild=lambda value, items: type(value)(*items),
)
_SEQUENCE = _Kind(
    keys=lambda value: range(len(value)),
    values=iter,
    rebuild=lambda value, items: type(value)(items),
)
