"""One run of onnxsim, in a worker. It is not in `export/`, which would import torch there."""

from __future__ import annotations

import onnx
import onnxsim

from pytest_convert.core.arrays import Array


def simplify(_: list[Array], path: str, output: str) -> tuple[None, list[Array]]:
    simplified, _ = onnxsim.simplify(onnx.load(path))
    onnx.save(simplified, output)
    return None, []
