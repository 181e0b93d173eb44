"""What a cell is doing right now. Any layer may say so, and `heartbeat.py` shows it."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar

_STEPS: ContextVar[list[str]] = ContextVar("steps")
"""The steps that the watched thread is in, the outermost first."""


@contextlib.contextmanager
def doing(*more: str) -> Iterator[None]:
    steps = _STEPS.get([])
    depth = len(steps)
    steps += more
    try:
        yield
    finally:
        del steps[depth:]


@contextlib.contextmanager
def watched() -> Iterator[Callable[[], list[str]]]:
    """Yields a function that gives this thread's steps, and that any thread may call."""
    steps: list[str] = []
    token = _STEPS.set(steps)
    try:
        yield steps.copy
    finally:
        _STEPS.reset(token)
