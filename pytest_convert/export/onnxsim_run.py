"""One run of onnxsim."""

from __future__ import annotations

import onnx
import onnxsim

from pytest_convert.backends.runner import Buffers, Reply


def simplify(_: Buffers, path: str, output: str) -> Reply:
    simplified, _ = onnxsim.simplify(onnx.load(path))
    onnx.save(simplified, output)
    return None, []
