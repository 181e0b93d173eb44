"""The onnxsim route, which X2Paddle's maintainers tell users to take first."""

from __future__ import annotations

import contextlib
import sys

from pytest_convert.core.errors import SetupError, StageError, one_line
from pytest_convert.core.results import Stage, Tool
from pytest_convert.engine.job import Job
from pytest_convert.graph import Graph
from pytest_convert.workers.client import RemoteError


def simplify(job: Job, graph: Graph) -> Graph | StageError:
    toolchain, output = job.toolchain, job.scratch().with_suffix(".onnx")
    if "onnxsim" not in toolchain.installed():
        raise SetupError("simplify=True needs onnxsim: pip install onnxsim")
    job.cell.progress("simplifying")
    server = toolchain.server(sys.executable, ["pytest_convert.export.onnxsim_run"])
    with contextlib.closing(server.fork()) as worker:
        try:
            paths = {"path": str(graph.path), "output": str(output)}
            worker.call(
                Stage.CONVERT,
                toolchain.options.patience,
                "pytest_convert.export.onnxsim_run:simplify",
                **paths,
            )
            return Graph(output)
        except RemoteError as error:
            cause = one_line(": ".join(error.chain[0]))
        except StageError as error:
            cause = error.cause
    return StageError(Stage.CONVERT, cause, tool=Tool.ONNXSIM)
