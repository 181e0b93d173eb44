"""An ONNX graph as its own reference: ONNX Runtime on the CPU, with optimizations off."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from pytest_convert.core.arrays import Array, Arrays
from pytest_convert.core.errors import StageError, UsageError
from pytest_convert.core.results import Stage
from pytest_convert.graph import Graph
from pytest_convert.reference import Rejected
from pytest_convert.reference.graph_variants import GraphVariants
from pytest_convert.reference.plain_runtime import PlainRuntime


class GraphReference:
    title = "unoptimized ONNX Runtime"

    def __init__(self, plain: PlainRuntime, graph: Graph) -> None:
        self.plain, self._graph = plain, graph
        self.output_names = graph.output_names
        self._session = plain.session(graph)
        self._variants = GraphVariants(plain, graph, self._all_values)

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[None]:
        try:
            self._load()  # First, since reading the graph's dataflow assumes that it is valid.
            yield
        finally:
            self._session.close()
            self._variants.close()

    def _load(self) -> None:
        try:
            self._session.load()
        except StageError as error:
            raise self._cannot_load(error) from None

    def _cannot_load(self, error: StageError) -> UsageError:
        return UsageError(
            f"ONNX Runtime cannot load {self._graph.path.name}, so it cannot be the "
            f"reference: export it again, or pass a module as `reference`.\n  {error}"
        )

    def run(self, arrays: Arrays) -> list[Array]:
        try:
            return self._session.run(arrays)
        except StageError as error:
            if error.stage is Stage.LOAD:
                raise self._cannot_load(error) from None
            raise Rejected(error.cause) from None

    def identity(self, *more: object) -> None:
        """A file is checked once for each device, so there is nothing to share."""

    def weights_digest(self) -> str:
        return self._graph.digest

    def trained(self, arrays: Arrays) -> Arrays:
        """A graph does not say which of its weights are trained."""
        return {}

    def variants(self) -> GraphVariants:
        return self._variants

    def _all_values(self, arrays: Arrays) -> Arrays:
        self.run(arrays)  # It explains a graph that cannot be loaded or run.
        return self.plain.all_values(self._graph, arrays)
