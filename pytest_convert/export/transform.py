"""The user's own step between the export and the targets.

It runs in this process, since it may be a closure over anything that the test holds.
"""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from pathlib import Path

from pytest_convert.core.errors import StageError, UsageError, describe
from pytest_convert.core.results import Stage, Tool
from pytest_convert.graph import Graph
from pytest_convert.spec import onnx_file
from pytest_convert.spec.arguments import Transform


def transform(function: Transform, graph: Graph, folder: Path) -> Graph | StageError:
    """The function gets a copy of the graph, since many change their source or write beside it."""
    source, destination = folder / "source" / "model.onnx", folder / "transformed" / "model.onnx"
    try:
        inspect.signature(function).bind(source, destination)
    except TypeError as error:
        raise UsageError(
            f"`transform` is called with two paths, the source and the destination: {error}"
        ) from None
    source.parent.mkdir(parents=True)
    destination.parent.mkdir()
    graph.copy(source)
    try:
        function(source, destination)
    except Exception as error:
        return StageError(Stage.CONVERT, describe(error), tool=Tool.TRANSFORM)
    if not destination.exists():
        return StageError(Stage.CONVERT, "it wrote nothing to its destination", tool=Tool.TRANSFORM)
    try:
        return onnx_file.read(destination)
    except UsageError as error:
        return StageError(Stage.CONVERT, str(error), tool=Tool.TRANSFORM)


def in_order(graph: Graph, names: Sequence[str], path: Path) -> Graph:
    """The graph with its outputs in the order of `names`, if it has just those."""
    if graph.output_names == list(names) or sorted(graph.output_names) != sorted(names):
        return graph
    model = graph.editable()
    by_name = {value.name: value for value in model.graph.outputs}
    model.graph.outputs[:] = [by_name[name] for name in names]
    return Graph.save(model, path)
