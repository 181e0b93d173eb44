"""A record of the reference's own outputs: a torch upgrade moves both sides of a parity check."""

from __future__ import annotations

import base64
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pytest_convert.compare.judge import Comparator
from pytest_convert.core.arrays import Array
from pytest_convert.reference.oracle import Oracle
from pytest_convert.spec.signature import Case
from pytest_convert.spec.tensor import at, digest

_KEPT = 128
"""How many values of each output are kept."""


def take(oracle: Oracle) -> dict[str, Any]:
    runs = [expected for expected in map(oracle.expected, _cases(oracle)) if expected]
    return {
        "weights": oracle.reference.weights_digest()[:16],
        "inputs": digest(array for run in runs for array in run.arrays.values()),
        "names": list(oracle.reference.output_names),
        "outputs": [[_pack(output) for output in run.outputs[_skipped(run) :]] for run in runs],
    }


def incomparable(before: Mapping[str, Any], now: Mapping[str, Any]) -> str | None:
    """Which of the reference's weights and inputs changed, if either did."""
    return next((part for part in ("weights", "inputs") if before.get(part) != now[part]), None)


def moved(oracle: Oracle, before: Mapping[str, Any]) -> str | None:
    """How the outputs differ from the recorded ones, judged as a target's would be."""
    verdicts = {}
    for case, saved in zip(_cases(oracle), before["outputs"], strict=False):
        if expected := oracle.expected(case):
            order = order_of(before.get("names") or (), oracle.reference.output_names)
            packed = [saved[index] for index in order] if len(order) == len(saved) else saved
            skipped = _skipped(expected)
            now = [*expected.outputs[skipped:], *[np.zeros(0)] * len(packed)]
            recorded = [_unpack(*pair) for pair in zip(packed, now, strict=False)]
            verdicts[case] = expected.judge([*expected.outputs[:skipped], *recorded])
    held = any(verdict.ok for verdict in verdicts.values())
    for case, verdict in verdicts.items():
        if not verdict.ok and not (verdict.undecided and held):
            return f"the baseline's {verdict.cause}{at(case.sizes)}"
    return None


def order_of(recorded: Sequence[str], names: Sequence[str]) -> list[int]:
    """Where each output is among the recorded ones: by name if all are there, else by position."""
    if sorted(recorded) == sorted(names) and len(set(names)) == len(names):
        return [recorded.index(name) for name in names]
    return list(range(len(recorded)))


def _cases(oracle: Oracle) -> list[Case]:
    signature, space = oracle.signature, oracle.signature.space
    largest = next(space.around(space.highest), None) if oracle.generates else None
    return list(dict.fromkeys([signature.example, *([Case.at(largest)] if largest else [])]))


def _skipped(run: Comparator) -> int:
    """How many outputs come before the last step's. That step has felt all the others."""
    return sum(judge.step != run.judges[-1].step for judge in run.judges)


def _places(size: int) -> list[int]:
    # A prime stride, so that the places do not line up with any axis.
    return sorted({i * 2_654_435_761 % size for i in range(min(size, _KEPT))} | {size - 1} - {-1})


def _pack(output: Array) -> str:
    values = base64.b64encode(output.ravel()[_places(output.size)].tobytes()).decode()
    return f"{output.dtype.str} {'x'.join(map(str, output.shape))} {values}"


def _unpack(packed: str, now: Array) -> Array:
    """Today's output, with the recorded values in their places."""
    dtype, axes, values = packed.split(" ")
    shape = tuple(int(size) for size in axes.split("x") if size)
    output = now.astype(dtype, order="C") if now.shape == shape else np.zeros(shape, dtype)
    output.reshape(-1)[_places(output.size)] = np.frombuffer(base64.b64decode(values), dtype)
    return output
