"""The steps that every conversion shares: rewriting the graph, and the cache."""

from __future__ import annotations

import functools
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pytest_convert.backends import dependencies
from pytest_convert.backends.artifact import Artifact, Note, NoteKind
from pytest_convert.backends.host import Host
from pytest_convert.backends.repair import Repair
from pytest_convert.core import cache, files, typed_json
from pytest_convert.core.errors import StageError, Suspects, describe
from pytest_convert.core.results import ErrorKind, Stage
from pytest_convert.graph import Graph

_REWRITING_PACKAGES = ("python", "numpy", "onnx", "onnx-ir", "onnxruntime", "protobuf")
"""What the repairs' rewrites run on."""
_CONVERTING = ("backends", "graph", "workers", "core")
"""This folder, and all that the rules of imports let it use."""
_SHORTAGE = re.compile(r"memory|alloc|exhausted|unavailable|errno|thread|OSError", re.IGNORECASE)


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


@dataclass(frozen=True)
class Converted:
    artifact: Artifact
    read: Sequence[str] | None = ()
    """Further files that decide it. None if they are not known, and then it is not cached."""


def cached(
    host: Host,
    graph: Graph,
    shaped_by: object,
    folder: Path,
    convert: Callable[[], Converted],
    keeps_refusals: bool = False,
) -> Artifact:
    """What `convert` makes in `folder`, or made in an earlier run.

    `shaped_by` is plain data: what decides the result, besides the graph and our own code. No key
    has all that can break a converter, so `keeps_refusals` is only for one that fails no test.
    """
    if host.cache is None:
        return convert().artifact
    here = host.pool.installed(sys.executable, _REWRITING_PACKAGES)
    variables = {name: value for name, value in os.environ.items() if name.startswith("PYTHON")}
    key = cache.key(graph.digest, shaped_by, _own_code(), here, variables)
    store = cache.Cache(host.cache)
    if (saved := store.fetch(key, folder)) is not None:
        if "refusal" in saved:
            if keeps_refusals:
                raise _restored_refusal(saved["refusal"])
        elif cache.key(dependencies.state(saved["read"])) == saved["state"]:
            return _restored(saved, folder)
        else:
            shutil.rmtree(folder)
    try:
        made = convert()
    except StageError as error:
        if keeps_refusals and _would_recur(error):
            with tempfile.TemporaryDirectory() as nothing:
                store.store(key, Path(nothing), {"refusal": _saved_refusal(error)})
        raise
    if made.read is not None:
        state = cache.key(dependencies.state(made.read))
        store.store(
            key, folder, {**_saved(made.artifact, folder), "read": made.read, "state": state}
        )
    return made.artifact


def _saved(artifact: Artifact, folder: Path) -> dict[str, Any]:
    return {
        "program": str(artifact.path.relative_to(folder)),
        "renamed": artifact.renamed,
        "repairs": artifact.repairs,
        "notes": [(note.text, note.kind.name) for note in artifact.notes],
        "outputs": artifact.outputs,
        "input_types": artifact.input_types,
        "output_types": list(artifact.output_types.items()),
    }


def _restored(saved: Mapping[str, Any], folder: Path) -> Artifact:
    return Artifact(
        folder / saved["program"],
        saved["renamed"],
        tuple(saved["repairs"]),
        tuple(Note(text, NoteKind[kind]) for text, kind in saved["notes"]),
        outputs=saved["outputs"],
        input_types=saved["input_types"],
        output_types=dict(saved["output_types"]),
    )


def _would_recur(error: StageError) -> bool:
    """A crash, a hang, a silent failure or a shortage may come from the state of the machine."""
    return error.kind is ErrorKind.RAISED and not _SHORTAGE.search(error.cause)


def _saved_refusal(error: StageError) -> dict[str, Any]:
    return {"cause": error.cause, "repairs": error.repairs, "suspects": vars(error.suspects)}


def _restored_refusal(saved: Mapping[str, Any]) -> StageError:
    suspects = typed_json.convert(saved["suspects"], Suspects)
    error = StageError(Stage.CONVERT, saved["cause"], suspects=suspects)
    error.repairs = tuple(saved["repairs"])
    return error


@functools.cache
def _own_code() -> str:
    package = Path(__file__).parents[1]
    return files.digest(
        sorted(path for name in _CONVERTING for path in (package / name).rglob("*.py"))
    )
