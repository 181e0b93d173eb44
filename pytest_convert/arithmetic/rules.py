"""How much each kind of arithmetic can be off by. Sums and products have files of their own.

A rule moves an op's float operands before it runs, its results afterwards, or both. Moving the
operands stands for errors that scale with the terms, which matters where the result cancels.
Arrays are float32 or float64 here, whatever `format` they are stored in.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pytest_convert.arithmetic import Array
from pytest_convert.arithmetic.formats import FORMATS, Format
from pytest_convert.arithmetic.noise import MARGIN, Noise

FUNCTION_ROUNDINGS = 2
"""The roundings by which an approximation such as exp or tanh is off."""
_SINGLE_BITS = FORMATS["float32"].bits
_CHECKED_FIRST = 8
"""Most arrays show in their first few values that they are not exact, which saves a full pass."""


class Rule:
    """How one op rounds. By default its operands stay as they are, and its result rounds once."""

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
    """Whether a Python number takes part that float32 rounds. ONNX keeps many in float32."""

    def after(
        self, noise: Noise, format: Format, operands: Sequence[Array], result: Array
    ) -> Array:
        if is_exact(format, result, *operands):
            return result
        rounding = format.rounding
        if self.constant:
            rounding = max(rounding, FORMATS["float32"].rounding / MARGIN)
        return noise.move(result, format, rounding)


@dataclass(frozen=True)
class Cancelling(Rule):
    """An op that rounds at the size of its terms, which may cancel.

    A remainder is x - floor(x / y) * y, and the real part of a complex product is ac - bd.
    """

    def before(self, noise: Noise, format: Format, operands: Sequence[Array]) -> list[Array]:
        if is_exact(format, *operands):
            return list(operands)
        return [noise.move(x, format, format.rounding) for x in operands]

    def after(
        self, noise: Noise, format: Format, operands: Sequence[Array], result: Array
    ) -> Array:
        return Arithmetic().after(noise, format, operands, result)


@dataclass(frozen=True)
class Steps(Rule):
    """Evenly spaced values. Each rounds at the size of the ends, and may be a sum of steps."""

    def after(
        self, noise: Noise, format: Format, operands: Sequence[Array], result: Array
    ) -> Array:
        if is_exact(format, result):
            return result
        roundings = 1 + result.size / 2 / MARGIN
        error = roundings * format.working_rounding * float(np.abs(result).max())
        return noise.move(result, format, format.rounding, error)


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
        error = FUNCTION_ROUNDINGS * format.working_rounding
        absolute = None if self.relative else error
        return noise.move(result, format, format.rounding + error, absolute, by_place=True)


@dataclass(frozen=True)
class Ramp(Function):
    """Softplus. Computed as x + log(1 + exp(-x)), it rounds at the size of x."""

    def after(
        self, noise: Noise, format: Format, operands: Sequence[Array], result: Array
    ) -> Array:
        moved = noise.move(result, format, 0.0, format.working_rounding * np.abs(operands[0]))
        return super().after(noise, format, operands, moved)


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
        shift = max(image.shape[2:], default=1) * format.working_rounding
        return noise.move(result, format, 2 * format.rounding, shift * slope, by_place=True)


@dataclass(frozen=True)
class Quantization(Rule):
    """A rounding to integers. Fused kernels round at other places, and may be off by a step."""

    step: float

    def before(self, noise: Noise, format: Format, operands: Sequence[Array]) -> list[Array]:
        moved = noise.move(operands[0], format, 0.0, self.step / MARGIN, by_place=True)
        return [moved, *operands[1:]]

    def after(
        self, noise: Noise, format: Format, operands: Sequence[Array], result: Array
    ) -> Array:
        return result


def is_exact(format: Format, *arrays: Array) -> bool:
    """Whether all are short numbers, such as 0, 3 and 0.5, on which every runtime agrees."""
    # A rounded result ends in a third of its bits all zero only by chance.
    short = min(format.bits, _SINGLE_BITS) * 2 // 3
    spare = (1 << (_SINGLE_BITS - short)) - 1
    for array in arrays:
        for part in (array.flat[:_CHECKED_FIRST], array):
            single = part.astype(np.float32, copy=False)
            if (single.view(np.int32) & spare).any() or (single != part).any():
                return False
    return True


def _within(moved: Array, values: Array) -> Array:
    """Keep moved values on their side of 1, where the domain of acos and its like ends."""
    return np.where((np.abs(values) <= 1) == (np.abs(moved) <= 1), moved, values)
