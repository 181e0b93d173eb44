"""The criteria that `compare` takes, for a conversion that is meant to lose something.

They only hold what the user stated. `compare/lossy.py` and `compare/unordered.py` apply them.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any

from pytest_convert.core.errors import UsageError
from pytest_convert.core.plain import is_whole, plain

_NEAR_TIE = 0.02
"""Rounding to 8 bits moves a score by well under this share of its row's range."""


@dataclass(frozen=True)
class Cosine:
    """Each row points the way that the reference's does, with at least this cosine."""

    at_least: float

    def __post_init__(self) -> None:
        _require(self, "at_least", "above 0 and at most 1", lambda number: 0 < number <= 1)

    def __repr__(self) -> str:
        return f"Cosine({self.at_least})"


@dataclass(frozen=True)
class SNR:
    """In each row, the reference's values are this many decibels above the error."""

    decibels: float

    def __post_init__(self) -> None:
        _require(self, "decibels", "above 0", lambda number: number > 0)

    def __repr__(self) -> str:
        return f"SNR({self.decibels})"


@dataclass(frozen=True)
class TopK:
    """The `k` highest scores along the last axis are in the same places, in any order.

    Scores that the reference has within `ties` of each other, as a share of their row's range, may
    stand in for each other.
    """

    k: int
    _: KW_ONLY
    ties: float = _NEAR_TIE

    def __post_init__(self) -> None:
        _require(self, "k", "that is whole and above 0", lambda k: is_whole(k) and k > 0)
        _require(self, "ties", "from 0 to below 1", lambda share: 0 <= share < 1)

    def __repr__(self) -> str:
        if self.ties == _NEAR_TIE:
            return f"TopK({self.k})"
        return f"TopK({self.k}, ties={self.ties})"


@dataclass(frozen=True, kw_only=True)
class Unordered:
    """The same detections, in any order. All the outputs that have it are reordered together."""

    atol: float | None = None
    rtol: float | None = None
    """Left out, the matched rows are held to the calibrated tolerance."""
    optional: Callable[[Any], object] | None = None
    """Says of a row whether it may be missing on either side, as one near a threshold may."""
    axis: int | None = None
    """The one along which the detections lie. Those before it are the batch."""

    def __post_init__(self) -> None:
        for name in ("atol", "rtol"):
            if getattr(self, name) is not None:
                _require(self, name, "that is 0 or more", lambda number: number >= 0)
        if self.axis is not None:
            _require(self, "axis", "that is whole, and 0 or more", lambda n: is_whole(n) and n >= 0)
        if self.optional is not None and not callable(self.optional):
            raise UsageError(f"`optional` must be a function of a row, not {self.optional!r:.80}")

    @property
    def is_lossy(self) -> bool:
        return (self.atol, self.rtol, self.optional) != (None, None, None)

    def __repr__(self) -> str:
        stated = {name: value for name, value in vars(self).items() if value is not None}
        return f"Unordered({', '.join(f'{name}={spelled(v)}' for name, v in stated.items())})"


Criterion = Cosine | SNR | TopK | Unordered | Callable[[Any, Any], object]
KINDS = (Cosine, SNR, TopK, Unordered)


def is_criterion(value: object) -> bool:
    return isinstance(value, KINDS) or (callable(value) and not isinstance(value, type))


def spelled(value: object) -> str:
    """How a criterion is written. A function goes by its name, which is the same in every run."""
    if callable(value):
        return str(getattr(value, "__name__", type(value).__name__))
    return repr(value)


def _require(criterion: object, name: str, words: str, holds: Callable[[Any], bool]) -> None:
    number = plain(getattr(criterion, name))
    is_number = is_whole(number) or (isinstance(number, float) and math.isfinite(number))
    if not is_number or not holds(number):
        kind = type(criterion).__name__
        raise UsageError(f"`{name}` of {kind} must be a number {words}, not {number!r:.80}")
    object.__setattr__(criterion, name, number)
