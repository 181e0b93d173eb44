"""Running a graph as ONNX defines it: in ONNX Runtime, on the CPU, with optimizations off."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import onnx_ir as ir

from pytest_convert.backends.artifact import Artifact
from pytest_convert.backends.host import Host
from pytest_convert.backends.onnxruntime.target import UNOPTIMIZED, OnnxRuntime
from pytest_convert.backends.session import Session
from pytest_convert.core.arrays import Arrays
from pytest_convert.graph import Graph, surgery


@dataclass(frozen=True)
class PlainRuntime:
    host: Host
    scratch: Callable[[], Path]
    """Gives a path that nothing uses yet."""

    @property
    def target(self) -> OnnxRuntime:
        return OnnxRuntime(self.host)

    def session(self, graph: Graph) -> Session:
        self.target.require_installed()
        # The float32 graph that a float16 one was made from is run on that one's inputs.
        wide = {v.name or "": "float32" for v in graph.inputs if v.dtype is ir.DataType.FLOAT}
        return Session(self.target, Artifact(graph.path, input_types=wide), "cpu", UNOPTIMIZED)

    def all_values(self, graph: Graph, arrays: Arrays) -> Arrays:
        """Every tensor of the graph, by name."""
        exposed = surgery.exposing(graph, self.scratch())
        with self.session(exposed) as session:
            return {**arrays, **dict(zip(exposed.output_names, session.run(arrays), strict=True))}
