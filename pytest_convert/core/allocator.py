"""Keeping glibc's malloc from handing memory back that will be wanted again at once.

By default it maps each large block afresh and unmaps it when it is freed. A model's run and its
export make and drop such blocks all the time, and spend up to a third of their time in page faults.
"""

from __future__ import annotations

import contextlib
import ctypes
import platform
from collections.abc import Iterator

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4
"""The numbers that malloc.h gives these parameters of `mallopt`."""
_REUSING = {_MMAP_MAX: 0, _TRIM_THRESHOLD: (1 << 31) - 1}
_USUAL = {_MMAP_MAX: 1 << 16, _TRIM_THRESHOLD: 64 << 20, _MMAP_THRESHOLD: 32 << 20}
"""The default, and the thresholds at which glibc's own adjusting ends. It cannot be restarted."""
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


@contextlib.contextmanager
def reusing_memory() -> Iterator[None]:
    """What the block frees is kept for it, and goes back to the system at its end."""
    if _GLIBC is None:
        yield
        return
    for parameter, value in _REUSING.items():
        _GLIBC.mallopt(parameter, value)
    try:
        yield
    finally:
        for parameter, value in _USUAL.items():
            _GLIBC.mallopt(parameter, value)
        _GLIBC.malloc_trim(0)
