"""The outputs that targets are held to, and how much of them is rounding."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from pytest_convert.arithmetic import Variant
from pytest_convert.arithmetic.ranking import Ranking
from pytest_convert.arithmetic.switches import Switch
from pytest_convert.spec.tensor import Array, Arrays

ELEMENT = 20
"""Writing one element takes about as long as this many multiply-adds in a matrix product."""


class Rejected(Exception):
    """The reference itself cannot run on an input."""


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


class Reference(Protocol):
    title: str

    @property
    def output_names(self) -> Sequence[str]: ...

    def run(self, arrays: Arrays) -> list[Array]:
        """The outputs. Raises `Rejected`."""

    def weights_digest(self) -> str: ...

    def trained(self, arrays: Arrays) -> Arrays:
        """The parameters that a backward pass reaches, by name."""

    def variants(self) -> Variants: ...


class Variants(Protocol):
    """Other legal evaluations of a reference."""

    def survey(self, arrays: Arrays) -> Survey: ...

    def evaluate(self, arrays: Arrays, variant: Variant) -> Evaluation | None:
        """None where the model cannot be run that way."""
