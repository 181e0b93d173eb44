"""The inputs that a model is declared for, and the benchmark's own way of drawing them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pytest_convert import Dim, Input

Array = NDArray[Any]
Sizes = Mapping[str, int]
Shape = tuple[int | str, ...]


def _sized(shape: Shape, sizes: Sizes) -> tuple[int, ...]:
    return tuple(sizes[axis] if isinstance(axis, str) else axis for axis in shape)


@dataclass(frozen=True)
class Floats:
    """Values in the model's own dtype: standard normal, or uniform between two bounds."""

    shape: Shape
    bounds: tuple[float, float] | None = None

    def declared(self, dtype: str) -> Input:
        low, high = self.bounds or (None, None)
        return Input(self.shape, dtype=dtype, low=low, high=high)

    def draw(self, rng: np.random.Generator, sizes: Sizes, dtype: str) -> Array:
        shape = _sized(self.shape, sizes)
        if self.bounds is None:
            return rng.standard_normal(shape, dtype=np.float32).astype(dtype)
        return rng.uniform(*self.bounds, shape).astype(dtype)


@dataclass(frozen=True)
class Ids:
    """Integers from 0 to `count` - 1."""

    shape: Shape
    count: int

    def declared(self, dtype: str) -> Input:
        return Input(self.shape, dtype="int64", low=0, high=self.count - 1)

    def draw(self, rng: np.random.Generator, sizes: Sizes, dtype: str) -> Array:
        return rng.integers(self.count, size=_sized(self.shape, sizes))


@dataclass(frozen=True)
class Mask:
    """Rows of at least one 1, padded with 0 on the right."""

    shape: Shape

    def declared(self, dtype: str) -> Input:
        return Input.mask(self.shape)

    def draw(self, rng: np.random.Generator, sizes: Sizes, dtype: str) -> Array:
        rows, length = _sized(self.shape, sizes)
        lengths = rng.integers(1, length, size=(rows, 1), endpoint=True)
        return (np.arange(length) < lengths).astype(np.int64)


@dataclass(frozen=True)
class Domain:
    inputs: Mapping[str, Floats | Ids | Mask]
    dims: Mapping[str, range] = field(default_factory=dict)
    examples: int | None = None
    """How many inputs a sound conversion gets. `None` leaves that to the plugin's budget."""

    def declared(self, dtype: str) -> dict[str, Any]:
        """The `inputs` and `dims` of a fixture call."""
        return {
            "inputs": {name: kind.declared(dtype) for name, kind in self.inputs.items()},
            "dims": {
                name: Dim(sizes[0], sizes[-1], multiple_of=sizes.step)
                for name, sizes in self.dims.items()
            },
        }

    @property
    def dynamic_axes(self) -> dict[str, dict[int, str]]:
        return {
            name: {index: axis for index, axis in enumerate(kind.shape) if isinstance(axis, str)}
            for name, kind in self.inputs.items()
        }

    def sizes_at(self, share: float) -> Sizes:
        """Each dim at that share of its range, but never at its lowest size, which may be 1."""
        return {
            name: sizes[max(1, round(share * (len(sizes) - 1)))]
            for name, sizes in self.dims.items()
        }

    def draw(self, rng: np.random.Generator, sizes: Sizes, dtype: str) -> dict[str, Array]:
        return {name: kind.draw(rng, sizes, dtype) for name, kind in self.inputs.items()}


def between(low: int, high: int, step: int = 1) -> range:
    """The sizes of a dim, with both ends."""
    return range(low, high + 1, step)
