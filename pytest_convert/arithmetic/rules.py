"""How much each kind of arithmetic can be off by.

A rule moves an op's float operands before it runs, its results afterwards, or both. Moving the
operands stands for errors that scale with the terms, which matters where the result cancels.
Arrays are float32 or float64 here, whatever `format` they are stored in.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pytest_convert.arithmetic import Array
from pytest_convert.arithmetic.formats import FORMATS, HALVES, NEGLIGIBLE, Format
from pytest_convert.arithmetic.noise import MARGIN, Noise

_WALK = 0.5
"""Adding n terms one after another loses about this many roundings times the root of n."""
_FUNCTION = 2
"""The roundings by which an approximation such as exp or tanh is off."""
_TILE = 4
"""The side of a tile of results in Winograd's F(4x4, 3x3), the least exact method in common use."""
_TILE_ROUNDINGS = 16
"""With three times the error of a direct sum, this is what a tile's worst corner is off by."""
_DRIFTS_FROM = 256
"""In a shorter sum, errors that all go one way are still within the margin."""


class Rule:
    def before(self, noise: Noise, format: Format, operands: Sequence[Array]) -> list[Array]:
        """The operands to run the op on. One that is not moved is returned itself."""
        return list(operands)

    def after(
        self, noise: Noise, format: Format, operands: Sequence[Array], result: Array
    ) -> Array:
        return noise.move(result, format, format.rounding)


@dataclass(frozen=True)
class Arithmetic(Rule):
    """One rounding: + - * / and a cast. A runtime that fuses ops may leave it out."""

    constant: bool = False
    """Whether a Python number takes part. ONNX keeps many of those in float32."""

    def after(
        self, noise: Noise, format: Format, operands: Sequence[Array], result: Array
    ) -> Array:
        if _is_exact(format, result, *operands):
            return result
        rounding = format.rounding
        if self.constant:
            rounding = max(rounding, FORMATS["float32"].rounding / MARGIN)
        return noise.move(result, format, rounding)


@dataclass(frozen=True)
class Function(Rule):
    """An elementwise function that runtimes approximate."""

    relative: bool = False
    """Whether its error shrinks with its result, as exp's does. Most others are only right to a
    rounding of 1: a sigmoid may give 0 for 1e-9, and log1p(x) may be log(1 + x)."""

    def before(self, noise: Noise, format: Format, operands: Sequence[Array]) -> list[Array]:
        if self.relative:
            return list(operands)
        # A large argument is first reduced to a small range, and that rounds.
        return [_within(noise.move(x, format, format.working_rounding), x) for x in operands]

    def after(
        self, noise: Noise, format: Format, operands: Sequence[Array], result: Array
    ) -> Array:
        error = _FUNCTION * format.working_rounding
        absolute = None if self.relative else error
        return noise.move(result, format, format.rounding + error, absolute, by_place=True)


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
        return moved

    def after(
        self, noise: Noise, format: Format, operands: Sequence[Array], result: Array
    ) -> Array:
        return noise.move(result, format, self._error(format), by_place=True)

    def _walk(self, format: Format) -> float:
        return _WALK * math.sqrt(self.terms) * format.working_rounding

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
        leak = (_TILE_ROUNDINGS * format.working_rounding + 3 * self._walk(format)) * nearby
        return noise.move(result, format, self._error(format), leak, by_place=True)

    def _walk(self, format: Format) -> float:
        """The change of basis adds about as much error as a sum of a few dozen more terms."""
        return _WALK * math.sqrt(self.terms + (_TILE + 2) ** 2) * format.working_rounding


@dataclass(frozen=True)
class Opaque(Product):
    """An op whose inside is not known, such as an FFT or a whole LSTM. It may hold functions."""

    @classmethod
    def of(cls, operands: Sequence[Array]) -> Opaque:
        """It is taken to sum along the longest axis that it is given."""
        return cls(max((size for x in operands for size in x.shape), default=1))

    def before(self, noise: Noise, format: Format, operands: Sequence[Array]) -> list[Array]:
        error = format.rounding + self._walk(format)
        return [noise.move(x, format, error, by_place=True) for x in operands]

    def after(
        self, noise: Noise, format: Format, operands: Sequence[Array], result: Array
    ) -> Array:
        absolute = _FUNCTION * format.working_rounding
        return noise.move(result, format, self._error(format), absolute, by_place=True)


@dataclass(frozen=True)
class Interpolation(Rule):
    """A value between pixels. Its position is rounded, and by more in a larger image."""

    def after(
        self, noise: Noise, format: Format, operands: Sequence[Array], result: Array
    ) -> Array:
        image = operands[0]
        places = tuple(range(2, image.ndim))
        slope = np.ptp(image, places, keepdims=True) / 2
        if slope.shape[:2] != result.shape[:2] or slope.ndim != result.ndim:
            slope = slope.max()
        shift = max(image.shape[2:], default=1) * format.working_rounding / 2
        return noise.move(result, format, 2 * format.rounding, shift * slope, by_place=True)


@dataclass(frozen=True)
class Sum(Rule):
    axes: tuple[int, ...]
    mean: bool = False

    def after(
        self, noise: Noise, format: Format, operands: Sequence[Array], result: Array
    ) -> Array:
        if _is_exact(format, result, operands[0]):
            return result
        terms = _rows(operands[0], self.axes)
        error = _error_of_sum(noise, format, terms).reshape(result.shape)
        if self.mean:
            error = error / terms.shape[-1]
        return noise.move(result, format, format.rounding, error, by_place=True)


@dataclass(frozen=True)
class RunningSum(Rule):
    axis: int

    def after(
        self, noise: Noise, format: Format, operands: Sequence[Array], result: Array
    ) -> Array:
        if _is_exact(format, result, operands[0]):
            return result
        peak = np.maximum.accumulate(np.abs(result), self.axis)
        steps = np.cumsum(np.ones_like(result), self.axis)
        lost = np.abs(np.cumsum(_lost(noise, operands[0], peak), self.axis))
        error = _WALK * format.working_rounding * np.sqrt(steps) * peak + 2 * lost / MARGIN
        return noise.move(result, format, format.rounding, error, by_place=True)


@dataclass(frozen=True)
class Variance(Rule):
    axes: tuple[int, ...]

    def after(
        self, noise: Noise, format: Format, operands: Sequence[Array], result: Array
    ) -> Array:
        rows = _rows(operands[0], self.axes)
        mean = rows.mean(-1, keepdims=True, dtype=np.float64).astype(rows.dtype)
        error = _error_of_sum(noise, format, np.square(rows - mean)) / rows.shape[-1]
        # An error in the mean adds its square, which is all that is left of a constant row.
        error += MARGIN * np.square(_error_of_sum(noise, format, rows) / rows.shape[-1])
        error = error.reshape(result.shape)
        return np.abs(noise.move(result, format, format.rounding, error, by_place=True))


@dataclass(frozen=True)
class Standardize(Rule):
    """(x - mean) / sqrt(variance + epsilon) * scale + bias, in one op."""

    groups: int
    """The operand, flattened, is this many rows that each have their own mean."""
    epsilon: float
    scale: Array | float = 1.0

    def after(
        self, noise: Noise, format: Format, operands: Sequence[Array], result: Array
    ) -> Array:
        if result.shape != operands[0].shape:
            return super().after(noise, format, operands, result)
        rows = operands[0].reshape(self.groups, -1)
        mean = rows.mean(1, dtype=np.float64).astype(rows.dtype)
        variance = rows.var(1, dtype=np.float64).astype(rows.dtype)
        moved_mean = Sum((1,), mean=True).after(noise, format, [rows], mean)
        moved_variance = Variance((1,)).after(noise, format, [rows], variance)
        # A kernel may scale first and subtract the scaled mean, which rounds at the size of x.
        moved_rows = noise.move(rows, format, format.rounding)
        exact = (rows - mean[:, None]) / np.sqrt(variance + self.epsilon)[:, None]
        moved = (moved_rows - moved_mean[:, None]) / np.sqrt(moved_variance + self.epsilon)[:, None]
        error = np.nan_to_num(moved - exact, posinf=0, neginf=0).reshape(result.shape)
        return super().after(noise, format, operands, result + error * self.scale)


@dataclass(frozen=True)
class Softmax(Rule):
    """Its error is that of the sum of exponentials, and of subtracting the largest value."""

    axes: tuple[int, ...]
    logarithm: bool = False

    def before(self, noise: Noise, format: Format, operands: Sequence[Array]) -> list[Array]:
        return [noise.move(x, format, format.rounding) for x in operands]

    def after(
        self, noise: Noise, format: Format, operands: Sequence[Array], result: Array
    ) -> Array:
        shares = np.exp(result) if self.logarithm else result
        ones = shares.sum(self.axes, keepdims=True)
        error = Sum(self.axes).after(noise, format, [shares], ones) - ones
        if self.logarithm:
            return Function().after(noise, format, operands, result + error)
        rounding = format.rounding + _FUNCTION * format.working_rounding
        moved = noise.move(result + error * result, format, rounding, NEGLIGIBLE, by_place=True)
        return np.abs(moved)


@dataclass(frozen=True)
class Quantization(Rule):
    """Integer kernels that are fused round at other places, and may be off by a step."""

    step: float

    def before(self, noise: Noise, format: Format, operands: Sequence[Array]) -> list[Array]:
        moved = noise.move(operands[0], format, 0.0, self.step / MARGIN, by_place=True)
        return [moved, *operands[1:]]

    def after(
        self, noise: Noise, format: Format, operands: Sequence[Array], result: Array
    ) -> Array:
        return result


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
    if terms < _DRIFTS_FROM:
        return 0.0
    rows = _rows(values, (axis,))
    rows = rows[:: max(1, len(rows) // 8)]
    near = np.abs(rows[:, 1:]) * (terms * FORMATS["float32"].rounding)
    return float((np.abs(np.diff(rows)) < near).mean(1).max())


def _error_of_sum(noise: Noise, format: Format, rows: Array) -> Array:
    """The expected error of adding each row up, in the worst order: one term after another."""
    terms = rows.shape[-1]
    peak = np.abs(np.cumsum(rows, -1)).max(-1)
    error = _WALK * math.sqrt(terms) * format.working_rounding * peak
    if terms >= _DRIFTS_FROM:
        error += 2 * np.abs(_lost(noise, rows, peak[:, None]).sum(-1)) / MARGIN
    return np.asarray(error)


def _lost(noise: Noise, terms: Array, total: Array) -> Array:
    """What each term loses when it is added to a total of about that size.

    Varied terms lose and gain by turns. Equal ones all lose the same, and so do tiny ones.
    """
    total = total * noise.random.uniform(1, 4)
    return np.asarray((terms + total) - total - terms)


def _rows(values: Array, axes: Sequence[int]) -> Array:
    """A matrix with a row for each sum along `axes`."""
    terms = math.prod(values.shape[axis] for axis in axes)
    return np.moveaxis(values, axes, range(-len(axes), 0)).reshape(-1, terms)


def _largest_nearby(values: Array, axes: Sequence[int], reach: int) -> Array:
    for axis in axes:
        rows = np.moveaxis(values, axis, 0)
        largest = rows.copy(order="K")
        for step in range(1, reach + 1):
            np.maximum(largest[step:], rows[:-step], out=largest[step:])
            np.maximum(largest[:-step], rows[step:], out=largest[:-step])
        values = np.moveaxis(largest, 0, axis)
    return values


def _within(moved: Array, values: Array) -> Array:
    """Keep moved values on their side of 1, where the domain of acos and its like ends."""
    return np.where((np.abs(values) <= 1) == (np.abs(moved) <= 1), moved, values)


def _is_exact(format: Format, *arrays: Array) -> bool:
    """Whether all are short numbers, such as 0, 3 and 0.5, on which every runtime agrees."""
    # A rounded result ends in a third of its bits all zero only by chance.
    short = min(format.bits, 24) * 2 // 3
    spare = (1 << (24 - short)) - 1
    for array in arrays:
        for part in (array.flat[:8], array):  # Most arrays show at once that they are not.
            single = part.astype(np.float32, copy=False)
            if (single.view(np.int32) & spare).any() or (single != part).any():
                return False
    return True
