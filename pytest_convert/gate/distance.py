"""How far off one output of a target is, in a form small enough to store.

An element's *error* is its difference from the reference as a share of its own scale, so a column
of scores counts as much as one of boxes. The worst error says how far off the output is. The
*profile* says in what way: it holds the worst error of each slice along each axis, and of each of
some groups that are scattered over the output. It is counted in steps, each of which is the least
visible change of an error. A second fault on top of a known one then shows, even where the known
one is far larger.
"""

from __future__ import annotations

import base64
from dataclasses import dataclass

import numpy as np

from pytest_convert.arithmetic import formats
from pytest_convert.compare import tolerance
from pytest_convert.compare.output import Output
from pytest_convert.spec.tensor import Array

_GROUPS = 31
"""A longer axis is folded to this many slices. A prime lines up with few other axes."""
_SAME_WITHIN = 2
"""Steps. One comes from rounding each of two profiles to whole steps."""
_FINEST_STEP = 1e-3
_STEPS_TO_VISIBLE = 4
"""In a coarse format, so that a change of the size that the judge sees is seen here too."""
_PACKED = np.dtype("<u2")


@dataclass(frozen=True)
class Distance:
    gap: Array
    """Each element's absolute difference."""
    scale: Array
    step: float

    @classmethod
    def of(cls, judge: Output, want: Array, got: Array) -> Distance:
        """An output of the wrong shape has no element to be held to, and is measured from zero."""
        step, scale = _FINEST_STEP, np.ones(())
        if want.dtype.kind == "f" and want.size:
            format = formats.coarsest([want.dtype.name, judge.format])
            visible = tolerance.LIMITS[format].cap
            step, scale = (
                max(step, visible / _STEPS_TO_VISIBLE),
                tolerance.cap(want, format) / visible,
            )
        if want.shape != got.shape:
            want, scale = np.zeros(got.shape), np.asarray(scale.max())
        return cls(tolerance.difference(want, got), scale, step)

    def beyond(self, noise: Array) -> Distance:
        """What is left of it where `noise` is excused."""
        with np.errstate(invalid="ignore"):
            return Distance(np.fmax(self.gap - noise, 0), self.scale, self.step)

    def widened(self, noise: Array) -> Distance:
        return Distance(self.gap + noise, self.scale, self.step)

    @property
    def worst(self) -> float:
        return float(self._errors.max(initial=0))

    @property
    def profile(self) -> Array:
        errors = self._errors
        lines = [errors.ravel()]
        if errors.size > _GROUPS and errors.ndim > 1:
            for axis, size in enumerate(errors.shape):
                lines.append(np.moveaxis(errors, axis, 0).reshape(size, -1).max(1))
        # A large error is rounded at its own size, so its steps grow with it.
        steps = np.log1p(np.concatenate([_folded(line) for line in lines])) / self.step
        return np.asarray(np.minimum(steps.round(), np.iinfo(_PACKED).max), np.int64)

    @property
    def _errors(self) -> Array:
        return np.asarray(self.gap.astype(np.float64) / self.scale)


def exceeds(profile: Array, other: Array) -> bool:
    """Whether some part of the first is visibly further off than in the second."""
    return profile.shape != other.shape or bool((profile - other > _SAME_WITHIN).any())


def pack(profile: Array) -> str:
    return base64.b64encode(profile.astype(_PACKED).tobytes()).decode()


def unpack(packed: str) -> Array:
    return np.frombuffer(base64.b64decode(packed, validate=True), _PACKED).astype(np.int64)


def _folded(line: Array) -> Array:
    if line.size <= _GROUPS:
        return line
    return np.asarray(np.pad(line, (0, -line.size % _GROUPS)).reshape(-1, _GROUPS).max(0))
