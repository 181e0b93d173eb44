"""The steps that every conversion shares: rewriting the graph, and the cache."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from pytest_convert.backends.artifact import Artifact, Note, NoteKind
from pytest_convert.backends.host import Host
from pytest_convert.backends.repair import Repair
from pytest_convert.core import cache, files
from pytest_convert.core.errors import StageError, describe
from pytest_convert.core.results import Stage
from pytest_convert.graph import Graph
from pytest_convert.workers import installed

_REWRITING_PACKAGES = ("python", "numpy", "onnx", "onnx-ir", "onnxruntime", "protobuf")
"""What the repairs' rewrites run on."""


def rewritten(graph: Graph, repairs: Iterable[Repair], path: Path) -> tuple[Graph, list[str]]:
    """The graph after each repair that applies, and their names. It may be saved at `path`."""
    model, applied = graph.model, []
    for repair in repairs:
        try:
            if not repair.applies(model):
                continue
            applied.append(repair.name)
            if repair.rewrite:
                if model is graph.model:
                    model = graph.editable()
                repair.rewrite(model)
        except Exception as error:
            cause = f"repair {repair.name} failed: {describe(error)}"
            raise StageError(Stage.CONVERT, cause) from error
    if model is graph.model:
        return graph, applied
    return Graph.save(model, path), applied


def cached(
    host: Host, graph: Graph, shaped_by: object, folder: Path, convert: Callable[[], Artifact]
) -> Artifact:
    """What `convert` makes in `folder`, or made in an earlier run.

    `shaped_by` is plain data: all that decides the result, besides the graph and this package.
    """
    if host.cache is None:
        return convert()
    here = host.pool.installed(sys.executable, _REWRITING_PACKAGES)
    key = cache.key(graph.digest, shaped_by, _own_code(), here, os.environ.get("PYTHONPATH"))
    store = cache.Cache(host.cache)
    if (saved := store.fetch(key, folder)) is not None:
        notes = tuple(Note(text, NoteKind[kind]) for text, kind in saved["notes"])
        repairs, outputs = tuple(saved["repairs"]), saved["outputs"]
        return Artifact(folder / saved["program"], saved["renamed"], repairs, notes, {}, outputs)
    artifact = convert()
    saved = {
        "program": str(artifact.path.relative_to(folder)),
        "renamed": artifact.renamed,
        "repairs": artifact.repairs,
        "notes": [(note.text, note.kind.name) for note in artifact.notes],
        "outputs": artifact.outputs,
    }
    store.store(key, folder, saved)
    return artifact


def code_digest(host: Host, python: str, name: str) -> str | None:
    """Of the code behind `module:name` or `file.py:name`. People edit it and keep its version."""
    place = name.rpartition(":")[0]
    if place.endswith(".py"):
        return files.digest([Path(place)])
    question = installed.code_of(place)
    return host.pool.installed(python, [question]).get(question)


@functools.cache
def _own_code() -> str:
    return files.digest(sorted(Path(__file__).parents[1].rglob("*.py")))
