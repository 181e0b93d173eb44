"""Asking a worker for the direct converter's model, and saying what it answered."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pytest_convert.backends.artifact import Artifact, Note, NoteKind
from pytest_convert.backends.host import Ranges
from pytest_convert.backends.paddle import errors, layout, names
from pytest_convert.core import files
from pytest_convert.core.errors import StageError, Suspects
from pytest_convert.core.results import Stage
from pytest_convert.graph import Graph
from pytest_convert.workers.worker import Launcher, RemoteError

MODULE = "pytest_convert.backends.paddle.direct.convert"


def empty_axes(graph: Graph, ranges: Ranges) -> dict[str, list[int]]:
    """Of each input, the axes that can have the size 0.

    A part that was cut from a graph has inputs that nobody declared. Those can be empty if any can.
    """
    declared = {
        name: [axis for axis, (least, _) in enumerate(sizes) if least == 0]
        for name, sizes in ranges.items()
    }
    found = {}
    for value in graph.inputs:
        every = range(len(value.shape or ())) if any(declared.values()) else []
        found[value.name or ""] = declared.get(value.name or "", list(every))
    return found


def convert(
    launcher: Launcher,
    timeout: float,
    graph: Graph,
    folder: Path,
    choices: Mapping[str, Any],
) -> Artifact:
    """`choices` are the further arguments of the worker's `convert`."""
    theirs = names.of_inputs(graph.input_names)
    folder.mkdir(parents=True)
    with contextlib.closing(launcher.worker()) as worker:
        try:
            reply = worker.call(
                Stage.CONVERT,
                timeout,
                f"{MODULE}:convert",
                path=str(graph.path.absolute()),
                folder=str(folder.absolute()),
                names=theirs,
                **choices,
            )
        except RemoteError as error:
            files.require_room(folder)
            raise StageError(Stage.CONVERT, errors.explain(*error.chain[0])) from None
    if reply["refused"]:
        raise _refusal(reply["refused"])
    program = layout.find_program(folder)
    assert program is not None
    inputs = dict(zip(graph.input_names, reply["inputs"], strict=True))
    outputs = list(zip(graph.output_names, reply["outputs"], strict=True))
    notes = [
        Note(f"Paddle has no {ours}, so the model {verb} {name} as {held}", NoteKind.CAVEAT)
        for verb, tensors in (("takes", inputs.items()), ("gives", outputs))
        for name, (ours, held) in tensors
        if ours != held
    ]
    return Artifact(
        program,
        dict(zip(theirs, graph.input_names, strict=True)),
        notes=tuple(notes),
        input_types={name: held for name, (ours, held) in inputs.items() if ours != held},
        output_types={
            index: ours
            for index, (_, (ours, held)) in enumerate(outputs)
            if ours != held and "int" in ours
        },
    )


def _refusal(refused: Sequence[Mapping[str, Any]]) -> StageError:
    """Nodes of one op that are refused for one reason are listed together."""
    groups: dict[tuple[str | None, str], list[str]] = {}
    for node in refused:
        groups.setdefault((node["op"], node["reason"]), []).append(node["name"] or node["output"])
    parts = [
        f"{op} {', '.join(nodes)}: {reason}" if op else reason
        for (op, reason), nodes in groups.items()
    ]
    suspects = Suspects(values=tuple(node["output"] for node in refused if node["op"]))
    return StageError(Stage.CONVERT, "; ".join(parts), suspects=suspects)
