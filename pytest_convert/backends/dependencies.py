"""What a converter's result depends on, as seen from inside its worker.

A converter is somebody else's code, with helper modules and data files that no version number
covers. So the worker notes each file that it read, and a cached conversion holds only while those
are unchanged. What another program reads cannot be seen, so a converter that starts one has no
known dependencies, and is never cached.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pytest_convert.core import files

_STARTS_A_PROGRAM = {"subprocess.Popen", "os.system", "os.exec", "os.posix_spawn", "os.spawn"}
_NO_FILES = ("/proc/", "/sys/", "/dev/")
_LARGEST_READ = 8 << 20
"""A larger file, such as a native library, is known by its size and its time."""


class Watch:
    """It watches until the process ends, which a worker does after one conversion."""

    def __init__(self) -> None:
        self._read: set[str] = set()
        self._written: set[str] = set()
        self._started_a_program = False
        sys.addaudithook(self._see)

    def files(self) -> list[str] | None:
        if self._started_a_program:
            return None
        modules = (getattr(module, "__file__", None) for module in list(sys.modules.values()))
        paths = {path for path in modules if isinstance(path, str)} | self._read - self._written
        return sorted(path for path in paths if _is_a_source(path))

    def _see(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _STARTS_A_PROGRAM:
            self._started_a_program = True
        elif event == "open" and not isinstance(arguments[0], int):
            path, flags = os.path.abspath(os.fsdecode(arguments[0])), arguments[2]
            if flags & (os.O_WRONLY | os.O_RDWR):
                self._written.add(path)
            else:
                self._read.add(path)


def state(paths: Iterable[str]) -> list[object]:
    """Plain data that changes when one of the files does."""
    found: list[object] = []
    for path in map(Path, paths):
        try:
            status = path.stat()
            if status.st_size > _LARGEST_READ:
                found.append([status.st_size, status.st_mtime_ns])
            else:
                found.append(files.digest([path]))
        except OSError:
            found.append(None)
    return found


def _is_a_source(path: str) -> bool:
    """A file that it looked for and did not find counts, since one may appear."""
    return not (path.startswith(_NO_FILES) or ".pyc" in Path(path).suffixes or os.path.isdir(path))
