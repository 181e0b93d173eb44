"""What the user declared, checked. This file holds the public half and imports nothing heavy."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any

from pytest_convert.errors import UsageError
from pytest_convert.results import Sizes
from pytest_convert.spec.expression import Expression

if TYPE_CHECKING:
    from numpy.random import Generator
    from numpy.typing import NDArray

Make = Callable[["Generator", Sizes, Mapping[str, Any]], Any]


@dataclass(frozen=True)
class Dim:
    """The sizes that a dynamic dim takes, both ends included."""

    low: int
    high: int
    multiple_of: int = 1

    def __post_init__(self) -> None:
        if not all(isinstance(n, Integral) for n in (self.low, self.high, self.multiple_of)):
            raise UsageError(f"{self} must be made of whole numbers")
        if self.low < 0 or self.multiple_of < 1:
            raise UsageError(f"{self} needs low >= 0 and multiple_of >= 1")
        if not self.values:
            raise UsageError(f"{self} is an empty range: give low <= high, with a size between")

    @property
    def values(self) -> range:
        return range(self.low + -self.low % self.multiple_of, self.high + 1, self.multiple_of)


@dataclass(frozen=True)
class Input:
    """One tensor. A string in `shape`, `low` or `high` is a dim, or arithmetic on dims."""

    shape: Sequence[int | str]
    dtype: Any = "float32"
    low: float | str | None = None
    high: float | str | None = None
    make: Make | None = None

    @classmethod
    def lengths(
        cls,
        batch: int | str,
        max: int | str,
        sorted: bool = False,
        *,
        min: int = 1,
        dtype: Any = "int64",
    ) -> Input:
        """The lengths of a padded batch's rows; longest first if `sorted`."""
        rows, longest = Expression.of(batch), Expression.of(max)

        def make(rng: Generator, sizes: Sizes, earlier: Mapping[str, Any]) -> NDArray[Any]:
            lengths = _ragged(rng, (rows(sizes),), min, longest(sizes))
            return lengths[(-lengths).argsort()] if sorted else lengths

        return cls((batch,), dtype, low=min, high=max, make=make)

    @classmethod
    def mask(cls, shape: Sequence[int | str], dtype: Any = "int64", *, min: int = 1) -> Input:
        """A padding mask: each row is at least `min` ones, then zeros."""
        axes = [Expression.of(axis) for axis in shape]

        def make(rng: Generator, sizes: Sizes, earlier: Mapping[str, Any]) -> NDArray[Any]:
            import numpy as np

            *rows, width = (axis(sizes) for axis in axes)
            return np.arange(width) < _ragged(rng, (*rows, 1), min, width)

        return cls(shape, dtype, make=make)


def _ragged(rng: Generator, shape: tuple[int, ...], shortest: int, longest: int) -> NDArray[Any]:
    """Random lengths, with the two ends far more often than chance would give them."""
    shortest = min(shortest, longest)
    lengths = rng.integers(shortest, longest, size=shape, endpoint=True)
    pick = rng.random(shape)
    lengths[pick < 0.2] = longest
    lengths[pick > 0.9] = shortest
    return lengths
