"""How a cell, and a whole run, differ from their baseline."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from pytest_convert.core.word import Word


class ChangeKind(Word):
    """How a cell differs from its baseline."""

    BROKE = "broke"
    WORSE = "worse"
    ALTERED = "altered"
    NEW_FAILURE = "new failure"
    NEEDS_REPAIR = "needs repair"
    REFERENCE_MOVED = "reference moved"
    MISSING = "missing"
    WEAKER = "weaker"
    HEAVIER = "heavier"
    FIXED = "fixed"
    BETTER = "better"
    MOVED = "moved"
    NOT_COMPARED = "reference not compared"
    NEW = "new"

    @property
    def regression(self) -> bool:
        """Whether it fails the run."""
        return self not in (
            ChangeKind.FIXED,
            ChangeKind.BETTER,
            ChangeKind.MOVED,
            ChangeKind.NOT_COMPARED,
            ChangeKind.NEW,
        )

    @property
    def fails_its_test(self) -> bool:
        """A weaker check and a heavier graph fail the run, but say nothing of the outputs."""
        return self.regression and self not in (ChangeKind.WEAKER, ChangeKind.HEAVIER)


@dataclass(frozen=True)
class Change:
    kind: ChangeKind
    target: str | None
    text: str


@dataclass(frozen=True)
class CellChange:
    """A change, with the id and name of the cell that it is in."""

    id: str
    name: str | None
    kind: ChangeKind
    target: str | None
    text: str


@dataclass(frozen=True)
class GateSummary:
    """How a whole run differs from its baseline."""

    versions: Mapping[str, tuple[str | None, str | None]]
    """The packages whose versions changed, each with the baseline's version and this run's."""
    changes: tuple[CellChange, ...]
    regressions: int
    compared: int
    """How many of the baseline's cells ran."""
    not_run: int
    incomplete: int = 0
    """How many of the compared cells lack, in the baseline, something that the gate compares."""
    targets_not_run: tuple[str, ...] = ()
