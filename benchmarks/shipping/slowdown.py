"""`pytest-convert try` on two releases of a made-up package, of which one is slower.

Under the slow one, the exporter writes 45 blocks of arithmetic for 30. The extra ones are
multiplied by zero, so the outputs and the gate's counts stay the same, and only the time tells.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.wheels import write_wheel

RUNS = 10
SUITE = """
import torch

try:
    from layers import EXTRA
except ImportError:
    EXTRA = 0

class Model(torch.nn.Module):
    def forward(self, x):
        for _ in range(30):
            x = x.sigmoid().sqrt() + x
        wasted = x
        for _ in range(EXTRA if torch.onnx.is_in_onnx_export() else 0):
            wasted = wasted.sigmoid().sqrt() + wasted
        return x + 0 * wasted

def test_it(convert_roundtrip):
    convert_roundtrip(Model(), inputs={"x": ("batch", 2048)}, dims={"batch": (1, 16)}, examples=3)
"""


def run(toolchain):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "test_it.py").write_text(SUITE)
        write_wheel(folder, 1, "EXTRA = 0")
        write_wheel(folder, 2, "EXTRA = 15")
        alarms = {1: 0, 2: 0}
        for release in [1, 2] * RUNS:
            done = subprocess.run(
                [Path(sys.executable).with_name("pytest-convert"), "try", f"layers=={release}"],
                cwd=folder,
                env={**os.environ, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": scratch},
                capture_output=True,
                text=True,
            )
            alarms[release] += done.returncode == 1 and "slower: " in done.stdout
            print(f"release {release}: {(done.stdout or done.stderr).splitlines()[-1]}", flush=True)
    print(
        f"the slowdown was caught in {alarms[2]} of {RUNS} runs; no change alarmed in {alarms[1]}"
    )
    return alarms == {1: 0, 2: RUNS}
