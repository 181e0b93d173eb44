"""The rules for ops that sum many terms for each result, where the terms are not at hand."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pytest_convert.arithmetic import Array
from pytest_convert.arithmetic.formats import FORMATS, HALVES, Format
from pytest_convert.arithmetic.noise import MARGIN, Noise
from pytest_convert.arithmetic.rules import FUNCTION_ROUNDINGS, Rule
from pytest_convert.arithmetic.sums import DRIFTS_FROM, WALK, rows_of

_MOST_WEIGHTS_MOVED = 1 << 18
"""Larger weights get no noise of their own, which would be slow. That noise matters only when the
best is picked of a few results that are all close to zero."""
_TILE = 4
"""The side of a tile of results in Winograd's F(4x4, 3x3), the least exact method in common use."""
_TILE_ROUNDINGS = 16
_TILE_WALKS = 3
"""A tile's worst corner is off by that many roundings, plus this many errors of a direct sum."""
_SAMPLED_ROWS = 8
"""About this many of an operand's rows are searched for repeats, since all would be slow."""


@dataclass(frozen=True)
class Product(Rule):
    """Each result is a sum of `terms` products: a matrix product, a convolution, a pool."""

    terms: int
    repeats: float = 0.0
    """The share of terms that equal the one before. Their errors add up, and do not cancel."""
    factor: int = 0
    """Which operand is the first factor. A bias may come before it."""

    def before(self, noise: Noise, format: Format, operands: Sequence[Array]) -> list[Array]:
        moved = list(operands)
        if format.name in HALVES:  # A norm or a scale that is folded into weights rounds them.
            moved = [noise.move(x, format, format.rounding) for x in moved]
        moved[self.factor] = noise.move(moved[self.factor], format, self._walk(format))
        # That gives nearly equal weights nearly equal errors, where real sums round apart.
        second = self.factor + 1
        if self.terms > 1 and second < len(moved) and moved[second].size <= _MOST_WEIGHTS_MOVED:
            moved[second] = noise.move(moved[second], format, self._walk(format), by_place=True)
        return moved

    def after(
        self, noise: Noise, format: Format, operands: Sequence[Array], result: Array
    ) -> Array:
        return noise.move(result, format, self._error(format), by_place=True)

    def _walk(self, format: Format) -> float:
        return WALK * math.sqrt(self.terms) * format.working_rounding

    def _error(self, format: Format) -> float:
        # This is the most that the sum can drift, so it needs no margin.
        drift = math.sqrt(self.repeats) * self.terms / 2 * format.working_rounding / MARGIN
        return format.rounding + self._walk(format) + drift


@dataclass(frozen=True)
class TiledProduct(Product):
    """A convolution that may be computed tile by tile in another basis, as by Winograd's method.

    Within a tile, large values leave their error on small ones.
    """

    def after(
        self, noise: Noise, format: Format, operands: Sequence[Array], result: Array
    ) -> Array:
        squares, places = np.square(result), tuple(range(2, result.ndim))
        by_place, by_channel = squares.mean(1, keepdims=True), squares.mean(places, keepdims=True)
        share = np.nan_to_num(by_channel / by_channel.mean(1, keepdims=True))
        nearby = np.sqrt(share) * np.sqrt(_largest_nearby(by_place, places, _TILE - 1))
        leak = (
            _TILE_ROUNDINGS * format.working_rounding + _TILE_WALKS * self._walk(format)
        ) * nearby
        return noise.move(result, format, self._error(format), leak, by_place=True)

    def _walk(self, format: Format) -> float:
        """The change of basis adds about as much error as a sum of a few dozen more terms."""
        return WALK * math.sqrt(self.terms + (_TILE + 2) ** 2) * format.working_rounding


@dataclass(frozen=True)
class Opaque(Product):
    """An op whose inside is not known, such as a whole LSTM. It may hold functions."""

    @classmethod
    def of(cls, operands: Sequence[Array]) -> Opaque:
        """The rule for an op that is taken to sum along the longest axis of its operands."""
        return cls(max((size for x in operands for size in x.shape), default=1))

    def before(self, noise: Noise, format: Format, operands: Sequence[Array]) -> list[Array]:
        error = format.rounding + self._walk(format)
        return [noise.move(x, format, error, by_place=True) for x in operands]

    def after(
        self, noise: Noise, format: Format, operands: Sequence[Array], result: Array
    ) -> Array:
        absolute = FUNCTION_ROUNDINGS * format.working_rounding
        return noise.move(result, format, self._error(format), absolute, by_place=True)


@dataclass(frozen=True)
class Fourier(Product):
    """A discrete Fourier transform of `terms` points, computed as plain sums or as an FFT.

    An FFT's passes mix all the values, with rounded roots of unity. So the largest leaves its error
    on any other, even on an imaginary part that is zero by symmetry.
    """

    axes: tuple[int, ...] = ()
    """The result's axes that one transform spans, with that of the real and imaginary parts."""

    def before(self, noise: Noise, format: Format, operands: Sequence[Array]) -> list[Array]:
        error = format.rounding + self._walk(format)
        return [noise.move(x, format, error, by_place=True) for x in operands]

    def after(
        self, noise: Noise, format: Format, operands: Sequence[Array], result: Array
    ) -> Array:
        passes = math.log2(self.terms)
        largest = np.abs(result).max(self.axes, keepdims=True)
        leak = math.sqrt(passes) * format.working_rounding * largest
        return noise.move(result, format, self._error(format), leak, by_place=True)


def matrix_product(left: Array, right: Array, factor: int = 0) -> Product:
    terms = left.shape[-1]
    repeats = _repeats(right, max(right.ndim - 2, 0))
    if repeats:
        repeats *= _repeats(left, -1)
    return Product(terms, repeats, factor=factor)


def convolution(weight: Array, strides: Sequence[int], transposed: bool, groups: int) -> Product:
    window = math.prod(weight.shape[2:])
    channels = weight.shape[0] // groups if transposed else weight.shape[1]
    repeats = _repeats(weight.reshape(len(weight), -1), -1)
    if min(weight.shape[2:]) > 1 and weight.ndim > 3 and set(strides) <= {1}:
        return TiledProduct(window * channels, repeats)
    return Product(window * channels, repeats)


def _repeats(values: Array, axis: int) -> float:
    """The share of values along an axis that a long sum cannot tell from the one before."""
    terms = values.shape[axis]
    if terms < DRIFTS_FROM:
        return 0.0
    rows = rows_of(values, (axis,))
    rows = rows[:: max(1, len(rows) // _SAMPLED_ROWS)]
    near = np.abs(rows[:, 1:]) * (terms * FORMATS["float32"].rounding)
    return float((np.abs(np.diff(rows)) < near).mean(1).max())


def _largest_nearby(values: Array, axes: Sequence[int], reach: int) -> Array:
    for axis in axes:
        rows = np.moveaxis(values, axis, 0)
        largest = rows.copy(order="K")
        for step in range(1, reach + 1):
            np.maximum(largest[step:], rows[:-step], out=largest[step:])
            np.maximum(largest[:-step], rows[step:], out=largest[:-step])
        values = np.moveaxis(largest, 0, axis)
    return values
