"""Converting numpy's and torch's numbers to Python's own, so that arguments may hold either."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

_MOST_VALUES = 64
"""A longer array is data and is left as it is. A shorter one may be a shape, a range or names."""


def plain(value: Any) -> Any:
    """The same value with each scalar, short array and `torch.Size` in it made plain."""
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    if isinstance(value, tuple):
        return tuple(plain(item) for item in value)
    if hasattr(value, "tolist") and not isinstance(value, type):
        shape = getattr(value, "shape", None)
        if shape == ():
            return value.tolist()
        if shape is not None and len(shape) == 1 and shape[0] <= _MOST_VALUES:
            return tuple(value.tolist())
    return value


def is_whole(value: object) -> bool:
    """Whether a plain value is an integer that numpy can hold. A bool is not."""
    return isinstance(value, int) and not isinstance(value, bool) and abs(value) < 2**63


def is_json(value: object) -> bool:
    """Whether a worker and a report can both hold it."""
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        return False
    return True
