"""Importing the frameworks without paying for the garbage collector."""

from __future__ import annotations

import contextlib
import gc
import importlib
import sys
from collections.abc import Iterable, Iterator

_A_FRAMEWORK = 50
"""Modules."""


@contextlib.contextmanager
def uncollected() -> Iterator[None]:
    """A framework's import makes a million objects that last as long as the process.

    The collector would walk them again and again, and in a forked worker copy each of their pages.
    """
    enabled, before = gc.isenabled(), len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) - before >= _A_FRAMEWORK:
            gc.freeze()
        if enabled:
            gc.enable()


def preload(modules: Iterable[str]) -> None:
    with uncollected():
        for module in modules:
            # Whatever needs the module meets the same error later, and reports it.
            with contextlib.suppress(Exception):
                importlib.import_module(module)
