"""The toolchain's versions, read from metadata so that nothing heavy is imported.

This file also runs as a script in Paddle's interpreter.
"""

from __future__ import annotations

import contextlib
import hashlib
import importlib.util
import json
import platform
import subprocess
import sys
from importlib import metadata
from pathlib import Path

_DISTRIBUTIONS = {
    "torch": ("torch",),
    "onnx": ("onnx",),
    "onnxruntime": ("onnxruntime", "onnxruntime-gpu"),
    "paddlepaddle": ("paddlepaddle", "paddlepaddle-gpu"),
    "x2paddle": ("x2paddle",),
    "numpy": ("numpy",),
    "onnxscript": ("onnxscript",),
    "onnxsim": ("onnxsim",),
    "paddlelite": ("paddlelite",),
}
NAMES = ("python", *_DISTRIBUTIONS)
"""What reports and baselines record."""
_ALSO_SHAPE_A_CONVERSION = {name: (name,) for name in ("onnx-ir", "protobuf", "sympy")}


def installed() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name, distributions in (_DISTRIBUTIONS | _ALSO_SHAPE_A_CONVERSION).items():
        for distribution in distributions:
            with contextlib.suppress(metadata.PackageNotFoundError):
                found[name] = metadata.version(distribution)
                break
    return {**found, "x2paddle's code": _code_of("x2paddle")}


def _code_of(package: str) -> str:
    """People patch X2Paddle where it is installed, and its version stays the same."""
    spec, total = importlib.util.find_spec(package), hashlib.sha256()
    for folder in (spec and spec.submodule_search_locations) or ():
        for path in sorted(Path(folder).rglob("*.py")):
            total.update(path.read_bytes())
    return total.hexdigest()


def installed_in(python: str) -> dict[str, str]:
    """The versions that another interpreter sees."""
    program = "import runpy, sys; runpy.run_path(sys.argv[1], run_name='__main__')"
    printed = subprocess.run(
        [python, "-c", program, __file__], capture_output=True, check=True, text=True, timeout=60
    ).stdout
    found: dict[str, str] = json.loads(printed.rpartition("\n")[2])
    return found


if __name__ == "__main__":
    sys.stdout.write("\n" + json.dumps(installed()))
