"""Conversions that were meant to be sound, and that a runtime or the export really gets wrong.

A row excuses a failure of values only while float64 shows it: on the very input that failed, the
conversion must be clearly further from the truth than PyTorch is.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

from benchmarks.verdicts.evidence import Errors
from pytest_convert.core.results import Stage

CLEARLY_WORSE = 10
"""How many times PyTorch's error a conversion's must be, for a fault to count as shown."""


@dataclass(frozen=True)
class Fault:
    reason: str
    models: tuple[str, ...]
    dtypes: tuple[str, ...] = ("float32", "float16")
    targets: tuple[str, ...] = ("onnxruntime", "paddle", "sequential", "winograd", "gpu-kernels")
    stage: Stage = Stage.VALUES
    excess: float = CLEARLY_WORSE
    """The least error that it causes, in units of PyTorch's. An overflow's is infinite."""

    def is_shown_by(self, errors: Errors | None) -> bool:
        if self.stage is not Stage.VALUES:
            return True
        return errors is not None and errors.excess >= self.excess


FAULTS = (
    Fault(
        "Paddle with oneDNN gives a quite different loss, and the right one without it",
        ("bce-with-logits",),
        targets=("paddle",),
    ),
    Fault(
        "the export is Log(Sigmoid(x)), which loses digits as |x| grows and ends at infinity",
        ("log-sigmoid", "bce-with-logits"),
    ),
    Fault(
        "ONNX Runtime's STFT of 400 points is off by about 200 times as much as PyTorch's",
        ("stft",),
    ),
    Fault(
        "the export adds `eps` to the power, where PyTorch adds it to the difference",
        ("pairwise-distance",),
        dtypes=("float32",),
    ),
    Fault(
        "the export of the float16 module returns float32",
        ("causal-attention", "cosine-similarity", "pairwise-distance"),
        dtypes=("float16",),
        stage=Stage.DTYPE,
    ),
    Fault(
        "the export of a variance multiplies by the number of terms, which overflows float16",
        ("mean-and-std", "standardized-audio", "speaker-embedding"),
        dtypes=("float16",),
        targets=("onnxruntime", "sequential"),
        excess=math.inf,
    ),
    Fault(
        "the export of a cosine similarity multiplies two squared norms, which overflows float16",
        ("cosine-similarity",),
        dtypes=("float16",),
        targets=("sequential",),
    ),
    Fault(
        "the export keeps attention's scores in float16, where values near 1e3 overflow them",
        ("encoder-layer", "decoder-layer"),
        dtypes=("float16",),
        targets=("sequential",),
        excess=math.inf,
    ),
    Fault(
        "ONNX Runtime's optimizer crashes on the graph, which loads with optimizations off",
        ("encoder-layer",),
        dtypes=("float16",),
        targets=("onnxruntime",),
        stage=Stage.LOAD,
    ),
)


def listed(model: str, dtype: str, target: str) -> list[Fault]:
    return [f for f in FAULTS if model in f.models and dtype in f.dtypes and target in f.targets]


def reason_for(
    model: str, dtype: str, target: str, stage: Stage | None, errors: Errors | None
) -> str | None:
    """Why this failure is right, or `None` if it is a false alarm."""
    for fault in listed(model, dtype, target):
        if stage is fault.stage and fault.is_shown_by(errors):
            return fault.reason
    return None
