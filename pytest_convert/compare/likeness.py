"""How alike the rows of two arrays are: their cosines, and their signal-to-noise ratios."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from pytest_convert.core.arrays import Array
from pytest_convert.core.results import Loss

_MASKED = -1e4
"""Scores this low may be a mask's fill."""
_FILLS = (_MASKED, -65504.0)
"""Converters to float16 raise a lower fill to one of these."""
_NEAR = 0.01
MOST_DECIBELS = 200.0
"""Stands for no error at all, since a report holds no infinity."""


@dataclass(frozen=True)
class Rows:
    """How an output falls into the rows of a batch."""

    axis: int | None = 0
    """None where it has no batch axis, and so is one row."""
    magnitude: float = 0.0
    """The root mean square of its usual values. A row of one value is measured against it."""
    spread: float = 0.0
    """The usual range of its values along the last axis."""

    @classmethod
    def of(cls, axis: int | None, answers: Iterable[Array]) -> Rows:
        usual = [_unmasked(np.atleast_1d(answer)) for answer in answers if answer.size]
        if not usual:
            return cls(axis)
        magnitude = np.sqrt(np.mean([np.square(answer).mean() for answer in usual]))
        spread = np.mean([np.ptp(answer, axis=-1).mean() for answer in usual])
        return cls(axis, float(magnitude), float(spread))

    def split(self, array: Array) -> list[Array]:
        """Each row, with all its axes."""
        if self.axis is None or self.axis >= array.ndim:
            return [array]
        return np.split(array, array.shape[self.axis], self.axis)

    def flat(self, array: Array) -> Array:
        if self.axis is None or self.axis >= array.ndim:
            return array.reshape(1, -1)
        return np.moveaxis(array, self.axis, 0).reshape(array.shape[self.axis], -1)


@dataclass(frozen=True)
class Likeness:
    """A figure for each row."""

    cosines: Array
    decibels: Array

    @classmethod
    def of(cls, want: Array, got: Array, rows: Rows) -> Likeness:
        """What is not finite is left out, and so is a mask's fill, which would drown the rest."""
        left_out = ~np.isfinite(want) | ~np.isfinite(got) | masked_in_both(want, got)
        want, got = (rows.flat(np.where(left_out, 0, a).astype(np.float64)) for a in (want, got))
        signal, theirs, noise = (np.linalg.norm(a, axis=1) for a in (want, got, want - got))
        with np.errstate(all="ignore"):
            if want.shape[1] > 1:
                cosines = np.nan_to_num((want * got).sum(1) / (signal * theirs))
            else:  # One value has no direction but its sign, so its error stands in for the angle.
                signal = np.maximum(signal, rows.magnitude)
                cosines = signal / np.hypot(signal, noise)
            decibels = np.clip(20 * np.log10(signal / noise), -MOST_DECIBELS, MOST_DECIBELS)
        is_exact = noise == 0
        return cls(
            np.where(is_exact, 1.0, np.minimum(cosines, 1)),
            np.where(is_exact, MOST_DECIBELS, decibels),
        )

    @property
    def worst(self) -> Loss:
        return Loss(float(self.cosines.min()), float(self.decibels.min()))


def masked_in_both(want: Array, got: Array) -> Array:
    """Where both hold a mask's fill. In an array that is all that low, it is no mask."""
    if want.dtype.kind != "f" or not (want > _MASKED / 10).any():
        return np.zeros((), bool)
    is_low = np.asarray((want <= _MASKED) & (got <= _MASKED))
    if not is_low.any():
        return is_low
    alike = [np.isclose(got, fill, rtol=_NEAR) for fill in (want, *_FILLS, -np.inf)]
    return np.asarray(is_low & np.any(alike, axis=0))


def worst(losses: Iterable[Loss | None]) -> Loss | None:
    known = [loss for loss in losses if loss is not None]
    if not known:
        return None
    return Loss(min(loss.cosine for loss in known), min(loss.snr for loss in known))


def _unmasked(values: Array) -> Array:
    values = values.astype(np.float64)
    return np.where(np.isfinite(values) & ~masked_in_both(values, values), values, 0)
