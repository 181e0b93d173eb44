"""Running one check, and saying how it went."""

import tempfile
import time
from pathlib import Path

from pytest_convert.reports import failures, passes
from tests import engine


def check(toolchain, label, model, **given):
    begun = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        result = engine.check(toolchain, Path(folder), model, opset=17, **given)
    print(f"-- {label}, {time.perf_counter() - begun:.0f} s")
    for name, outcome in result.targets.items():
        if outcome.stage is None:
            print(f"{name} passes: {passes.coverage(outcome)}", *outcome.caveats, sep="\n  ")
    print(failures.summary(result), flush=True)
    return result
