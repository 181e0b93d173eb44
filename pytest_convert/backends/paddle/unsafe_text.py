"""X2Paddle runs some of a graph's text as Python. A graph where that could matter is refused."""

from __future__ import annotations

import re
from collections.abc import Iterator

import onnx_ir as ir

from pytest_convert.backends.paddle import names
from pytest_convert.core.errors import StageError, Suspects
from pytest_convert.core.results import Stage
from pytest_convert.graph import Graph

NOT_SAFE = "is not safe in X2Paddle's Python code"


def refuse(graph: Graph) -> None:
    # Names that would only merge come last, since a reproducer may be written for those.
    unsafe = names.unsafe(graph.model)
    reasons = [*_code_in(graph), *(reason for _, reason in unsafe)]
    if reasons:
        values = tuple(value.name or "" for value, reason in unsafe if reason == reasons[0])
        # A merge needs both tensors, and a reproducer shows it in the values.
        suspects = Suspects(values=values, needs_whole_graph=bool(unsafe))
        raise StageError(Stage.CONVERT, reasons[0], suspects=suspects)


def could_run(graph: Graph) -> bool:
    """Whether X2Paddle could run some of this graph's text as code."""
    return any(_code_in(graph))


def _code_in(graph: Graph) -> Iterator[str]:
    for value, reason in names.unsafe(graph.model):
        if not names.variable(value.name or "").isidentifier():
            yield reason
    # Its shape inference hands constants to sympy, which evaluates a string.
    for tensor in graph.tensors():
        if tensor.dtype is ir.DataType.STRING:
            yield f"the tensor {tensor.name!r} holds text, which {NOT_SAFE}"
    for node in graph.model.graph:
        plain = r"[\w ,.>-]*" if node.op_type == "Einsum" else r"\w*"
        for name, attribute in node.attributes.items():
            if not name.isidentifier():
                yield f"the attribute name {name!r} {NOT_SAFE}"
            if attribute.type in (ir.AttributeType.STRING, ir.AttributeType.STRINGS):
                text = attribute.value
                words = [text] if isinstance(text, (str, bytes)) else text
                if not all(isinstance(w, str) and re.fullmatch(plain, w) for w in words):
                    yield f"attribute {name} of node {node.name!r} holds {text!r}, which {NOT_SAFE}"
