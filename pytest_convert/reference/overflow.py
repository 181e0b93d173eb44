"""Finding on the CPU an overflow that real float16 would meet.

ONNX Runtime's CPU provider computes most float16 ops in float32, and keeps the result wide for the
next op. So the square inside an RMSNorm is fine there, and infinite on a GPU. Here the graph is run
one node at a time, which stores each result in float16. Many overflows do no harm, as in a mask or
under a sigmoid, so one counts only if it changes an output far beyond any rounding.
"""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Sequence

from pytest_convert.arithmetic import Variant, formats
from pytest_convert.compare import tolerance
from pytest_convert.compare.likeness import masked_in_both
from pytest_convert.compare.output import Output
from pytest_convert.compare.verdict import Verdict
from pytest_convert.core.arrays import Array, Arrays
from pytest_convert.core.errors import StageError, Suspects
from pytest_convert.core.results import Stage
from pytest_convert.graph import Graph
from pytest_convert.reference import Rejected
from pytest_convert.reference.graph_variants import GraphVariants
from pytest_convert.reference.oracle import Oracle
from pytest_convert.reference.plain_runtime import PlainRuntime
from pytest_convert.spec.signature import Case


class Overflows:
    def __init__(self, plain: PlainRuntime, graph: Graph, oracle: Oracle) -> None:
        self._oracle, self._graph = oracle, graph
        self._narrow = GraphVariants(plain, graph, functools.partial(plain.all_values, graph))
        self._wide = plain.session(graph)
        self._has_warned = False
        self.verdict = functools.lru_cache(maxsize=2)(self._verdict)

    def close(self) -> None:
        self._narrow.close()
        self._wide.close()

    def _verdict(self, case: Case) -> Verdict | None:
        """The failure, if there is one. A scale that the test never asked for gets a caveat."""
        is_magnified = self._oracle.signature.is_magnified(case)
        if is_magnified and self._has_warned:
            return None
        with contextlib.suppress(Rejected, StageError):  # A target says why the graph cannot run.
            found = self._find(case)
            if found is None or not is_magnified:
                return found
            self._has_warned = True
            self._oracle.caveats.append(
                f"real float16 overflows at {self._name(found.suspects.values[0])} once an input "
                "is scaled up by 10 to 1000: give the inputs `low` and `high` to check their range"
            )
        return None

    def _find(self, case: Case) -> Verdict | None:
        values: list[str] = []

        def run(arrays: Arrays) -> list[Array]:
            evaluation = self._narrow.evaluate(arrays, Variant())
            if evaluation is None:
                raise Rejected("it cannot be run one node at a time")
            values.extend(evaluation.overflows)
            return evaluation.outputs

        narrow, expected = self._oracle.answer(case, run), self._oracle.expected(case)
        if not values or expected is None:
            return None
        # A float16 module overflows like its graph, and the CPU's own run then shows the harm.
        cause = _harm(expected.judges, expected.outputs, narrow)
        cause = cause or _harm(expected.judges, self._oracle.answer(case, self._wide.run), narrow)
        if cause is None:
            return None
        cause = f"{self._name(values[0])} overflows float16, whose largest value is 65504. {cause}"
        suspects = Suspects(values=(values[0],))
        return Verdict(Stage.VALUES, cause, math.inf, math.inf, suspects=suspects, overflowed=True)

    def _name(self, value: str) -> str:
        nodes = self._graph.model.graph.all_nodes()
        found = next((node for node in nodes if value in (v.name for v in node.outputs)), None)
        return value if found is None else f"{found.op_type} {found.name or value}"


def _harm(judges: Sequence[Output], wide: Sequence[Array], narrow: Sequence[Array]) -> str | None:
    for judge, want, got in zip(judges, wide, narrow, strict=False):
        if want.shape != got.shape:
            return f"Output {judge.title} then has the shape {got.shape}, and not {want.shape}"
        if not want.size:
            continue
        allowed = tolerance.cap(want, formats.QUANTIZED) if want.dtype.kind == "f" else 0
        changed = (tolerance.difference(want, got) > allowed) & ~masked_in_both(want, got)
        if changed.any():
            return (
                f"Output {judge.title} then has {got[changed][0]!s} in place of "
                f"{want[changed][0]!s}, and {changed.sum()} of its {want.size} values are wrong"
            )
    return None
