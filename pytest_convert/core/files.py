"""Files and folders: written so that a reader never sees half of one, and read back."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import sys
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from pytest_convert.core.errors import SetupError, UsageError


def write_text(path: Path, text: str) -> None:
    content = text.encode(errors="backslashreplace")
    if is_stream(path):
        _append(path, content)
        return
    path = Path(os.path.realpath(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def is_stream(path: Path) -> bool:
    """Whether it is a device, a pipe, or an open file such as /dev/stdout and /dev/fd/3.

    Such a thing is added to and never replaced, even where a shell has pointed it at a file.
    """
    if not path.exists() or path.is_dir():
        return False
    if not path.is_file() or _standard_stream(path):
        return True
    return os.path.realpath(path.parent) == os.path.realpath("/dev/fd")


def _standard_stream(path: Path) -> int | None:
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):  # It may be closed.
            if os.path.samestat(path.stat(), os.fstat(descriptor)):
                return descriptor
    return None


def _append(path: Path, content: bytes) -> None:
    # Through the descriptor where we print to it too, or later prints would overwrite this.
    descriptor = _standard_stream(path)
    sys.stdout.flush()
    with open(descriptor or path, "ab", closefd=descriptor is None) as stream:
        stream.write(content)


def listing(folder: Path) -> list[str]:
    """The path within `folder` of all that is not a folder. Links are listed, and not followed."""
    found = []
    for parent, folders, others in os.walk(folder):
        links = [name for name in folders if Path(parent, name).is_symlink()]
        found += [str(Path(parent, name).relative_to(folder)) for name in (*others, *links)]
    return sorted(found)


def matching(folder: Path, pattern: str) -> set[str]:
    return {name for name in listing(folder) if re.fullmatch(pattern, name)}


def is_plain(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def remove(folder: Path, names: Iterable[str]) -> None:
    """Delete these files of `folder`, and the folders within it that this leaves empty."""
    for name in names:
        (folder / name).unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            for parent in Path(name).parents[:-1]:
                (folder / parent).rmdir()


def require_room(folder: Path) -> None:
    """On a full disk tools fail, and some cut their weights short without a word."""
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
    """Keep other runs out of a folder. Windows cannot lock one, so there nothing waits."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def json_or_none(path: Path) -> Any:
    """What a file holds, or None if it is absent or is not JSON."""
    try:
        with path.open("rb") as file:
            # Somebody's weights are not read whole to learn that they are no JSON.
            start = file.read(256).strip(b"\0\t\n\r \xef\xbb\xbf\xfe\xff")
        return json.loads(path.read_bytes()) if start.startswith((b"{", b"[")) else None
    except (OSError, ValueError, RecursionError):
        return None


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
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is truncated or is not JSON ({error}): restore it") from None
    if not isinstance(saved, dict) or not isinstance(saved.get("format"), int):
        raise UsageError(f"{path} is not a {kind}: it has no format version")
    if saved["format"] > newest:
        raise UsageError(
            f"{path} has the newer format {saved['format']}, and this release reads up to "
            f"{newest}: upgrade pytest-convert"
        )
    return saved
