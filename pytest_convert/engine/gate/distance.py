"""How far off one output of a target is, in a form small enough to store.

An element's *error* is its difference from the reference as a share of its own scale, so a column
of scores counts as much as one of boxes. The worst error says how far off the output is. Among
integers one wrong value is as bad as another, so there the share of wrong ones says it.

The *profile* says in what way it is off, so that a second fault shows on top of a far larger one.
The elements are dealt into groups, and each group's errors are summed with fixed, random signs. A
change of any element then moves its group's sum, while the rounding of all the others mostly
cancels: it grows with the root of their number.
"""

from __future__ import annotations

import base64
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pytest_convert.arithmetic import formats
from pytest_convert.compare import tolerance
from pytest_convert.compare.output import Output
from pytest_convert.core.arrays import Array

_GROUPS = 61
"""A prime, which lines up with few axes."""
_DEVIATIONS = 2
"""How far a group's sum may move, in roots of the summed squares of what its elements may."""
_OUTLIER = 6
"""A group that moved this many times as far as most did was not moved by the same rounding."""
_LARGEST = 1e12
"""No error counts as more in a profile, so that its sums stay finite."""
_PACKED = np.dtype("<f4")


@dataclass(frozen=True)
class Distance:
    want: Array
    got: Array
    scale: Array
    floor: Array
    """The difference that passes without its noise being measured."""
    visible: float
    """The least error that always fails, or 0 for integers."""
    holds_indices: bool
    """Whether it may come from a ranking, where a tie can move a value any distance."""

    @classmethod
    def of(cls, judge: Output, want: Array, got: Array) -> Distance:
        """An output of the wrong shape has no element to be held to, and is measured from zero."""
        visible, scale, ranks = 0.0, np.ones(()), judge.survey.ranks
        if want.dtype.kind == "f" and want.size:
            format = formats.coarsest([want.dtype.name, judge.format])
            visible = tolerance.LIMITS[format].cap
            scale = tolerance.cap(want, format) / visible
        floor = judge.floor(want) if want.size else np.zeros(())
        if want.shape != got.shape:
            return cls(np.zeros(got.shape), got, scale.max(), floor.max(), visible, ranks)
        return cls(want, got, scale, floor, visible, ranks)

    @cached_property
    def gap(self) -> Array:
        return tolerance.difference(self.want, self.got)

    @property
    def is_constant(self) -> bool:
        """Whether the target gave one value throughout. However near, that is no milder fault."""
        return _is_constant(self.got) and not _is_constant(self.want)

    @property
    def is_mostly_off(self) -> bool:
        """Whether most elements are visibly off, which no rounding explains."""
        return bool(2 * np.count_nonzero(self.gap > self.visible * self.scale) > self.gap.size)

    def worst(self, noise: Array | float = 0.0) -> float:
        """What is left of the errors where `noise` is excused."""
        if not self.visible:
            excused = np.asarray(noise) > 0 if self.holds_indices else self.gap <= noise
            return float(np.count_nonzero((self.gap > 0) & ~excused) / max(self.gap.size, 1))
        return float((np.fmax(self.gap - noise, 0) / self.scale).max(initial=0))

    @cached_property
    def profile(self) -> Array:
        errors = self._errors * np.where(self.got < self.want, -1, 1)
        signs = np.random.PCG64(0).random_raw(errors.size) % 2 * 2.0 - 1
        return np.asarray(_grouped(errors.ravel() * signs).sum(0))

    def matches(self, profile: Array, noise: Array | float = 0.0, same_setup: bool = False) -> bool:
        """Whether rounding alone could have turned that profile into this one."""
        if profile.shape != self.profile.shape:
            return False
        # A wrong graph's own noise cannot be measured. It is taken to grow with its values.
        each = (self.floor + noise) / self.scale * (1 + self._errors)
        if not self.visible:  # An integer that rounding can flip may become any other.
            each = np.where(noise, self._errors + noise, 0)
        each = _grouped(np.broadcast_to(each, self.gap.shape))
        moved = np.abs(self.profile - profile) - np.abs(profile) * np.finfo(_PACKED).eps
        of_all, of_one = np.sqrt(np.square(each).sum(0)), each.max(0, initial=0)
        if same_setup:  # No new kernel rounds the coarsest element, so a typical one counts.
            of_one = of_all / np.sqrt(np.count_nonzero(each, axis=0).clip(1))
        # Most groups show how much of that allowance the rounding really took.
        taken = moved[of_all > 0] / of_all[of_all > 0]
        share = min(1, _OUTLIER * np.quantile(taken, 0.75)) if taken.size else 1
        return bool((moved <= _DEVIATIONS * np.maximum(share * of_all, of_one)).all())

    def multiple_of(self, profile: Array) -> float:
        """The factor that brings a profile nearest to this one."""
        if profile.shape != self.profile.shape or not profile.any():
            return 1.0
        return float(self.profile @ profile / (profile @ profile))

    @cached_property
    def _errors(self) -> Array:
        """A NaN or an infinity counts as one whole scale here, and `worst` tells it apart."""
        errors = self.gap.astype(np.float64) / self.scale
        return np.where(np.isinf(errors), 1, np.minimum(errors, _LARGEST))


def pack(profile: Array) -> str:
    return base64.b64encode(profile.astype(_PACKED).tobytes()).decode()


def unpack(packed: str) -> Array:
    return np.frombuffer(base64.b64decode(packed, validate=True), _PACKED).astype(np.float64)


def _is_constant(values: Array) -> bool:
    return bool((values == values.ravel()[:1]).all())


def _grouped(values: Array) -> Array:
    """A column for each group."""
    line = values.ravel()
    if line.size <= _GROUPS:
        return line[None]
    return np.pad(line, (0, -line.size % _GROUPS)).reshape(-1, _GROUPS)
