"""The outputs that targets are held to, and how much of them is rounding."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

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
    """The least precise float type that it computes in."""
    decides: bool
    """Whether it compares, rounds or ranks anything."""


@dataclass(frozen=True)
class Alternative:
    """The outputs with each close decision pushed one way or the other."""

    outputs: Sequence[Array]
    tied: bool = False
    """Whether only the order of exact ties changed, which PyTorch leaves unspecified."""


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

    def precise(self, arrays: Arrays) -> list[Array] | None:
        """The outputs computed in float64, if the model can do that."""

    def perturbed(self, arrays: Arrays, number: int) -> list[Array] | None:
        """The outputs with each intermediate value moved by about one rounding error."""

    def alternatives(self, arrays: Arrays) -> Iterator[Alternative]: ...
