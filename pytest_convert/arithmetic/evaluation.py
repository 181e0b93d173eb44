"""What watched runs of a model show: its cost and formats, and one legal evaluation's result."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pytest_convert.arithmetic.ranking import Ranking
from pytest_convert.arithmetic.switches import Switch
from pytest_convert.core.arrays import Array

ELEMENT = 20
"""Writing one element takes about as long as this many multiply-adds in a matrix product."""


@dataclass(frozen=True)
class Survey:
    """What one watched run shows about a model."""

    work: float
    """Multiply-adds, or their equivalent."""
    steps: int
    coarsest: str
    """The least precise format that it computes in."""
    decides: bool
    """Whether it compares, rounds or ranks floats, so that a little noise can change much."""
    ranks: bool
    """Whether it sorts anything, or takes a top k."""
    has_idle_switch: bool
    """Whether some switch gave nothing but one number, and so may keep a part of the model off."""
    landmarks: frozenset[int] = frozenset()
    """The whole numbers that a module compares tensors with. A graph shows its own."""
    numbers: frozenset[int] = frozenset()
    """Those in a module's code, which it may compare sizes with."""


@dataclass(frozen=True)
class Evaluation:
    outputs: list[Array]
    rankings: Sequence[Ranking] = ()
    overflowed: bool = False
    """Whether a value on the way was too large for its 16-bit float."""
    switches: Sequence[Switch] = ()
    overflows: Sequence[str] = ()
    """In a graph, the values that were too large for float16, the likeliest to do harm first."""
