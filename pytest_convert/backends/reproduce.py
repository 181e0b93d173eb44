"""Shows the fault that case.json describes.

`python reproduce.py` exits 1 while the fault lasts, and 2 if it cannot tell, as when it needs
CUDA and cannot use it. runtime.py runs the model, and this file judges the outputs.
"""

import json
import os
import re
import runpy
import sys
from pathlib import Path
from typing import NoReturn

import numpy as np

HERE = Path(__file__).resolve().parent
Ran = set[tuple[str, bool]]
"""Each op that ran in a session on an accelerator, and whether it ran there."""
NO_WORK = re.compile("memcpy|shadow_|feed|fetch|shape|full|fill_constant", re.IGNORECASE)
"""The ops that only transfer a tensor, read its shape or make a constant."""


def cannot_tell(reason: str) -> NoReturn:
    print(f"CANNOT TELL: {reason}", file=sys.stderr)
    sys.exit(2)


def main() -> None:
    case = json.loads((HERE / "case.json").read_bytes())
    inputs, expected, allowed = (
        list(np.load(HERE / f"{name}.npz").values()) for name in ("inputs", "expected", "allowed")
    )
    os.environ.update(ORT_DISABLE_TELEMETRY="1", NVIDIA_TF32_OVERRIDE="0")
    ran: Ran = set()
    run, accelerator = runpy.run_path(str(HERE / "runtime.py"))["run"], case["accelerator"]
    outputs = run(case, dict(zip(case["inputs"], inputs, strict=True)), ran, cannot_tell)
    on_gpu = sorted(op for op, gpu in ran if gpu and not NO_WORK.match(op))
    if accelerator:
        print(f"On {accelerator['title']}:", ", ".join(on_gpu) or "nothing")
        others = sorted(op for op, gpu in ran if not gpu)
        print(f"On {accelerator['fallback']}:", ", ".join(others) or "nothing")
    if len(outputs) < len(expected):
        sys.exit(f"FAULT: {len(outputs)} outputs, expected {len(expected)}")
    for want, limit, got in zip(expected, allowed, outputs, strict=False):
        if (got.shape, got.dtype) != (want.shape, want.dtype):
            sys.exit(f"FAULT: got {got.dtype}{got.shape}, expected {want.dtype}{want.shape}")
        if (wrong := ~np.isclose(got, want, 0, limit, equal_nan=True)).any():
            sys.exit(f"FAULT: got {got[wrong][:5]}, expected {want[wrong][:5]}")
    if accelerator and not on_gpu:
        cannot_tell(f"the outputs are right, but no op ran on {accelerator['title']}")
    print("The outputs are as expected.")


if __name__ == "__main__":
    main()
