"""Paddle's part of a reproducer."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Any

from pytest_convert.backends.artifact import Artifact
from pytest_convert.backends.fault import Fault
from pytest_convert.backends.paddle import names, unsafe_text
from pytest_convert.backends.paddle.repairs import DIRECT, ONNX_API


def write(fault: Fault) -> dict[str, Any] | None:
    is_direct = DIRECT.name in fault.applied
    inputs = [names.variable(name) for name in fault.graph.input_names]
    if fault.adopted or is_direct:
        # The script cannot redo the user's pipeline or our converter, so it gets their product.
        artifact = fault.artifact and fault.artifact()
        if artifact is None or artifact.input_types or artifact.output_types:
            return None
        _copy_program(artifact, fault.folder / "inference_model")
        inputs = artifact.names_of(fault.graph.input_names)
    elif unsafe_text.could_run(fault.graph):
        return None  # Whoever opens the folder would give this graph to X2Paddle.
    fault.ship(Path(__file__).with_name("reproduce.py"))
    return {"inputs": inputs, "onnx_api": ONNX_API.name in fault.allowed}


def _copy_program(artifact: Artifact, folder: Path) -> None:
    folder.mkdir()
    for path in (artifact.path, artifact.path.with_suffix(".pdiparams")):
        if path.exists():
            shutil.copyfile(path, folder / f"model{path.suffix}")
