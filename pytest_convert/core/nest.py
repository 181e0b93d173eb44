"""Walking nests of tuples, lists, dicts and dataclasses."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

Path = tuple[str | int, ...]


def leaves(value: Any, path: Path = (), torch_fields: bool = False) -> Iterator[tuple[Path, Any]]:
    """Each leaf with the keys that lead to it, in the order in which torch exports them.

    With `torch_fields`, the parts of a result such as `topk`'s go by their names, not by number.
    """
    items: Any
    if isinstance(value, Mapping):
        items = value.items()
    elif dataclasses.is_dataclass(value):
        items = [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    elif isinstance(value, tuple) and hasattr(value, "_fields"):
        items = zip(value._fields, value, strict=True)
    elif torch_fields and type(value).__module__ == "torch.return_types":
        items = zip(value.__match_args__, value, strict=True)
    elif isinstance(value, (tuple, list)):
        items = enumerate(value)
    else:
        yield path, value
        return
    for key, item in items:
        yield from leaves(item, (*path, key), torch_fields)


def replace(value: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    """The same nest, with each leaf of one type changed."""
    if isinstance(value, kind):
        return change(value)
    if type(value) in (tuple, list):
        return type(value)(replace(item, kind, change) for item in value)
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*(replace(item, kind, change) for item in value))
    if isinstance(value, dict):
        return {key: replace(item, kind, change) for key, item in value.items()}
    return value
