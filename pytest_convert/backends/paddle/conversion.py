"""ONNX to Paddle: repair the graph, run X2Paddle in a worker, cache what it wrote."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from pytest_convert.backends.paddle import unsafe_text
from pytest_convert.backends.paddle.inference import Paddle
from pytest_convert.backends.paddle.repairs import REPAIRS, names
from pytest_convert.backends.target import Artifact, Target
from pytest_convert.core import cache, files
from pytest_convert.core.errors import StageError, describe, one_line
from pytest_convert.core.results import Stage
from pytest_convert.graph import Graph
from pytest_convert.workers.client import RemoteError

_NEWEST_OPSET = 15


def convert(target: Paddle, graph: Graph, folder: Path, repairs: Sequence[str]) -> Artifact:
    if graph.size >= 1 << 31:
        raise StageError(
            Stage.CONVERT, "X2Paddle holds a model in one protobuf, which stops at 2 GB"
        )
    root = target.toolchain.options.cache
    store = cache.Cache(root) if root else None
    flags = {k: v for k, v in os.environ.items() if k.startswith(("FLAGS_", "PYTHONPATH"))}
    python = target.converter_python
    installed = [target.toolchain.installed(python), target.toolchain.installed()]
    key = cache.key(graph.digest, target.name, repairs, _own_code(), python, installed, flags)
    note = store.fetch(key, folder) if store else None
    if note is None:
        note = _convert(target, graph, folder, repairs)
        if store:
            store.store(key, folder, note)
    newer = (graph.opset or 0) > _NEWEST_OPSET
    notes = [f"X2Paddle read opset {graph.opset} as {_NEWEST_OPSET}"] * newer + note["notes"]
    return Artifact(folder / note["program"], note["renamed"], tuple(note["repairs"]), tuple(notes))


def _convert(target: Paddle, graph: Graph, folder: Path, allowed: Sequence[str]) -> dict[str, Any]:
    applied: list[str] = []
    notes: list[str] = []
    with (
        plain_folder() as scratch,
        contextlib.closing(target.warm_converter().fork()) as worker,
    ):
        limit, made = target.toolchain.options.patience, Path(scratch, "made")
        made.mkdir()
        call = functools.partial(worker.call, Stage.CONVERT, limit, folder=str(made))
        try:
            repaired, applied = _repair(graph, allowed, Path(scratch, "repaired.onnx"))
            unsafe_text.refuse(repaired)
            try:
                unused = call(
                    "pytest_convert.backends.paddle.remote.x2paddle_run:patch", repairs=applied
                )
                applied = [name for name in applied if name not in unused]
                notes = [reason for reason in unused.values() if reason]
                call(
                    "pytest_convert.backends.paddle.remote.x2paddle_run:convert",
                    path=str(repaired.path.absolute()),
                )
            except RemoteError as error:
                if not target.can_do_without_inference(made):
                    raise StageError(Stage.CONVERT, cause(target, error)) from None
            program = target.collect(made, folder)
            if program is None:
                raise nothing_written(worker.log)
        except StageError as error:
            error.repairs, error.cause = tuple(applied), "; ".join([error.cause, *notes])
            raise
    renamed = dict(zip(map(names.variable, repaired.input_names), graph.input_names, strict=True))
    return {"program": program, "renamed": renamed, "repairs": applied, "notes": notes}


@contextlib.contextmanager
def plain_folder() -> Iterator[str]:
    """X2Paddle pastes its output folder's path into code as well, so it gets one with no quote."""
    plain = re.fullmatch(r"[\w/. -]+", tempfile.gettempdir())
    with tempfile.TemporaryDirectory(prefix="x2paddle-", dir=None if plain else "/tmp") as folder:
        try:
            yield folder
        except (StageError, OSError):
            files.require_room(Path(folder).parent)
            raise
        files.require_room(Path(folder).parent)


def _repair(graph: Graph, allowed: Sequence[str], path: Path) -> tuple[Graph, list[str]]:
    model, applied = graph.model, []
    for repair in (REPAIRS[name] for name in allowed):
        try:
            if repair.applies(model):
                applied.append(repair.name)
                if repair.rewrite:
                    model = graph.editable() if model is graph.model else model
                    repair.rewrite(model)
        except Exception as error:
            raise StageError(
                Stage.CONVERT, f"repair {repair.name} failed: {describe(error)}"
            ) from error
    return graph if model is graph.model else Graph.save(model, path), applied


def nothing_written(log: str) -> StageError:
    last = one_line("".join(log.strip().splitlines()[-1:]))
    return StageError(Stage.CONVERT, f"X2Paddle returned and wrote no model. It said: {last}")


def cause(target: Target, error: RemoteError) -> str:
    if unsupported := re.findall(r"^========== ([\w:]+) =+$", error.log, re.MULTILINE):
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
    return files.digest(sorted(Path(__file__).parents[2].rglob("*.py")))
