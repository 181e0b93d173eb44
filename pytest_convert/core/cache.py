"""Conversions, kept under a key of everything that shapes them. Verdicts are never kept.

The cache only saves time: whatever is wrong with it, the conversion is done again. Its folder
may hold users' files too. An entry is known by its record, which lists the files that are ours.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import shutil
import time
import uuid
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_convert.core import files

_RECORD = "entry.json"
_MARK = re.compile(rb'\{"digest": "[0-9a-f]{64}", "note": ')
"""How a record starts, even one that was cut short."""


def key(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Cache:
    root: Path
    limit: int = 4 << 30

    @property
    def empty(self) -> bool:
        return not any(self.root.glob(f"conversions/*/{_RECORD}"))

    def fetch(self, name: str, folder: Path) -> Any:
        """Copy an entry into `folder` and return its note, or None if it is not there whole."""
        entry = self.root / "conversions" / name
        try:
            record = json.loads((entry / _RECORD).read_bytes())
            for file in set(files.listing(entry)) & set(record["files"]):
                (folder / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(entry / file, folder / file)
            if _digest(folder, record["files"]) == record["digest"]:
                _touch(entry)
                return record["note"]
        except (OSError, ValueError, KeyError, TypeError):
            pass
        shutil.rmtree(folder, ignore_errors=True)
        return None

    def store(self, name: str, folder: Path, note: Any) -> None:
        entry = self.root / "conversions" / name
        partial = entry.with_name(f".{uuid.uuid4().hex}.partial")
        with contextlib.suppress(OSError, TypeError):
            names = files.listing(folder)
            partial.mkdir(parents=True)
            try:
                # The record comes first, so that what a killed run leaves is evicted in its turn.
                record = {"digest": _digest(folder, names), "note": note, "files": names}
                (partial / _RECORD).write_text(json.dumps(record))
                shutil.copytree(folder, partial, dirs_exist_ok=True)
                with files.locked(entry.parent):
                    if _is_entry(entry):
                        _drop(entry, names)
                    partial.rename(entry)  # This fails if anything of a user's is there.
                    _touch(entry)
                    self._evict()
            finally:
                shutil.rmtree(partial, ignore_errors=True)

    def _evict(self) -> None:
        """Drop the entries that were used longest ago, down to the limit."""
        total = 0
        entries = filter(_is_entry, (self.root / "conversions").iterdir())
        for entry in sorted(entries, key=lambda path: path.stat().st_mtime_ns, reverse=True):
            record = files.json_or_none(entry / _RECORD) or {}
            present = [name for name in files.listing(entry) if name != _RECORD]
            names = [name for name in present if name in record.get("files", present)]
            total += sum((entry / name).lstat().st_size for name in names)
            if total <= self.limit:
                continue
            # Release 0.2.0 listed no files. There the digest shows that none was added.
            if "files" in record or _digest(entry, names) == record.get("digest"):
                _drop(entry, names)


def _is_entry(path: Path) -> bool:
    try:
        start = (path / _RECORD).read_bytes()
    except OSError:
        return False
    # A power cut can leave the record empty.
    return not path.is_symlink() and (not start or _MARK.match(start) is not None)


def _drop(entry: Path, names: Collection[str]) -> None:
    files.remove(entry, [name for name in files.listing(entry) if name in names])
    (entry / _RECORD).unlink()
    with contextlib.suppress(OSError):
        entry.rmdir()


def _digest(folder: Path, names: Collection[str]) -> str:
    return files.digest(sorted(folder / name for name in names))


def _touch(entry: Path) -> None:
    with contextlib.suppress(OSError):
        os.utime(entry, ns=(time.time_ns(),) * 2)
