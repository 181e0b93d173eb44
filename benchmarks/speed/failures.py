"""What a failure costs, with its shrinking and diagnosis, over the same cell passing."""

from __future__ import annotations

import contextlib
import statistics
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.speed.timing import ROUNDS
from pytest_convert.backends.paddle import direct_conversion, x2paddle_conversion
from pytest_convert.core.config import Config
from pytest_convert.engine.toolchain import Toolchain


def pairs() -> Iterator[tuple[str, Any, dict[str, Any], dict[str, Any]]]:
    """A model, the arguments that it fails with, and what to add for it to pass."""
    from models_zoo.carn import CarnM
    from tests.cases import CASES

    window, pool = CASES["window_padding_branch"], CASES["avgpool_ceil_divisor"]
    whole_windows = {"assume": lambda sizes: sizes["length"] % 4 == 0}
    yield "a frozen branch", window.build(), window.arguments, whole_windows
    image = {"inputs": {"x": ("batch", 3, "h", "w")}, "kwargs": {"scale": 2}, "opset": 11}
    yield "CARN-M, unrepaired", CarnM(), image, {"repairs": ["depth-to-space"]}
    plain = {"settings": {"paddle": {"onednn": False}}}
    yield "a fault of oneDNN", pool.build(), {**pool.arguments, "opset": 11}, plain


def timed(
    toolchain: Toolchain, folder: Path, model: Any, passes: bool, **given: Any
) -> tuple[float, float]:
    """A cell's seconds, and those of them spent on conversions that the cache did not have."""
    from tests import engine

    converting = []

    def watching(module: Any) -> Any:
        convert = module.convert

        def watched(*arguments: Any) -> Any:
            begun = time.perf_counter()
            try:
                return convert(*arguments)
            finally:
                converting.append(time.perf_counter() - begun)

        return mock.patch.object(module, "convert", watched)

    with watching(x2paddle_conversion), watching(direct_conversion):
        begun = time.perf_counter()
        assert engine.check(toolchain, folder, model, id=uuid.uuid4().hex, **given).ok == passes
        return time.perf_counter() - begun, sum(converting)


def failure(folder: Path) -> None:
    """Start-up is left out, and the first round only fills the cache."""
    with contextlib.closing(Toolchain(Config(cache=folder))) as toolchain:
        for name, model, given, cure in pairs():
            rounds = [
                (
                    *timed(toolchain, folder, model, False, **given),
                    timed(toolchain, folder, model, True, **given, **cure)[0],
                )
                for _ in range(1 + ROUNDS)
            ]
            failing, converting, passing = map(statistics.median, zip(*rounds[1:], strict=True))
            print(
                f"{name}: passes in {passing:.2f} s, fails in {failing:.2f} s "
                f"({failing / passing:.1f}x), of which {converting:.2f} s converting "
                f"({(failing - converting) / passing:.1f}x without)"
            )
