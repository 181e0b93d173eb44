"""Timing a function."""

from __future__ import annotations

import time
from collections.abc import Callable

_MOST_RUNS = 1000


def durations(run: Callable[[], object], seconds: float) -> list[float]:
    """The seconds that each run took. It is run at least once, and for about that long in all."""
    found: list[float] = []
    end = time.perf_counter() + seconds
    while not found or (time.perf_counter() < end and len(found) < _MOST_RUNS):
        start = time.perf_counter()
        run()
        found.append(time.perf_counter() - start)
    return found
