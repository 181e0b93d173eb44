"""Files and folders: written so that a reader never sees half of one, and read back."""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import json
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pytest_convert.errors import SetupError, UsageError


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


def require_room(folder: Path) -> None:
    """On a full disk tools fail, and Paddle cuts its weights short without a word."""
    try:
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(os.urandom(1 << 18))
    except OSError as error:
        raise SetupError(
            f"cannot write in {folder} ({error.strerror}): free some space, or point TMPDIR at "
            "a disk with room for a few copies of the model"
        ) from None


def digest(paths: Iterable[Path]) -> str:
    total = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            total.update(str(path.stat().st_size).encode())
            while block := file.read(1 << 20):
                total.update(block)
    return total.hexdigest()


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def read_json(path: Path, kind: str, newest: int) -> dict[str, Any]:
    """A file of ours that has been through users' editors, merges and uploads."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read the {kind} {path}: {error.strerror}") from None
    if re.search(rb"^(<{7}|={7}|>{7})", content, re.MULTILINE):
        raise UsageError(f"{path} has merge conflict markers: take either side, then update it")
    try:
        saved = json.loads(content)
    except ValueError as error:
        raise UsageError(f"{path} is truncated or is not JSON ({error}): restore it") from None
    if not isinstance(saved, dict) or not isinstance(saved.get("format"), int):
        raise UsageError(f"{path} is not a {kind}: it has no format version")
    if saved["format"] > newest:
        raise UsageError(
            f"{path} has the newer format {saved['format']}, and this release reads up to "
            f"{newest}: upgrade pytest-convert"
        )
    return saved
