"""The failures of a cell's last run, which its next run tries first."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from pytest_convert.core import cache, files
from pytest_convert.spec.signature import Case


@dataclass(frozen=True)
class Memory:
    path: Path | None

    @classmethod
    def of(cls, root: Path | None, *cell: object) -> Memory:
        return cls(root / "failures" / f"{cache.key(*cell)}.json" if root else None)

    def recall(self) -> list[Case]:
        saved = files.json_or_none(self.path) if self.path else None
        try:
            return [Case.at(dict(sizes), int(seed), int(draw)) for sizes, seed, draw in saved or []]
        except (ValueError, TypeError, OverflowError):
            return []

    def keep(self, cases: Iterable[Case]) -> None:
        if self.path is None:
            return
        saved = [(case.sizes, case.seed, case.draw) for case in cases if case.sample is None]
        with contextlib.suppress(OSError):
            if self.path.exists() and self.path.stat().st_size and not self.recall():
                return  # It holds something else than failures, so it is not ours.
            if saved:
                files.write_text(self.path, json.dumps(saved))
            else:
                self.path.unlink(missing_ok=True)
