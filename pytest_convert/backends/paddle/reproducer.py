"""Paddle's part of a reproducer."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Any

from pytest_convert.backends.artifact import Artifact
from pytest_convert.backends.fault import Fault
from pytest_convert.backends.paddle import unsafe_text
from pytest_convert.backends.paddle.repairs import REPAIRS, names
from pytest_convert.backends.paddle.repairs.onnx_api import ONNX_API
from pytest_convert.graph import Graph


def write(fault: Fault) -> dict[str, Any] | None:
    graph = fault.graph
    if not fault.adopted:
        graph = _as_named_for_x2paddle(fault)
        if unsafe_text.could_run(graph):
            return None  # Whoever opens the folder would give this graph to X2Paddle.
    fault.ship(Path(__file__).with_name("reproduce.py"), graph)
    inputs = [names.variable(name) for name in graph.input_names]
    is_repaired = any(not REPAIRS[name].default for name in fault.applied)
    # The script cannot redo the user's pipeline or our repairs, so it gets their product.
    if fault.artifact is not None and (fault.adopted or is_repaired):
        artifact = fault.artifact()
        _copy_program(artifact, fault.folder / "inference_model")
        inputs = artifact.names_of(fault.graph.input_names)
    return {"inputs": inputs, "onnx_api": ONNX_API.name in fault.allowed}


def _as_named_for_x2paddle(fault: Fault) -> Graph:
    """The graph with safe names, if the conversion gave it those."""
    if names.SAFE_NAMES.name not in fault.applied:
        return fault.graph
    model = fault.graph.editable()
    assert names.SAFE_NAMES.rewrite is not None
    names.SAFE_NAMES.rewrite(model)
    return Graph.save(model, fault.scratch())


def _copy_program(artifact: Artifact, folder: Path) -> None:
    folder.mkdir()
    for path in (artifact.path, artifact.path.with_suffix(".pdiparams")):
        if path.exists():
            shutil.copyfile(path, folder / f"model{path.suffix}")
