"""ONNX to Paddle: repair the graph, run X2Paddle in a worker, cache what it wrote."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from pytest_convert.backends import conversion
from pytest_convert.backends.artifact import Artifact, Note
from pytest_convert.backends.host import Host
from pytest_convert.backends.paddle import errors, unsafe_text
from pytest_convert.backends.paddle.repairs import REPAIRS, names
from pytest_convert.core import files
from pytest_convert.core.errors import StageError
from pytest_convert.core.results import ErrorKind, Stage
from pytest_convert.graph import Graph
from pytest_convert.workers.worker import Launcher, RemoteError

_NEWEST_OPSET = 15
_LARGEST_PROTOBUF = 1 << 31
_REMOTE = "pytest_convert.backends.paddle.remote.x2paddle_run"


class Customer(Protocol):
    """The target that a conversion is for."""

    host: Host

    def converter_identity(self) -> object:
        """Plain data that changes whenever another conversion could come out."""

    def warm_converter(self) -> Launcher: ...

    def can_do_without_inference(self, made: Path) -> bool: ...

    def collect(self, made: Path, folder: Path) -> str | None: ...


def convert(target: Customer, graph: Graph, folder: Path, repairs: Sequence[str]) -> Artifact:
    if graph.size >= _LARGEST_PROTOBUF:
        cause = "X2Paddle holds a model in one protobuf, which stops at 2 GB"
        raise StageError(Stage.CONVERT, cause, ErrorKind.GAVE_UP)
    flags = {name: value for name, value in os.environ.items() if name.startswith("FLAGS_")}
    shaped_by = [target.converter_identity(), repairs, flags]

    def convert_anew() -> conversion.Converted:
        return conversion.Converted(_convert(target, graph, folder, repairs))

    artifact = conversion.cached(target.host, graph, shaped_by, folder, convert_anew)
    if (graph.opset or 0) <= _NEWEST_OPSET:
        return artifact
    note = Note(f"X2Paddle read opset {graph.opset} as {_NEWEST_OPSET}")
    return replace(artifact, notes=(note, *artifact.notes))


def _convert(target: Customer, graph: Graph, folder: Path, allowed: Sequence[str]) -> Artifact:
    applied: list[str] = []
    notes: list[str] = []
    with plain_folder() as scratch, contextlib.closing(target.warm_converter().worker()) as worker:
        made = Path(scratch, "made")
        made.mkdir()
        timeout = target.host.slow_timeout
        call = functools.partial(worker.call, Stage.CONVERT, timeout, folder=str(made))
        try:
            repairs = [REPAIRS[name] for name in allowed]
            repaired, applied = conversion.rewritten(graph, repairs, Path(scratch, "repaired.onnx"))
            unsafe_text.refuse(repaired)
            try:
                unused = call(f"{_REMOTE}:patch", repairs=applied)
                applied = [name for name in applied if name not in unused]
                notes = [reason for reason in unused.values() if reason]
                call(f"{_REMOTE}:convert", path=str(repaired.path.absolute()))
            except RemoteError as error:
                if not target.can_do_without_inference(made):
                    raise errors.of_conversion(error, graph) from None
            program = target.collect(made, folder)
            if program is None:
                raise errors.nothing_written(worker.log)
        except StageError as error:
            error.repairs, error.cause = tuple(applied), "; ".join([error.cause, *notes])
            raise
    renamed = dict(zip(map(names.variable, repaired.input_names), graph.input_names, strict=True))
    return Artifact(folder / program, renamed, tuple(applied), tuple(map(Note, notes)))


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
