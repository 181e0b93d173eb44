"""How many of the models that ONNX Runtime gets right pass in Paddle too."""

from __future__ import annotations

import collections
import tempfile
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import torch

from pytest_convert import Stage
from pytest_convert.core.errors import describe
from pytest_convert.engine.toolchain import Toolchain
from tests import engine

Cell = tuple[str, Callable[[], tuple[torch.nn.Module, dict[str, Any]]]]
_LEAST_PASSED = 0.97
_INPUTS = 8


def run(toolchain: Toolchain, title: str, cells: Iterable[Cell]) -> bool:
    counts: collections.Counter[str] = collections.Counter()
    for name, build in cells:
        with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.manual_seed(0)
            try:
                model, given = build()
                given = {
                    "opset": 17,
                    "repairs": ["direct", "no-onednn"],
                    "examples": _INPUTS,
                    **given,
                }
                result = engine.check(toolchain, Path(scratch), model, **given)
            except Exception as error:
                print(f"  {name} is left out: {describe(error)[:150]}", flush=True)
                continue
        runtime, paddle = result.targets["onnxruntime"], result.targets["paddle"]
        if runtime.stage:
            print(f"  {name} is left out, at stage {runtime.stage}", flush=True)
            continue
        verdict = "passed"
        if paddle.stage:
            verdict = (
                "refused" if paddle.stage in (Stage.CONVERT, Stage.LOAD, Stage.RUN) else "wrong"
            )
            print(f"  {name} is {verdict} at {paddle.sizes}: {paddle.cause}", flush=True)
        elif paddle.settings:
            verdict = "passed without oneDNN"
            print(f"  {name} {verdict}", flush=True)
        counts[verdict] += 1
    print(f"{title}: {dict(counts)}, of {counts.total()}")
    return counts["refused"] <= (1 - _LEAST_PASSED) * counts.total() and not counts["wrong"]
