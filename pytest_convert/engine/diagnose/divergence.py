"""The first node whose inputs agree and whose output does not, or that was refused or threw.

The graph is cut after a node, and that part is converted and run like the whole. Bisection finds
the node that turns a passing part into a failing one.
"""

from __future__ import annotations

import bisect
import difflib
import re
from collections.abc import Sequence

import numpy as np
import onnx_ir as ir

from pytest_convert.compare import tolerance
from pytest_convert.compare.tolerance import difference
from pytest_convert.compare.verdict import Verdict
from pytest_convert.core.arrays import Array
from pytest_convert.core.errors import StageError
from pytest_convert.core.results import COMPARED, ErrorKind, Stage
from pytest_convert.engine.diagnose.inquiry import Inquiry
from pytest_convert.engine.diagnose.sources import Site
from pytest_convert.graph import Graph, surgery
from pytest_convert.search.trial import FURTHER_RUNS

_MOST_BYTES = 8 << 30
"""The budget: the weights that all the conversions of one search may go through."""
_LOOSE, CLOSE = 64, 4
"""How many times its least tolerance a value inside the graph may be off."""


def site(inquiry: Inquiry) -> Site | None:
    model, verdict = inquiry.graph.model, inquiry.failure.verdict
    if node := named_in(verdict, model):
        return Site(node)
    if verdict.kind is ErrorKind.GAVE_UP:
        return None
    outputs = list(model.graph.outputs)
    needed = surgery.ancestors(outputs if verdict.output is None else [outputs[verdict.output]])
    live = surgery.varying(model)
    nodes = [n for n in model.graph if n in needed and n.outputs[0].name in live]
    if len(nodes) == 1 and verdict.died:
        return Site(nodes[0])
    if inquiry.graph.size * len(nodes).bit_length() > _MOST_BYTES:
        return None

    def fails_after(index: int, slack: float) -> bool:
        later = {v.name for node in nodes[index + 1 :] for v in surgery.operands(node)}
        made = (value for node in nodes[: index + 1] for value in node.outputs)
        ends = [v.name or "" for v in made if v.name in later or v.is_graph_output()]
        ends = [name for name in ends if name in inquiry.values]
        part = surgery.part(inquiry.graph, (), ends, inquiry.values, inquiry.job.scratch())
        return shows_fault(inquiry, part, [inquiry.values[name] for name in ends], slack)

    # A loose look first, so that rounding is not taken for the fault; then a close one.
    slacks = (_LOOSE, CLOSE) if verdict.stage is Stage.VALUES else (_LOOSE,)
    for slack in slacks:
        index = bisect.bisect_left(range(len(nodes)), True, key=lambda i: fails_after(i, slack))
        if index < len(nodes):
            return Site(nodes[index])
    return None


def rewritten_site(inquiry: Inquiry, tool: str) -> Site | None:
    """The first node of a rewritten graph whose value the graph before that tool did not have."""
    model = inquiry.graph.model
    if node := named_in(inquiry.plain, model):
        return Site(node)
    original = next(each.before for each in inquiry.subject.rewrites if each.tool == tool)
    before = inquiry.job.plain.all_values(original, inquiry.expected.arrays)
    for node in model.graph:
        shared = [value.name for value in node.outputs if value.name and value.name in before]
        if not all(agree(before[name], inquiry.values[name], _LOOSE) for name in shared):
            return Site(node)
    return None


def named_in(verdict: Verdict, model: ir.Model) -> ir.Node | None:
    """The first node that a tool's own error points to."""
    suspects = verdict.suspects
    for node in model.graph:
        touched = {value.name for value in (*node.inputs, *node.outputs) if value is not None}
        if node.name in suspects.nodes or node.op_type in suspects.ops:
            return node
        if touched.intersection(suspects.values):
            return node
    return None


def shows_fault(inquiry: Inquiry, part: Graph, wanted: Sequence[Array], slack: float) -> bool:
    """Whether a part of the graph fails in the way that the whole did."""
    verdict = inquiry.failure.verdict
    limit = inquiry.subject.oracle.time_limit(inquiry.case.sizes)
    try:
        artifact = inquiry.prepare(part)
        if verdict.stage is Stage.CONVERT:
            return False
        with inquiry.session(artifact) as session:
            # A corrupted heap shows by chance: as a crash some runs later, or as a wrong answer.
            for _ in range(1 + FURTHER_RUNS if verdict.died else 1):
                outputs = session.run(inquiry.values, limit)
            session.unload(limit)
    except StageError as error:
        return alike(Verdict.of(error), verdict)
    if verdict.stage not in COMPARED and not verdict.died:
        return False
    # A converter may carry scalars as vectors of one. That is harmless until one is an output.
    strict = verdict.output is not None and not inquiry.expected.outputs[verdict.output].ndim
    strict = strict and verdict.stage is Stage.SHAPE
    outputs = [
        got.reshape(()) if not want.ndim and got.size == 1 and not strict else got
        for want, got in zip(wanted, outputs, strict=False)
    ]
    typed = verdict.stage is Stage.DTYPE
    return len(outputs) < len(wanted) or any(
        not agree(want, got, slack) or (typed and want.dtype != got.dtype)
        for want, got in zip(wanted, outputs, strict=True)
    )


def agree(want: Array, got: Array, slack: float) -> bool:
    if want.shape != got.shape:
        return False
    allowed = 0
    if want.dtype.kind == "f":
        allowed = tolerance.allowance(want) * (slack if want.dtype != np.float16 else 2)
    return bool((difference(want, got) <= allowed).all())


def alike(first: Verdict, second: Verdict) -> bool:
    """The same stage and much the same words; names and numbers change with the cut."""
    a, b = (re.sub(r"\S*[\d_/]\S*", "", verdict.cause)[:120] for verdict in (first, second))
    similar = (first.died and second.died) or difflib.SequenceMatcher(None, a, b).ratio() > 0.6
    return first.stage is second.stage and similar
