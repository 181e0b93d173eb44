"""Parsed JSON as dataclasses, and back. Users edit and merge our files, so errors name the key.

A `place` is the path of a value within its file, as in `$.cells[3].opset`.
"""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Annotated, Any, TypeVar, overload

import msgspec

T = TypeVar("T")

_LARGEST = 2**63 - 1
Whole = Annotated[int, msgspec.Meta(ge=-_LARGEST, le=_LARGEST)]
"""An integer that numpy, `range` and a float can all hold."""
Finite = Annotated[float, msgspec.Meta(gt=-1.79e308, lt=1.79e308)]


class Damaged(ValueError):
    """A value is not what its place in the file calls for."""

    def __init__(self, place: str, problem: str) -> None:
        key = place.removeprefix("$").removeprefix(".")
        super().__init__(f"{key}: {problem}" if key else problem)


@overload
def convert(saved: object, kind: type[T], place: str = "$") -> T: ...
@overload
def convert(saved: object, kind: object, place: str = "$") -> Any: ...
def convert(saved: object, kind: Any, place: str = "$") -> Any:
    """`saved` as a value of type `kind`. A field that is left out gets its default."""
    try:
        return msgspec.convert(saved, kind, dec_hook=_decode)
    except msgspec.ValidationError as error:
        # msgspec gives the path only as the end of its message.
        problem, *path = re.split(r" - at `\$([^`]*)`$", str(error))
        raise Damaged(place + "".join(path), problem) from None
    except UnicodeEncodeError as error:
        raise Damaged(place, f"{error.object!a} is not valid Unicode") from None
    except SystemError as error:
        # msgspec 0.19 does not check whether an integer fits in a float.
        if not isinstance(error.__cause__, OverflowError):
            raise
        raise Damaged(place, "Number out of range") from None


def plain(value: object) -> Any:
    """`value` as dicts, lists, strings and numbers."""
    # msgspec would leave out each field that `convert` gave its default.
    return json.loads(json.dumps(value, default=_encode))


def require_keys(saved: Mapping[str, Any], keys: Iterable[str], place: str) -> None:
    """Raise for the first of `keys` that is absent, where `convert` would use a default."""
    for key in keys:
        if key not in saved:
            raise Damaged(f"{place}.{key}", "it is missing")


def require_complete(value: object, saved: Any, optional: Collection[str], place: str) -> None:
    """Raise if a number in `value` is out of range, or if `saved` left out one of its fields.

    `value` is what `convert` made of `saved`. Fields named in `optional` may be left out.
    """
    if dataclasses.is_dataclass(value):
        names = [f.name for f in dataclasses.fields(value)]
        require_keys(saved, (name for name in names if name not in optional), place)
        for name in names:
            if name in saved:
                require_complete(getattr(value, name), saved[name], optional, f"{place}.{name}")
    elif isinstance(value, dict):
        for key, item in value.items():
            require_complete(item, saved[key], optional, f"{place}.{key}")
    elif isinstance(value, (list, tuple)):
        for index, item in enumerate(value):
            require_complete(item, saved[index], optional, f"{place}[{index}]")
    elif isinstance(value, float):
        convert(value, Finite, place)
    elif isinstance(value, int) and not isinstance(value, bool):
        convert(value, Whole, place)


def _decode(kind: type, saved: object) -> object:
    """The types that msgspec lacks: `range`, and classes that have `from_json` and `to_json`."""
    if kind is range:
        first, last, step = convert(saved, tuple[Whole, Whole, Whole])
        if not 0 <= first <= last < _LARGEST or step < 1:
            raise ValueError("Expected a first value, a last value and a step")
        return range(first, last + 1, step)
    if hasattr(kind, "from_json"):
        return kind.from_json(saved)
    raise TypeError("It does not belong in this file")


def _encode(value: Any) -> object:
    if isinstance(value, range):
        return [value[0], value[-1], value.step]
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value.to_json()
