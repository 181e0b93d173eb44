"""The verdict on one target's answer to one input."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from pytest_convert.core.arrays import Array
from pytest_convert.core.errors import FATAL, NO_SUSPECTS, StageError, Suspects
from pytest_convert.core.results import ErrorKind, Loss, Stage


@dataclass(frozen=True)
class Verdict:
    stage: Stage | None = None
    """Where it failed; None for a pass."""
    cause: str = ""
    error: float = 0.0
    used: float = 0.0
    """The largest error as a share of its tolerance."""
    output: int | None = None
    kind: ErrorKind | None = None
    """Set where the target gave no outputs."""
    suspects: Suspects = NO_SUSPECTS
    loss: Loss | None = None
    """That of the worst row, where a criterion judged it."""
    overflowed: bool = False
    """Whether it is the graph that fails, in any runtime that really computes in float16."""
    undecided: Mapping[int, Array] = field(default_factory=dict, compare=False, repr=False)
    """Set where nothing is wrong for certain: by output, the elements that differ visibly, but by
    no more than legal evaluations of the model differ from each other."""

    @classmethod
    def of(cls, error: StageError) -> Verdict:
        return cls(error.stage, error.cause, kind=error.kind, suspects=error.suspects)

    @property
    def died(self) -> bool:
        return self.kind in FATAL

    @property
    def hung(self) -> bool:
        return self.kind is ErrorKind.TIMED_OUT

    @property
    def ok(self) -> bool:
        return self.stage is None

    @property
    def wrong(self) -> bool:
        return not self.ok and not self.undecided
