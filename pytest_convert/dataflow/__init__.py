"""What a model does with its inputs, and what follows from that for the values to give it."""

from __future__ import annotations

from pytest_convert.core.arrays import Arrays
from pytest_convert.dataflow.flow import Flow
from pytest_convert.graph import Graph
from pytest_convert.reference import Reference
from pytest_convert.reference.onnx_graph import GraphReference


def follow(reference: Reference, file: Graph | None, arrays: Arrays) -> Flow:
    """Follow the inputs through the reference, as far as it gets on `arrays`."""
    if isinstance(reference, GraphReference):
        from pytest_convert.dataflow import through_graph

        assert file is not None
        return through_graph.follow(file, through_graph.values_on(reference.plain, file, arrays))
    from pytest_convert.dataflow import through_module
    from pytest_convert.reference.module import ModuleReference

    assert isinstance(reference, ModuleReference)
    return through_module.follow(reference, arrays)
