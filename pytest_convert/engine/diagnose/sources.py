"""From a node to the PyTorch module and source line that made it."""

from __future__ import annotations

import contextlib
import importlib.util
import linecache
import os
import re
import sysconfig
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import onnx_ir as ir

from pytest_convert.core.errors import ExportRefused, frames_in
from pytest_convert.core.results import Node
from pytest_convert.engine.diagnose.inquiry import Inquiry
from pytest_convert.graph import Graph


def _folder(package: str) -> str:
    spec = importlib.util.find_spec(package)
    return os.path.dirname(spec.origin) + os.sep if spec and spec.origin else os.devnull


_PACKAGE, _TORCH = _folder("pytest_convert"), _folder("torch")
_CALLERS = (f"{_PACKAGE}export{os.sep}", f"{_PACKAGE}spec{os.sep}")
"""Where the model is called from. Our other frames lie inside it, and watch its calls."""
_LAYERS = os.path.join(_TORCH, "nn", "modules", "")
_TOOLS = (_PACKAGE, _TORCH, *map(_folder, ("onnx", "onnx_ir", "onnxscript", "sympy")))
_STANDARD = sysconfig.get_path("stdlib")
_GENERATED = ("<eval_with_key", "<frozen", "<string>")
_MOST_CLUES = 3
"""The tracer may warn on many lines, which would bury the rest of the message."""


@dataclass(frozen=True)
class Line:
    file: str
    number: int

    def __str__(self) -> str:
        path = Path(self.file)
        shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
        return f"{str(shown).rpartition(f'site-packages{os.sep}')[2]}:{self.number}"

    @property
    def code(self) -> str | None:
        return linecache.getline(self.file, self.number).strip() or None


@dataclass(frozen=True)
class Site:
    """Where a failure starts: a node of the graph, a line of the model, or both."""

    node: ir.Node | None
    line: Line | None = None


def users_line(stack: Iterable[Line]) -> Line | None:
    """The innermost line of the model's own code; torch's, for a model that is all torch."""
    layer = None
    for line in stack:
        if line.file.startswith(_CALLERS):
            break
        if _is_users(line.file):
            return line
        if layer is None and line.file.startswith(_LAYERS) and not line.file.endswith("module.py"):
            layer = line
    return layer


def _is_users(file: str) -> bool:
    standard = file.startswith(_STANDARD) and "-packages" not in file
    return not standard and not file.startswith((*_TOOLS, *_GENERATED))


def line_of(node: ir.Node) -> Line | None:
    """The line that made a node, read from the stack that a verbose export leaves on it."""
    stack = node.metadata_props.get("pkg.torch.onnx.stack_trace", "")  # The new exporter's.
    frames = [*frames_in(node.doc_string or ""), *frames_in(stack)]
    return users_line(Line(*frame) for frame in frames)


def refused_at(error: ExportRefused) -> Node | None:
    lines = (users_line(Line(*frame) for frame in stack) for stack in error.stacks)
    line = next(filter(None, lines), None)
    return Node(source=str(line), code=line.code) if line else None


def annotated(inquiry: Inquiry) -> Graph:
    """The graph, exported again if need be so that its nodes carry their source lines."""
    exporter = inquiry.subject.exporter
    if exporter is None or exporter.kind != "legacy":
        return inquiry.graph
    return exporter(inquiry.subject.example, inquiry.job.scratch(), contextlib.nullcontext())[0]


def describe(inquiry: Inquiry, site: Site) -> Node:
    node, line = site.node, site.line
    if node is not None and line is None:
        twins = (n for n in annotated(inquiry).model.graph if n.name == node.name)
        line = next(map(line_of, twins), None)
    found = Node() if node is None else named(inquiry, node)
    return replace(found, source=str(line), code=line.code) if line else found


def named(inquiry: Inquiry, node: ir.Node) -> Node:
    return Node(node.name or node.outputs[0].name, node.op_type, module_of(inquiry, node))


def module_of(inquiry: Inquiry, node: ir.Node) -> str | None:
    """The path of the module that made a node, read from a name such as /blocks.0/body/Conv."""
    if scopes := re.findall(r"'(.*?)'", node.metadata_props.get("pkg.torch.onnx.name_scopes", "")):
        return str(scopes[-2]) if len(scopes) > 1 else ""  # The last is the op itself.
    name = node.name or ""
    model = getattr(inquiry.subject.oracle.reference, "model", None)
    if model is None or not name.startswith("/"):
        return None
    modules, path = list(dict(model.named_modules())), ""
    for scope in name.split("/")[1:-1]:
        # A module's second call gets a number, and a list's item repeats the list's name.
        endings = (f".{scope}", "." + re.sub(r"_\d+$", "", scope))
        within = [module for module in modules if module.startswith(path) and module != path]
        found = [m for ending in endings for m in within if f".{m}".endswith(ending)]
        path = min(found, key=lambda module: module.count("."), default=path)
    return path


def tracer_clues(caught: Sequence[warnings.WarningMessage]) -> list[str]:
    clues = (
        f"the tracer warned at {Line(w.filename, w.lineno)}: {str(w.message).split('. ')[0]}"
        for w in caught
        if _is_users(w.filename)
    )
    return list(dict.fromkeys(clues))[:_MOST_CLUES]
