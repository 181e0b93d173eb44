"""Reading the errors of Paddle and X2Paddle."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from pytest_convert.backends.paddle.names import variable
from pytest_convert.core.errors import StageError, Suspects, one_line
from pytest_convert.core.results import ErrorKind, Stage

if TYPE_CHECKING:
    from pytest_convert.graph import Graph
    from pytest_convert.workers.worker import RemoteError


def explain(kind: str, message: str) -> str:
    # The cause follows the generated code's traceback, or a C++ one.
    causes = list(re.finditer(r"^\s*(\w*(?:Error|Exception)): ", message, re.MULTILINE))
    text = message[causes[-1].start() :] if causes else f"{kind}: {message}"
    return one_line(text.split("[Hint")[0])


def of_conversion(error: RemoteError, graph: Graph | None = None) -> StageError:
    if unsupported := sorted(re.findall(r"^========== ([\w:]+) =+$", error.log, re.MULTILINE)):
        cause = f"X2Paddle does not support {', '.join(unsupported)}"
        return StageError(Stage.CONVERT, cause, suspects=Suspects(ops=tuple(unsupported)))
    kind, message = error.chain[0]
    if kind == "LostModule":
        cause = explain(*error.chain[1])
    elif kind == "SystemExit":
        cause = f"X2Paddle called exit({message}) and wrote no model"
        if error.chain[1:]:
            cause += f": {explain(*error.chain[1])}"
    elif message.startswith("convert failed node"):
        cause = f"{message}: {explain(*error.chain[-1])}"
    else:
        cause = explain(kind, message)
    return StageError(Stage.CONVERT, cause, suspects=_suspects(cause, graph))


def nothing_written(log: str) -> StageError:
    last = one_line("".join(log.strip().splitlines()[-1:]))
    cause = f"X2Paddle returned and wrote no model. It said: {last}"
    return StageError(Stage.CONVERT, cause, ErrorKind.GAVE_UP)


def _suspects(said: str, graph: Graph | None) -> Suspects:
    """X2Paddle calls a node by the variable of its first output."""
    found = re.search(r"node:(\w+), op_type is (\w+)", said)
    if found is None or graph is None:
        return Suspects()
    called = {found[1], re.sub(r"_p\d+$", "", found[1])}
    outputs = (node.outputs[0].name or "" for node in graph.model.graph if node.op_type == found[2])
    return Suspects(
        values=tuple(name for name in outputs if variable(name).removeprefix("x2paddle_") in called)
    )
