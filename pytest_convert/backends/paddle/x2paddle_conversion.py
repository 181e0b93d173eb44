"""Running X2Paddle in a worker, as it is installed."""

from __future__ import annotations

import contextlib
import functools
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from pytest_convert.backends.artifact import Artifact, Note
from pytest_convert.backends.host import Host
from pytest_convert.backends.paddle import errors, names, unsafe_text
from pytest_convert.backends.paddle.repairs import ONNX_API
from pytest_convert.backends.paddle.repairs.faults import LARGEST_PROTOBUF
from pytest_convert.core import files
from pytest_convert.core.errors import StageError
from pytest_convert.core.results import ErrorKind, Stage
from pytest_convert.graph import Graph
from pytest_convert.workers.worker import Launcher, RemoteError

_NEWEST_OPSET = 15
_REMOTE = "pytest_convert.backends.paddle.remote.x2paddle_run"


class Customer(Protocol):
    """The target that a conversion is for."""

    host: Host

    def warm_converter(self) -> Launcher: ...

    def can_do_without_inference(self, made: Path) -> bool: ...

    def collect(self, made: Path, folder: Path) -> str | None: ...


def convert(target: Customer, graph: Graph, folder: Path, with_shim: bool) -> Artifact:
    if graph.size >= LARGEST_PROTOBUF:
        cause = "X2Paddle holds a model in one protobuf, which stops at 2 GB"
        raise StageError(Stage.CONVERT, cause, ErrorKind.GAVE_UP)
    unsafe_text.refuse(graph)
    with plain_folder() as scratch, contextlib.closing(target.warm_converter().worker()) as worker:
        made = Path(scratch, "made")
        made.mkdir()
        timeout = target.host.slow_timeout
        call = functools.partial(worker.call, Stage.CONVERT, timeout, folder=str(made))
        applied: tuple[str, ...] = ()
        try:
            try:
                if call(f"{_REMOTE}:start", with_shim=with_shim):
                    applied = (ONNX_API.name,)
                call(f"{_REMOTE}:convert", path=str(graph.path.absolute()))
            except RemoteError as error:
                if not target.can_do_without_inference(made):
                    raise errors.of_conversion(error, graph) from None
            program = target.collect(made, folder)
            if program is None:
                raise errors.nothing_written(worker.log)
        except StageError as error:
            error.repairs = applied
            raise
    renamed = {names.variable(name): name for name in graph.input_names}
    notes = []
    if (graph.opset or 0) > _NEWEST_OPSET:
        notes.append(Note(f"X2Paddle read opset {graph.opset} as {_NEWEST_OPSET}"))
    return Artifact(folder / program, renamed, applied, tuple(notes))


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
