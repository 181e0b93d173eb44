"""The outputs that targets are held to, and how much of them is rounding."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Protocol

from pytest_convert.arithmetic import Variant
from pytest_convert.arithmetic.evaluation import Evaluation, Survey
from pytest_convert.core.arrays import Array, Arrays


class Rejected(Exception):
    """The reference itself cannot run on an input."""


class Reference(Protocol):
    title: str

    @property
    def output_names(self) -> Sequence[str]: ...

    def run(self, arrays: Arrays) -> list[Array]:
        """The outputs. Raises `Rejected`."""

    def identity(self, *more: object) -> Hashable:
        """With `more`, what it shares with only the very same reference. None if there is none."""

    def weights_digest(self) -> str: ...

    def trained(self, arrays: Arrays) -> Arrays:
        """The parameters that a backward pass reaches, by name."""

    def variants(self) -> Variants: ...


class Variants(Protocol):
    """Other legal evaluations of a reference."""

    def survey(self, arrays: Arrays) -> Survey: ...

    def evaluate(self, arrays: Arrays, variant: Variant) -> Evaluation | None:
        """None where the model cannot be run that way."""
