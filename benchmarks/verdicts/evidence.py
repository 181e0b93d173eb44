"""Who was nearer the truth on the input that failed: the target, or PyTorch?

The cell is replayed at the failure's seed, sizes and draw, with the target wrapped in a recorder.
The truth is the module in float64 on the recorded input.
"""

from __future__ import annotations

import contextlib
import copy
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from benchmarks.verdicts.domain import Array
from benchmarks.verdicts.harness import Conversion, Harness, replay_options
from benchmarks.verdicts.model import run_module
from benchmarks.verdicts.simulated.interpreter import plain_session
from pytest_convert import UsageError
from pytest_convert.core.results import Outcome


@dataclass(frozen=True)
class Errors:
    """The largest distances from float64 in one output."""

    output: int
    target: float
    pytorch: float
    file: float | None
    """Unoptimized ONNX Runtime's, where that was the reference."""
    largest_value: float
    largest_input: float

    @property
    def excess(self) -> float:
        """The conversion's error in units of PyTorch's, or of one float32 rounding at least."""
        unit = max(self.pytorch, self.largest_value * 2.0**-24, float(np.finfo(np.float32).tiny))
        return max(self.target, self.file or 0) / unit if np.isfinite(unit) else 0.0

    def __str__(self) -> str:
        text = (
            f"against float64, output {self.output} (up to {self.largest_value:.3g}, from inputs "
            f"up to {self.largest_input:.3g}): target off by {self.target:.2e}, "
            f"PyTorch by {self.pytorch:.2e}"
        )
        if self.file is not None:
            text += f", unoptimized ONNX Runtime by {self.file:.2e}"
        return text


def measure(
    harness: Harness, conversion: Conversion, route: str, target: str, failure: Outcome
) -> Errors | None:
    """The errors in the output where the target does worst, or `None` if it gave no answer."""
    recorded = _replay(harness, conversion, route, target, failure)
    if recorded is None:
        return None
    feeds, answers = recorded
    wide = {name: x.astype(np.float64) if x.dtype.kind == "f" else x for name, x in feeds.items()}
    truths = run_module(copy.deepcopy(conversion.module).double(), wide)
    own = run_module(conversion.module, feeds)
    plain = plain_session(onnx.load(conversion.path)).run(None, feeds) if route == "file" else None
    errors = [
        Errors(
            output=index,
            target=_distance(answers[index], truth),
            pytorch=_distance(own[index], truth),
            file=_distance(plain[index], truth) if plain else None,
            largest_value=_largest(truth),
            largest_input=max(map(_largest, feeds.values())),
        )
        for index, truth in enumerate(truths)
    ]
    return max(errors, key=lambda error: (error.excess, error.target))


def _replay(
    harness: Harness, conversion: Conversion, route: str, target: str, failure: Outcome
) -> tuple[dict[str, Array], list[Array]] | None:
    real = harness.toolchain.targets[target]

    class Recorded(real):
        name = "recorded"
        runtime = "benchmarks.verdicts.recorder:Recorder"
        settings = {**real.settings, "runtime": str, "folder": str}

    harness.toolchain.targets[Recorded.name] = Recorded
    with tempfile.TemporaryDirectory() as folder:
        settings = {Recorded.name: {**failure.settings, "runtime": real.runtime, "folder": folder}}
        given = {"settings": settings, "repairs": failure.repairs or "none"}
        # One input alone may not exercise the model, but by then it has been recorded.
        with contextlib.suppress(UsageError):
            harness.check(conversion, route, [Recorded.name], replay_options(failure), **given)
        first = min(Path(folder).glob("*.npz"), default=None)
        return _read(conversion, first) if first else None


def _read(conversion: Conversion, path: Path) -> tuple[dict[str, Array], list[Array]]:
    with np.load(path) as file:
        saved: Mapping[str, Array] = {key.removeprefix("x2paddle_"): file[key] for key in file}
    feeds = {name: saved[name] for name in conversion.model.domain.inputs}
    return feeds, [saved[f"arr_{index}"] for index in range(len(saved) - len(feeds))]


def _distance(values: Array, truth: Array) -> float:
    if values.shape != truth.shape:
        return np.inf
    values, truth = values.astype(np.float64), truth.astype(np.float64)
    differ = (values != truth) & ~(np.isnan(values) & np.isnan(truth))
    gaps = np.abs(values[differ] - truth[differ])
    return float(np.where(np.isnan(gaps), np.inf, gaps).max(initial=0))


def _largest(values: Array) -> float:
    return float(np.abs(values[np.isfinite(values)].astype(np.float64)).max(initial=0))
