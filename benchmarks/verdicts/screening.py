"""Decides, with none of the plugin's code, whether a mutant differs visibly from its original.

Both graphs run in unoptimized ONNX Runtime on the benchmark's own ordinary inputs: six near the
bottom of the declared sizes, and six at the top. A mutant is **visible** if it loads, runs, keeps
its outputs' shapes and dtypes, and on one of those inputs

- a float differs by over 0.5% (in a float16 model, 5%) of its own scale, or
- an integer or a bool differs,

at an element that is away from any tie.

An element's **scale** is the largest magnitude in its column (its index on the last axis) or in its
channel (on axis 1), whichever is less, over the six inputs of that size.

An element is **at a tie** if it moves by half of what is visible when the original's weights and
inputs are jittered by 0.01% (in float16, 0.4%). Each jitter is also applied in reverse, so a
decision with next to no margin flips under one of the two.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import onnx
import onnxruntime as ort
from onnx import numpy_helper

from benchmarks.verdicts.domain import Array, Domain
from benchmarks.verdicts.simulated.interpreter import plain_session

VISIBLE = {"float32": 0.005, "float16": 0.05}
_JITTER = {"float32": 1e-4, "float16": 2.0**-8}
_JITTERS = [(seed, sign) for seed in range(2) for sign in (1, -1)]
_SHARES_OF_RANGE = (0.05, 1.0)
_DRAWS = 6


@dataclass(frozen=True)
class _Probe:
    feeds: Mapping[str, Array]
    outputs: list[Array]
    limits: list[Array]
    """For each output, the difference above which an element is visible."""


def largest_along(magnitudes: Array, axis: int) -> Array:
    """The largest magnitude at each index of one axis, in a shape that broadcasts."""
    others = tuple(other for other in range(magnitudes.ndim) if other != axis % magnitudes.ndim)
    return magnitudes.max(others, keepdims=True)


class Screen:
    def __init__(self, original: onnx.ModelProto, domain: Domain, dtype: str) -> None:
        self._original, self._domain, self._dtype = original, domain, dtype
        self._session = plain_session(original)
        self._probes: dict[float, list[_Probe]] = {}
        self._ties: dict[tuple[float, int], list[Array]] = {}

    @functools.cached_property
    def magnitudes(self) -> list[Array]:
        """Each output's largest magnitude at each element, over the small inputs."""
        return _magnitudes([probe.outputs for probe in self._probes_at(_SHARES_OF_RANGE[0])])

    def is_visible(self, mutant: onnx.ModelProto) -> bool:
        try:
            session = plain_session(mutant)
        except Exception:  # ONNX Runtime's errors share no narrower class.
            return False
        for share in _SHARES_OF_RANGE:
            for draw, probe in enumerate(self._probes_at(share)):
                try:
                    outputs = session.run(None, probe.feeds)
                except Exception:
                    return False
                if _layout(outputs) != _layout(probe.outputs):
                    return False
                moved = _moved(outputs, probe, 1.0)
                if not any(elements.any() for elements in moved):
                    continue
                ties = self._ties_at(share, draw)
                if any((elements & ~tie).any() for elements, tie in zip(moved, ties, strict=True)):
                    return True
        return False

    def _probes_at(self, share: float) -> list[_Probe]:
        if share not in self._probes:
            rng = np.random.default_rng(_SHARES_OF_RANGE.index(share))
            sizes = self._domain.sizes_at(share)
            inputs = [self._domain.draw(rng, sizes, self._dtype) for _ in range(_DRAWS)]
            runs = [self._session.run(None, feeds) for feeds in inputs]
            limits = [
                VISIBLE[self._dtype] * _scale(magnitudes) if output.dtype.kind == "f" else 0
                for output, magnitudes in zip(runs[0], _magnitudes(runs), strict=True)
            ]
            self._probes[share] = [_Probe(*pair, limits) for pair in zip(inputs, runs, strict=True)]
        return self._probes[share]

    def _ties_at(self, share: float, draw: int) -> list[Array]:
        if (share, draw) not in self._ties:
            probe, moves = self._probes_at(share)[draw], []
            for (seed, sign), session in zip(_JITTERS, self._jittered_sessions, strict=True):
                rng = np.random.default_rng([seed, draw])
                feeds = {name: self._jitter(x, rng, sign) for name, x in probe.feeds.items()}
                moves.append(_moved(session.run(None, feeds), probe, 0.5))
            self._ties[share, draw] = [np.any(each, 0) for each in zip(*moves, strict=True)]
        return self._ties[share, draw]

    @functools.cached_property
    def _jittered_sessions(self) -> list[ort.InferenceSession]:
        sessions = []
        for seed, sign in _JITTERS:
            model, rng = onnx.ModelProto(), np.random.default_rng(seed)
            model.CopyFrom(self._original)
            for weight in model.graph.initializer:
                values = self._jitter(numpy_helper.to_array(weight), rng, sign)
                weight.CopyFrom(numpy_helper.from_array(values, weight.name))
            sessions.append(plain_session(model))
        return sessions

    def _jitter(self, values: Array, rng: np.random.Generator, sign: int) -> Array:
        if values.dtype.kind != "f":
            return values
        directions = sign * (2 * rng.integers(2, size=values.shape) - 1)
        return np.asarray(values * (1 + _JITTER[self._dtype] * directions), values.dtype)


def _layout(outputs: list[Array]) -> list[tuple[object, ...]]:
    return [(output.shape, output.dtype) for output in outputs]


def _magnitudes(runs: list[list[Array]]) -> list[Array]:
    stacks = [np.array(each, np.float32) for each in zip(*runs, strict=True)]
    return [np.nan_to_num(np.abs(stack), posinf=0).max(0) for stack in stacks]


def _scale(magnitudes: Array) -> Array:
    if magnitudes.ndim < 2:
        return magnitudes.max()
    return np.minimum(largest_along(magnitudes, -1), largest_along(magnitudes, 1))


def _moved(outputs: list[Array], probe: _Probe, share_of_limit: float) -> list[Array]:
    moved = []
    for output, original, limit in zip(outputs, probe.outputs, probe.limits, strict=True):
        output, original = output.astype(np.float64), original.astype(np.float64)
        with np.errstate(invalid="ignore"):
            is_near = np.abs(output - original) <= share_of_limit * limit
        moved.append(~is_near & np.isfinite(original))
    return moved
