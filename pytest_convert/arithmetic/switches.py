"""Watching the ops that can switch a part of a model off, and forcing them the other way.

A *switch* is an op that gives one value for a whole range of floats: a comparison, a rounding, an
argmax, a ReLU or a clamp. Its *position* in a run is the one number that fills its result, or None
if the result holds several. `search/dormant.py` says what this is for.
"""

from __future__ import annotations

import zlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pytest_convert.arithmetic import Array

ONNX_OPS = {
    *("Less", "LessOrEqual", "Greater", "GreaterOrEqual", "ArgMax", "ArgMin", "Max", "Min"),
    *("Relu", "ThresholdedRelu", "HardSigmoid", "Clip", "Round", "Floor", "Ceil", "Sign"),
}
_CHECKED_FIRST = 64
"""Most results show in their first few values that they hold several, which saves a full pass."""


@dataclass(frozen=True)
class Switch:
    op: str
    operands: int
    """A checksum of the floats that it read."""
    position: float | None


class Switchboard:
    """The switches of one run, in order."""

    def __init__(self, flipped: Sequence[int]) -> None:
        self.switches: list[Switch] = []
        self._flipped = flipped

    def pass_through(self, op: str, operands: int, result: Array) -> Array:
        """Note a switch. Returns its result, or another if it is to be flipped."""
        number = len(self.switches)
        self.switches.append(Switch(op, operands, position_of(result)))
        if number in self._flipped:
            return np.asarray(result == 0, result.dtype)
        return result


def checksum(operands: Sequence[Array]) -> int:
    return zlib.crc32(b"".join(operand.tobytes() for operand in operands))


def position_of(result: Array) -> float | None:
    if not result.size:
        return None
    first = result.flat[0]
    for part in (result.flat[:_CHECKED_FIRST], result):
        if (part != first).any():
            return None
    return float(first)
