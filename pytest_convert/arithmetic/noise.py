"""Moving values as rounding would, but several times as far.

A run in which every op's result is moved so shows how far rounding can carry each output, through
whatever comes later: a norm that magnifies it, a threshold that it flips, a pool that averages it.

Real rounding depends on the value alone. Equal values get equal errors, which stay equal and do
not average out: a blank image is the common case. So the noise here is a hash of the value's bits.
A sum may be taken in another order at each place, and so also gets noise that depends on the place.
That parts equal values. Rounding can also make close values equal, so some runs do that instead.
"""

from __future__ import annotations

import math
import random

import numpy as np

from pytest_convert.arithmetic import Array, Variant
from pytest_convert.arithmetic.formats import Format

MARGIN = 8
"""How many times the expected error each op is given. Another runtime's error is one draw among
millions, and the noise must cover the largest of them within a few dozen runs."""
SCOUT_MARGIN = 32 * MARGIN
"""The margin of a scout: a run whose noise is so large that what it cannot move is out of reach."""
_BLEND = 0.7
"""About the root of a half, so that the sum of two draws is spread as widely as one."""
_SHARED = 0.5
"""The share of an op's noise that all its values have in common, as from a rounded constant."""


class Noise:
    """The seeded noise of one run."""

    def __init__(self, variant: Variant) -> None:
        self.random = random.Random(variant.seed)
        self._places = np.random.Generator(np.random.SFC64(variant.seed))
        self._scout, self._merges = variant.scout, variant.merges
        self._margin = SCOUT_MARGIN * variant.scout if variant.scout else MARGIN

    def move(
        self,
        values: Array,
        format: Format,
        relative: float,
        absolute: Array | float | None = None,
        by_place: bool = False,
    ) -> Array:
        """`values`, moved by `relative` times themselves and by `absolute`, times the margin."""
        with np.errstate(all="ignore"):
            start = _coarse(values, relative * abs(self._margin)) if self._merges else values
            moved = np.abs(start) * relative
            if absolute is not None:
                moved += absolute
            if format.smallest_step:
                moved += (values != 0) * np.float32(format.smallest_step / 2)
            moved *= self._draw(start, by_place)
            moved += start
            # Infinities stay as they are, and so does a mask's fill at the end of the range.
            if -format.largest <= moved.min() and moved.max() <= format.largest:
                return np.asarray(moved)
            return np.where(np.abs(moved) <= format.largest, moved, values)

    def _draw(self, values: Array, by_place: bool) -> Array:
        """For each value, a number of about the margin's size and of either sign."""
        if self._merges:
            draw = self._by_value(values)
        elif self._scout:
            # Noise by value would not be mirrored, since the two runs' values soon differ.
            draw = self._by_place(values)
        elif by_place:
            draw = self._by_value(values)
            draw += self._by_place(values)
            draw *= _BLEND
        else:
            draw = self._by_value(values)
        draw += self.random.uniform(-_SHARED, _SHARED)
        draw *= self._margin
        return draw

    def _by_value(self, values: Array) -> Array:
        """A number from -1 to 1 for each value, hashed from its bits."""
        multiplier = np.int32(self.random.randrange(-(2**31), 2**31) | 1)
        hashed = values.astype(np.float32, copy=False).view(np.int32) * multiplier
        hashed += np.int32(self.random.randrange(-(2**31), 2**31))
        return np.asarray(np.multiply(hashed, 2.0**-31, dtype=np.float32))

    def _by_place(self, values: Array) -> Array:
        """A random number from -1 to 1 for each place."""
        draw = self._places.random(values.shape, np.float32)
        draw *= 2
        draw -= 1
        return draw


def _coarse(values: Array, share: float) -> Array:
    """Values rounded to steps of about that share of themselves."""
    if not share:
        return values
    fraction, exponent = np.frexp(values)
    steps = 2.0 ** -math.floor(math.log2(share))
    return np.asarray(np.ldexp(np.round(fraction * steps) / steps, exponent))
