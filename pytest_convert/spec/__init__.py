"""What the user declared, checked. This file holds the public half and imports nothing heavy."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, get_args

from pytest_convert.core import nest
from pytest_convert.core.errors import UsageError, require_known
from pytest_convert.core.plain import is_whole, plain
from pytest_convert.core.results import Sizes
from pytest_convert.spec.expression import Expression

if TYPE_CHECKING:
    from numpy.random import Generator
    from numpy.typing import NDArray

Make = Callable[["Generator", Sizes, Mapping[str, Any]], Any]
Side = Literal["right", "left", "both"]

_SHARE_LONGEST = 0.2
_SHARE_SHORTEST = 0.1
"""The shares of rows that are given each end of their range of lengths, where faults sit."""


@dataclass(frozen=True)
class Dim:
    """The sizes that a dynamic dim takes, both ends included."""

    low: int
    high: int
    multiple_of: int = 1

    def __post_init__(self) -> None:
        for name in ("low", "high", "multiple_of"):
            object.__setattr__(self, name, plain(getattr(self, name)))
        if not all(map(is_whole, (self.low, self.high, self.multiple_of))):
            raise UsageError(f"{self} must be made of whole numbers")
        if self.low < 0 or self.multiple_of < 1:
            raise UsageError(f"{self} needs low >= 0 and multiple_of >= 1")
        if not self.values:
            raise UsageError(f"{self} is an empty range: give low <= high, with a size between")

    @property
    def values(self) -> range:
        return range(self.low + -self.low % self.multiple_of, self.high + 1, self.multiple_of)


@dataclass(frozen=True)
class Input(nest.Leaf):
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
        rows, longest, min = Expression.of(batch), Expression.of(max), _least(min)

        def make(rng: Generator, sizes: Sizes, earlier: Mapping[str, Any]) -> NDArray[Any]:
            lengths = _ragged(rng, (rows(sizes),), min, longest(sizes))
            return lengths[(-lengths).argsort()] if sorted else lengths

        return cls((batch,), dtype, low=min, high=max, make=make)

    @classmethod
    def mask(
        cls, shape: Sequence[int | str], dtype: Any = "int64", *, min: int = 1, side: Side = "right"
    ) -> Input:
        """A padding mask: each row is at least `min` ones, with zeros on that `side` of them.

        With "both", an input is padded on the right, on the left, or on either side row by row.
        """
        require_known("side", [side], get_args(Side))
        shape, min = plain(shape), _least(min)
        if not isinstance(shape, (tuple, list)) or not shape:
            raise UsageError(f'a mask needs a shape such as ("batch", "seq"), not {shape!r}')
        axes = [Expression.of(axis) for axis in shape]

        def make(rng: Generator, sizes: Sizes, earlier: Mapping[str, Any]) -> NDArray[Any]:
            return padding_mask(rng, [axis(sizes) for axis in axes], min, side)

        return cls(shape, dtype, make=make)


def _least(given: object) -> int:
    least: int = plain(given)
    if not is_whole(least) or least < 0:
        raise UsageError(f"`min` must be a whole number, 0 or more, not {given!r}")
    return least


def padding_mask(rng: Generator, shape: Sequence[int], least: int, side: Side) -> NDArray[Any]:
    """True on at least `least` places of each row, along the last axis."""
    import numpy as np

    *rows, width = shape
    mask = np.arange(width) < _ragged(rng, (*rows, 1), least, width)
    if side == "right":
        return mask
    share_on_the_left = 1.0 if side == "left" else rng.choice([0.0, 0.5, 1.0])
    return np.where(rng.random((*rows, 1)) < share_on_the_left, mask[..., ::-1], mask)


def _ragged(rng: Generator, shape: tuple[int, ...], shortest: int, longest: int) -> NDArray[Any]:
    """Random lengths, with the two ends far more often than chance would give them."""
    shortest = min(shortest, longest)
    lengths = rng.integers(shortest, longest, size=shape, endpoint=True)
    pick = rng.random(shape)
    lengths[pick < _SHARE_LONGEST] = longest
    lengths[pick > 1 - _SHARE_SHORTEST] = shortest
    return lengths
