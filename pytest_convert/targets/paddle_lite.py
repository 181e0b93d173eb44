"""Paddle-Lite: the converted model optimized to a `.nb` file, and run on x86."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_convert.errors import StageError
from pytest_convert.results import Stage, Tool
from pytest_convert.targets.base import Artifact
from pytest_convert.targets.paddle import Paddle

if TYPE_CHECKING:
    from pytest_convert.graph import Graph
    from pytest_convert.workers.client import ForkServer


class PaddleLite(Paddle):
    name = "paddle-lite"
    title = "Paddle-Lite"
    runtime = "pytest_convert.remote.lite_session:Predictor"
    packages = ("paddlelite",)
    preload = ()
    settings = {}
    relaxations = ()
    tool = Tool.PADDLE_LITE
    follows = Paddle.name

    @property
    def python(self) -> str:
        return self.toolchain.options.lite_python

    def require_installed(self) -> None:
        Paddle(self.toolchain).require_installed()
        super().require_installed()

    def installation_advice(self) -> str:
        return (
            "Install paddlelite==2.13rc0 under Python 3.10 and name it with --convert-lite-python"
        )

    def converter(self) -> ForkServer:
        """Paddle-Lite reads only the program format of Paddle 2."""
        python, flags = self.toolchain.options.paddle_python, {"FLAGS_enable_pir_api": "0"}
        return self.toolchain.server(python, ["paddle"], environment=flags)

    def prepare(self, graph: Graph, folder: Path, repairs: Sequence[str]) -> Artifact:
        from pytest_convert.workers.client import RemoteError

        artifact, limit = super().prepare(graph, folder, repairs), self.toolchain.options.patience
        with contextlib.closing(self.server().fork()) as worker:
            try:
                worker.call(Stage.LOAD, limit, "lite_session.optimize", path=str(artifact.path))
            except RemoteError as error:
                error.raise_if_setup(self.python)
                raise StageError(Stage.LOAD, self.explain(*error.chain[0])) from None
        return replace(artifact, path=artifact.path.with_suffix(".nb"))
