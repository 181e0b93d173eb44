"""Where a report may be written: over nothing, or over an earlier one of its kind."""

from __future__ import annotations

import itertools
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from pytest_convert.core import files, parsing
from pytest_convert.core.errors import UsageError


@dataclass(frozen=True)
class FileKind:
    title: str
    wrote: Callable[[Path], bool]
    """Whether a file's content shows that it is one of these."""

    def require_free(self, path: Path) -> Path:
        """Return `path`, or raise a usage error if writing there would destroy a user's file."""
        try:
            if files.is_stream(path):
                return path
            # Writing goes to the real path, and "absent/../file" does not exist until then.
            real = parsing.writable_file(Path(os.path.realpath(path)))
            if real.exists() and not self._is_replaceable(real):
                raise UsageError(
                    f"{path} is not {self.title} that pytest-convert wrote, so it is left as it "
                    "is: name another file, or delete it"
                )
        except OSError as error:
            raise UsageError(f"cannot write {path}: {error.strerror}") from None
        return path

    def _is_replaceable(self, path: Path) -> bool:
        return path.is_file() and (path.stat().st_size == 0 or self.wrote(path))

    def write(self, path: Path, text: str) -> None:
        files.write_text(self.require_free(path), text)


def require_distinct(paths: Mapping[str, Path | None]) -> None:
    """Raise a usage error if two options name one file. The files need not exist yet."""
    places = {option: os.path.realpath(path) for option, path in paths.items() if path}
    for first, second in itertools.combinations(places, 2):
        path = paths[first]
        if path and places[first] == places[second] and not files.is_stream(path):
            raise UsageError(f"{first} and {second} both name {path}: give each its own file")
