"""Holding parsed JSON to a shape, and naming the place where it departs from it.

In a shape, a dict is an object with at least those keys, a list is an array of its one element, a
tuple is an array of exactly those elements, and a set is a choice of words.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

_WORDS = {str: "text", int: "a whole number", float: "a number", list: "a list", dict: "an object"}
_LARGEST = 1 << 63
"""No size or count is larger, and a plot cannot scale what a float does not hold."""


@dataclass(frozen=True)
class OrNull:
    shape: object


class Newer(OrNull):
    """A key that older files do not have."""


@dataclass(frozen=True)
class ByName:
    """An object with any keys, whose values all have one shape."""

    shape: object


def faults(value: Any, shape: object, place: str) -> Iterator[str]:
    if isinstance(shape, OrNull):
        if value is not None:
            yield from faults(value, shape.shape, place)
    elif isinstance(shape, type):
        if not _is_a(value, shape):
            yield f"{place} is not {_WORDS[shape]}"
    elif isinstance(shape, set):
        if not isinstance(value, str) or value not in shape:
            yield f"{place} is not one of {', '.join(sorted(shape))}"
    elif isinstance(shape, (dict, ByName)):
        yield from faults(value, dict, place)
        parts = shape if isinstance(shape, dict) else dict.fromkeys(value, shape.shape)
        for key, part in parts.items():
            inner = f"{place}.{key}" if place else key
            if key not in value and not isinstance(part, Newer):
                yield f"{inner} is missing"
            yield from faults(value.get(key), part, inner)
    elif isinstance(shape, (list, tuple)):
        yield from faults(value, list, place)
        if isinstance(shape, tuple) and len(value) != len(shape):
            yield f"{place} does not have {len(shape)} entries"
        for index, entry in enumerate(value):
            part = shape[index] if isinstance(shape, tuple) else shape[0]
            yield from faults(entry, part, f"{place}[{index}]")


def _is_a(value: object, kind: type) -> bool:
    if isinstance(value, int):
        return kind in (int, float) and abs(value) <= _LARGEST
    if isinstance(value, float):
        return kind is float and math.isfinite(value)
    return isinstance(value, kind)
