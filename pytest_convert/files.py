"""Writing files and folders so that a reader never sees half of one."""

from __future__ import annotations

import contextlib
import hashlib
import shutil
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path


def _beside(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{uuid.uuid4().hex}.partial")


def write_text(path: Path, text: str) -> None:
    path = path.resolve()
    if path.exists() and not path.is_file():  # A device such as /dev/stdout cannot be replaced.
        path.write_text(text, encoding="utf-8")
        return
    partial = _beside(path)
    try:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace", newline="\n")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextlib.contextmanager
def building(folder: Path) -> Iterator[Path]:
    """Yields an empty folder, which takes the place of `folder` once it is whole."""
    partial, old = _beside(folder), _beside(folder)
    partial.mkdir()
    try:
        yield partial
        with contextlib.suppress(FileNotFoundError):
            folder.rename(old)
        partial.rename(folder)
    finally:
        if old.exists() and not folder.exists():
            old.rename(folder)
        shutil.rmtree(partial, ignore_errors=True)
        shutil.rmtree(old, ignore_errors=True)


def digest(paths: Iterable[Path]) -> str:
    total = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            total.update(str(path.stat().st_size).encode())
            while block := file.read(1 << 20):
                total.update(block)
    return total.hexdigest()
