"""From a node to the PyTorch module and source line that made it."""

from __future__ import annotations

import contextlib
import linecache
import os
import re
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import onnx_ir as ir

from pytest_convert.diagnose.inquiry import Inquiry
from pytest_convert.graph import Graph
from pytest_convert.results import Node

_PACKAGE = str(Path(__file__).parents[1])
_TORCH = f"{os.sep}torch{os.sep}"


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
    inside: list[Line | None] = []
    for line in stack:
        if line.file.startswith(_PACKAGE):
            if inside:
                break
        elif _TORCH not in line.file:
            return line
        elif f"{_TORCH}nn{os.sep}modules" in line.file and not line.file.endswith("module.py"):
            inside.append(line)
        else:
            inside.append(None)
    return next(filter(None, inside), None)


def line_of(node: ir.Node) -> Line | None:
    """A verbose export leaves each node's Python stack in its doc string."""
    frames = re.findall(r"^(.+)\((\d+)\): ", node.doc_string or "", re.MULTILINE)
    stack = node.metadata_props.get("pkg.torch.onnx.stack_trace", "")  # The new exporter's.
    frames += reversed(re.findall(r'File "(.+)", line (\d+)', stack))
    return users_line(Line(file, int(number)) for file, number in frames)


def annotated(inquiry: Inquiry) -> Graph:
    """The same export, with sources."""
    exporter, signature = inquiry.subject.exporter, inquiry.subject.oracle.signature
    if exporter is None or exporter.kind != "legacy":
        return inquiry.graph
    arrays = signature.arrays(signature.example)
    return exporter(arrays, inquiry.job.scratch(), contextlib.nullcontext())[0]


def describe(inquiry: Inquiry, site: Site) -> Node:
    node, line = site.node, site.line
    if node is not None and line is None:
        twins = (n for n in annotated(inquiry).model.graph if n.name == node.name)
        line = next(map(line_of, twins), None)
    where = Node(source=str(line), code=line.code) if line else Node()
    if node is None:
        return where
    name, module = node.name or node.outputs[0].name, _module(inquiry, node)
    return replace(where, name=name, op=node.op_type, module=module)


def _module(inquiry: Inquiry, node: ir.Node) -> str | None:
    """Node names hold the modules that were called: /blocks.0/body/body.1/Conv."""
    if scopes := re.findall(r"'(.*?)'", node.metadata_props.get("pkg.torch.onnx.name_scopes", "")):
        return str(scopes[-2]) if scopes[1:] else ""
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
        if _TORCH not in w.filename and not w.filename.startswith(_PACKAGE)
    )
    return list(dict.fromkeys(clues))[:3]
