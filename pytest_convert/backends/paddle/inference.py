"""The `paddle` target: Paddle Inference, on what X2Paddle makes of the export."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_convert.backends.artifact import Artifact
from pytest_convert.backends.fault import Fault
from pytest_convert.backends.paddle import layout
from pytest_convert.backends.paddle.base import X2PaddleTarget
from pytest_convert.backends.paddle.names import variable
from pytest_convert.core.errors import UsageError

if TYPE_CHECKING:
    from pytest_convert.graph import Graph


class Paddle(X2PaddleTarget):
    name = "paddle"
    title = "Paddle"
    runtime = "pytest_convert.backends.paddle.remote.paddle_session:Predictor"
    settings = {"onednn": bool, "ir_optim": bool, "disabled_passes": list, "threads": int}
    relaxations = ({"onednn": False}, {"onednn": False, "ir_optim": False})

    def adopt(self, graph: Graph, path: Path) -> Artifact:
        program = layout.find_program(path)
        if program is None:
            raise UsageError(
                f"`artifacts` names {path}, where there is not exactly one Paddle Inference model: "
                "name its .json or .pdmodel file, or the folder that holds it"
            )
        renamed = {variable(name): name for name in graph.input_names}
        return Artifact(program, renamed, outputs=graph.output_names)

    def write_reproducer(self, fault: Fault) -> dict[str, Any] | None:
        from pytest_convert.backends.paddle import reproducer

        return reproducer.write(fault)
