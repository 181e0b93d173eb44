"""Putting a wrapper in a function's place for a while."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

Around = Callable[..., Any]
"""It gets the original function, and then the arguments of the call."""


@contextlib.contextmanager
def wrapped(owner: object, name: str, around: Around) -> Iterator[None]:
    """Wrap a module's function or a class's method, also for whoever has imported it by name."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return around(original, *args, **kwargs)

    _swap(owner, name, original, wrapper)
    try:
        yield
    finally:
        _swap(owner, name, wrapper, original)


def _swap(owner: object, own_name: str, old: object, new: object) -> None:
    """The rest of torch is left alone, since it knows some of its functions by identity."""
    setattr(owner, own_name, new)
    for path, module in list(sys.modules.items()):
        if isinstance(module, ModuleType) and path.partition(".")[0] != "torch":
            names = vars(module)
            for name in [name for name, value in list(names.items()) if value is old]:
                names[name] = new
