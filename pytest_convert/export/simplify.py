"""onnxsim, run on the export in a worker."""

from __future__ import annotations

import contextlib
import sys
from pathlib import Path

from pytest_convert.backends.host import Host
from pytest_convert.core.errors import SetupError, StageError, one_line
from pytest_convert.core.results import Stage, Tool
from pytest_convert.graph import Graph
from pytest_convert.workers.worker import RemoteError

_REMOTE = "pytest_convert.graph.onnxsim_run"


def simplify(host: Host, graph: Graph, output: Path) -> Graph | StageError:
    if not host.versions(sys.executable, ["onnxsim"]):
        raise SetupError("simplify=True needs onnxsim: pip install onnxsim")
    with contextlib.closing(host.python(sys.executable, [_REMOTE]).worker()) as worker:
        try:
            paths = {"path": str(graph.path), "output": str(output)}
            worker.call(Stage.CONVERT, host.slow_timeout, f"{_REMOTE}:simplify", **paths)
            return Graph(output)
        except RemoteError as error:
            return StageError(Stage.CONVERT, one_line(": ".join(error.chain[0])), tool=Tool.ONNXSIM)
        except StageError as error:
            return StageError(Stage.CONVERT, error.cause, error.kind, tool=Tool.ONNXSIM)
