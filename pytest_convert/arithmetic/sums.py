"""The rules for a sum along some axes, and for the ops that are built on one."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pytest_convert.arithmetic import Array
from pytest_convert.arithmetic.formats import NEGLIGIBLE, Format
from pytest_convert.arithmetic.noise import MARGIN, Noise
from pytest_convert.arithmetic.rules import FUNCTION_ROUNDINGS, Function, Rule, is_exact

WALK = 0.5
"""Adding n terms one after another loses about this many roundings times the root of n."""
DRIFTS_FROM = 256
"""The length from which a sum's drift is modelled. In a shorter one the margin covers it."""


@dataclass(frozen=True)
class Sum(Rule):
    axes: tuple[int, ...]
    mean: bool = False
    fused: bool = False
    """Whether it is part of a larger op. A kernel may regroup that, so it is never exact."""

    def after(
        self, noise: Noise, format: Format, operands: Sequence[Array], result: Array
    ) -> Array:
        if not self.fused and is_exact(format, result, operands[0]):
            return result
        terms = rows_of(operands[0], self.axes)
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
        if is_exact(format, result, operands[0]):
            return result
        peak = np.maximum.accumulate(np.abs(result), self.axis)
        steps = np.cumsum(np.ones_like(result), self.axis)
        lost = np.abs(np.cumsum(_lost(noise, operands[0], peak), self.axis))
        error = WALK * format.working_rounding * np.sqrt(steps) * peak + 2 * lost / MARGIN
        return noise.move(result, format, format.rounding, error, by_place=True)


@dataclass(frozen=True)
class Variance(Rule):
    axes: tuple[int, ...]

    def after(
        self, noise: Noise, format: Format, operands: Sequence[Array], result: Array
    ) -> Array:
        rows = rows_of(operands[0], self.axes)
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
    """A softmax, with the errors of summing exponentials and of subtracting the largest value."""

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
        rounding = format.rounding + FUNCTION_ROUNDINGS * format.working_rounding
        moved = noise.move(result + error * result, format, rounding, NEGLIGIBLE, by_place=True)
        return np.abs(moved)


def rows_of(values: Array, axes: Sequence[int]) -> Array:
    """A matrix with a row for each sum along `axes`."""
    terms = math.prod(values.shape[axis] for axis in axes)
    return np.moveaxis(values, axes, range(-len(axes), 0)).reshape(-1, terms)


def _error_of_sum(noise: Noise, format: Format, rows: Array) -> Array:
    """The expected error of adding each row up, in the worst order: one term after another."""
    terms = rows.shape[-1]
    peak = np.abs(np.cumsum(rows, -1)).max(-1)
    error = WALK * math.sqrt(terms) * format.working_rounding * peak
    if terms >= DRIFTS_FROM:
        error += 2 * np.abs(_lost(noise, rows, peak[:, None]).sum(-1)) / MARGIN
    return np.asarray(error)


def _lost(noise: Noise, terms: Array, total: Array) -> Array:
    """What each term loses when it is added to a total of about that size.

    Varied terms lose and gain by turns. Equal ones all lose the same, and so do tiny ones.
    """
    total = total * noise.random.uniform(1, 4)
    return np.asarray((terms + total) - total - terms)
