"""ONNX to Paddle: repair the graph, run X2Paddle in a worker, cache what it wrote."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx_ir as ir

from pytest_convert import cache, files
from pytest_convert.errors import StageError, one_line
from pytest_convert.graph import Graph
from pytest_convert.repairs import REPAIRS, names
from pytest_convert.results import Stage
from pytest_convert.targets.base import Artifact, Target
from pytest_convert.targets.paddle import find_program
from pytest_convert.workers.client import RemoteError

_NEWEST_OPSET = 15
_PRELOAD = ("x2paddle.convert", "x2paddle.decoder.onnx_shape_inference", "sympy")


def convert(target: Target, graph: Graph, folder: Path, repairs: Sequence[str]) -> Artifact:
    root = target.toolchain.options.cache
    store = cache.Cache(root) if root else None
    flags = {k: v for k, v in os.environ.items() if k.startswith(("FLAGS_", "PYTHONPATH"))}
    installed = target.toolchain.installed(target.python)
    key = cache.key(graph.digest, repairs, _own_code(), target.python, installed, flags)
    note = store.fetch(key, folder) if store else None
    if note is None:
        note = _convert(target, graph, folder, repairs)
        if store:
            store.store(key, folder, note)
    newer = (graph.opset or 0) > _NEWEST_OPSET
    notes = (f"X2Paddle read opset {graph.opset} as {_NEWEST_OPSET}",) if newer else ()
    return Artifact(folder / note["program"], note["renamed"], tuple(note["repairs"]), notes)


def _convert(target: Target, graph: Graph, folder: Path, allowed: Sequence[str]) -> dict[str, Any]:
    # X2Paddle pastes its output folder's path into code as well, so it gets a plain one.
    with tempfile.TemporaryDirectory(prefix="x2paddle-") as scratch:
        repaired, applied = _repair(graph, allowed, Path(scratch, "repaired.onnx"))
        try:
            _refuse_unsafe_text(repaired.model)
            patched = _run_x2paddle(target, repaired, Path(scratch), applied)
        except StageError as error:
            error.repairs = tuple(applied)
            raise
        shutil.move(Path(scratch, "inference_model"), folder)
    program = find_program(folder)
    assert program is not None
    inputs = map(names.variable, repaired.input_names)
    return {
        "program": program.name,
        "renamed": dict(zip(inputs, graph.input_names, strict=True)),
        "repairs": [name for name in applied if REPAIRS[name].rewrite or name in patched],
    }


def _repair(graph: Graph, allowed: Sequence[str], path: Path) -> tuple[Graph, list[str]]:
    model, applied = graph.model, []
    for repair in (REPAIRS[name] for name in allowed):
        if repair.applies(model):
            applied.append(repair.name)
            if repair.rewrite:
                model = graph.load() if model is graph.model else model
                repair.rewrite(model)
    return graph if model is graph.model else Graph.save(model, path), applied


def _refuse_unsafe_text(model: ir.Model) -> None:
    """X2Paddle writes names and string attributes into Python and runs it. Text stays text."""
    for _, reason in names.unsafe(model):
        raise StageError(Stage.CONVERT, reason)
    for node in model.graph:
        for attribute in node.attributes.values():
            if attribute.type in (ir.AttributeType.STRING, ir.AttributeType.STRINGS):
                text = attribute.value
                words = [text] if isinstance(text, (str, bytes)) else text
                plain = r"[\w ,.>-]*" if node.op_type == "Einsum" else r"\w*"
                if not all(isinstance(w, str) and re.fullmatch(plain, w) for w in words):
                    raise StageError(
                        Stage.CONVERT,
                        f"attribute {attribute.name} of node {node.name!r} holds {text!r}, "
                        "which is not safe in X2Paddle's Python code",
                    )


def _run_x2paddle(target: Target, graph: Graph, folder: Path, repairs: list[str]) -> list[str]:
    with contextlib.closing(target.server().fork(_PRELOAD)) as worker:
        try:
            patched: list[str] = worker.call(
                Stage.CONVERT,
                target.toolchain.options.patience,
                "x2paddle_run.convert",
                path=str(graph.path.absolute()),
                folder=str(folder),
                repairs=repairs,
            )
        except RemoteError as error:
            error.raise_if_setup(target.python)
            raise StageError(Stage.CONVERT, _cause(target, error)) from None
        if find_program(folder) is None:
            last = one_line("".join(worker.log.strip().splitlines()[-1:]))
            raise StageError(
                Stage.CONVERT, f"X2Paddle returned and wrote no model. It said: {last}"
            )
    return patched


def _cause(target: Target, error: RemoteError) -> str:
    if unsupported := re.findall(r"^========== (\w+) ============$", error.log, re.MULTILINE):
        return f"X2Paddle does not support {', '.join(sorted(unsupported))}"
    kind, message = error.chain[0]
    if kind == "SystemExit":
        behind = f": {target.explain(*error.chain[1])}" if error.chain[1:] else ""
        return f"X2Paddle called exit({message}) and wrote no model{behind}"
    if message.startswith("convert failed node"):
        return f"{message}: {target.explain(*error.chain[-1])}"
    return target.explain(kind, message)


@functools.cache
def _own_code() -> str:
    package = Path(__file__).parent
    shaping = [Path(__file__), package / "remote/x2paddle_run.py", *package.glob("repairs/*.py")]
    return files.digest(sorted(shaping))
