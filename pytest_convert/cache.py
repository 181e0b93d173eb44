"""Conversions, kept under a key of everything that shapes them. Verdicts are never kept.

The cache only saves time: whatever is wrong with it, the conversion is done again.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shutil
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_convert import files

_RECORD = "entry.json"


def key(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Cache:
    root: Path
    limit: int = 4 << 30

    @property
    def empty(self) -> bool:
        return not any(self.root.glob("conversions/*"))

    def fetch(self, name: str, folder: Path) -> Any:
        """Copy an entry into `folder` and return its note, or None if it is not there whole."""
        entry = self.root / "conversions" / name
        try:
            record = json.loads((entry / _RECORD).read_bytes())
            shutil.copytree(
                entry, folder, copy_function=shutil.copyfile, ignore=lambda *_: [_RECORD]
            )
            folder.chmod(0o755)
            if _digest(folder) == record["digest"]:
                _touch(entry)
                return record["note"]
        except (OSError, ValueError, KeyError, TypeError):
            pass
        shutil.rmtree(folder, ignore_errors=True)
        return None

    def store(self, name: str, folder: Path, note: Any) -> None:
        with contextlib.suppress(OSError):
            with files.building(self.root / "conversions" / name) as entry:
                shutil.copytree(folder, entry, dirs_exist_ok=True)
                (entry / _RECORD).write_text(json.dumps({"digest": _digest(folder), "note": note}))
            _touch(self.root / "conversions" / name)
            self._evict()

    def _evict(self) -> None:
        """Drop the entries that were used longest ago, down to the limit."""
        total = 0
        entries = (self.root / "conversions").iterdir()
        for entry in sorted(entries, key=lambda path: path.stat().st_mtime_ns, reverse=True):
            total += sum(path.stat().st_size for path in entry.rglob("*"))
            if total > self.limit:
                shutil.rmtree(entry, ignore_errors=True)


def _digest(folder: Path) -> str:
    return files.digest(sorted(path for path in folder.rglob("*") if path.is_file()))


def _touch(entry: Path) -> None:
    with contextlib.suppress(OSError):
        os.utime(entry, ns=(time.time_ns(),) * 2)
