"""Folders that we hand to users, who may add files to them or edit ours.

A record in the folder holds the digest of each file that we wrote. Only a file that still has its
digest is ever deleted or replaced. The folder itself stays, so a file that appears in it at any
moment is safe.
"""

from __future__ import annotations

import contextlib
import json
import os
import tempfile
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from pytest_convert.core import files
from pytest_convert.core.errors import UsageError

MANIFEST = "manifest.json"
_RECORD = ".pytest-convert.json"
_STAGING = ".pytest-convert-staging-"


@dataclass(frozen=True)
class Contents:
    """A folder's files, by their paths within it."""

    ours: frozenset[str]
    edited: frozenset[str]
    added: frozenset[str]


@dataclass(frozen=True)
class Folder:
    path: Path
    recognize: Callable[[Path], Collection[str]]
    """Finds our files where there is no record, as in a folder from release 0.2.0."""

    def contents(self) -> Contents:
        present = {name for name in files.listing(self.path) if not name.startswith(_STAGING)}
        plain = {name for name in present if files.is_plain(self.path / name)}
        record = files.json_or_none(self.path / _RECORD)
        if isinstance(record, dict) and isinstance(digests := record.get("files"), dict):
            present.discard(_RECORD)
            written = present & digests.keys()
            ours = {n for n in written & plain if files.digest([self.path / n]) == digests[n]}
        else:
            written = ours = plain & set(self.recognize(self.path))
        return Contents(frozenset(ours), frozenset(written - ours), frozenset(present - written))

    def refuse(self, names: Collection[str]) -> None:
        """Raise a usage error if there are any `names`, which are the user's files in our way."""
        if names:
            first, more = min(names), len(names) - 1
            listed = f"{first} and {more} more" if more else first
            raise UsageError(
                f"{self.path} holds files that this command did not write, or that were edited "
                f"since ({listed}): move them away, or name another folder"
            )

    @contextlib.contextmanager
    def replacing(self) -> Iterator[Path]:
        """Yields an empty folder. Once it is filled, its files take the place of ours."""
        self.path.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=_STAGING, dir=self.path) as scratch:
            staged = Path(scratch, "files")
            staged.mkdir()
            yield staged
            digests = {name: files.digest([staged / name]) for name in files.listing(staged)}
            Path(scratch, _RECORD).write_text(json.dumps({"format": 1, "files": digests}, indent=1))
            with files.locked(self.path):
                self._swap(staged, digests)

    def _swap(self, staged: Path, digests: Mapping[str, str]) -> None:
        contents = self.contents()
        taken = self._in_the_way(digests, contents.ours) | (contents.added & {_RECORD})
        self.refuse(contents.edited | taken)
        # A manifest vouches for the files beside it, so it goes first and comes last. Wherever
        # this is interrupted, the record still covers each file of ours.
        files.remove(self.path, sorted(contents.ours, key=_is_manifest, reverse=True))
        (staged.parent / _RECORD).replace(self.path / _RECORD)
        for name in sorted(digests, key=_is_manifest):
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (staged / name).replace(self.path / name)

    def _in_the_way(self, names: Collection[str], ours: Collection[str]) -> set[str]:
        """What of the user's lies at one of `names`, or where a folder above it must be."""
        taken = {name for name in names if os.path.lexists(self.path / name)}
        for parent in {str(p) for name in names for p in Path(name).parents} - {"."}:
            place = self.path / parent
            if place.is_symlink() or place.is_file():
                taken.add(parent)
        return taken - set(ours)


def _is_manifest(name: str) -> bool:
    return Path(name).name == MANIFEST
