"""A Python worker's side of a call.

The function that a call names takes the arrays and the JSON arguments, and returns a `Reply`.
"""

from __future__ import annotations

import importlib
import sys
from typing import Any

from pytest_convert.core.arrays import Array

Reply = tuple[Any, list[Array]]
_LONGEST_CHAIN = 8


def answer(request: Any, arrays: list[Array]) -> Reply:
    try:
        function = getattr(importlib.import_module(request["module"]), request["function"])
        value, arrays = function(arrays, **request["arguments"])
    except BaseException as error:  # Some converters report a failure with exit(0).
        sys.stdout.flush()
        return {"errors": _chain(error)}, []
    return {"value": value}, arrays


def _chain(error: BaseException | None) -> list[tuple[str, str]]:
    """The error and those behind it, since a tool may hide a cause behind a message of its own."""
    chain: list[tuple[str, str]] = []
    while error is not None and len(chain) < _LONGEST_CHAIN:
        chain.append((type(error).__name__, str(error)))
        error = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    return chain
