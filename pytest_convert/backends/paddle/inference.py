"""Paddle Inference, on what X2Paddle makes of the export."""

from __future__ import annotations

import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from pytest_convert.backends.paddle.repairs.names import variable
from pytest_convert.backends.target import Artifact, Settings, Target
from pytest_convert.core.cache import Cache
from pytest_convert.core.errors import UsageError, one_line
from pytest_convert.core.results import Tool

if TYPE_CHECKING:
    from pytest_convert.graph import Graph
    from pytest_convert.workers.client import ForkServer


class Paddle(Target):
    name = "paddle"
    title = "Paddle"
    runtime = "pytest_convert.backends.paddle.remote.paddle_session:Predictor"
    packages: ClassVar[Sequence[str]] = ("paddlepaddle", "x2paddle", "onnx")
    preload: ClassVar[Sequence[str]] = ("pytest_convert.backends.paddle.remote.paddle_session",)
    settings: ClassVar[Mapping[str, type | Sequence[str]]] = {
        "onednn": bool,
        "ir_optim": bool,
        "disabled_passes": list,
        "threads": int,
    }
    relaxations: ClassVar[Sequence[Settings]] = (
        {"onednn": False},
        {"onednn": False, "ir_optim": False},
    )
    tool = Tool.X2PADDLE
    optimizer = Tool.PADDLE_OPTIMIZER
    kernels = Tool.PADDLE
    converts = True

    @property
    def python(self) -> str:
        return self.toolchain.options.paddle_python

    def prepare(self, graph: Graph, folder: Path, repairs: Sequence[str]) -> Artifact:
        from pytest_convert.backends.paddle.conversion import convert

        return convert(self, graph, folder, repairs)

    @property
    def converter_python(self) -> str:
        return self.toolchain.options.paddle_python

    def converter(self) -> ForkServer:
        return self.server()

    def warm_up(self) -> None:
        super().warm_up()
        root = self.toolchain.options.cache
        if self.converts and (root is None or Cache(root).empty):
            self.warm_converter()

    def warm_converter(self) -> ForkServer:
        """X2Paddle takes seconds to import, so that waits until a conversion is certain."""
        (server := self.converter()).preload(
            ["pytest_convert.backends.paddle.remote.x2paddle_warm"]
        )
        return server

    def can_do_without_inference(self, made: Path) -> bool:
        """Whether what X2Paddle wrote before it failed is all that this target needs."""
        return False

    def collect(self, made: Path, folder: Path) -> str | None:
        """Move what this target loads out of X2Paddle's folder, and name its main file."""
        program = find_program(made)
        if program is not None:
            shutil.move(program.parent, folder)
        return program.name if program else None

    def adopt(self, graph: Graph, path: Path) -> Artifact:
        program = find_program(path)
        if program is None:
            raise UsageError(
                f"`artifacts` names {path}, where there is not exactly one Paddle Inference model: "
                "name its .json or .pdmodel file, or the folder that holds it"
            )
        renamed = {variable(name): name for name in graph.input_names}
        return Artifact(program, renamed, outputs=graph.output_names)

    def explain(self, kind: str, message: str) -> str:
        # The cause follows the generated code's traceback, or a C++ one.
        causes = list(re.finditer(r"^\s*(\w*(?:Error|Exception)): ", message, re.MULTILINE))
        text = message[causes[-1].start() :] if causes else f"{kind}: {message}"
        return one_line(text.split("[Hint")[0])

    def installation_advice(self) -> str:
        return "Install this package's `cpu` extra, name another --convert-paddle-python"


def find_program(path: Path) -> Path | None:
    """Paddle 3 saves `model.json` and Paddle 2 `model.pdmodel`; X2Paddle puts it in a subfolder."""
    if path.is_file():
        return path
    for folder in (path, path / "inference_model"):
        found = sorted(folder.glob("*.pdmodel")) or [
            program
            for program in folder.glob("*.json")
            if program.stem == "model" or program.with_suffix(".pdiparams").exists()
        ]
        if len(found) == 1:
            return found[0]
    return None
