"""Paddle-Lite: the converted model optimized to a `.nb` file, and run on x86."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_convert.backends.paddle.inference import Paddle
from pytest_convert.backends.target import Artifact
from pytest_convert.core.errors import StageError
from pytest_convert.core.results import Stage, Tool

if TYPE_CHECKING:
    from pytest_convert.graph import Graph
    from pytest_convert.workers.client import ForkServer

_NEEDS = "paddlelite==2.13rc0, paddlepaddle==2.6.2 and x2paddle"


class PaddleLite(Paddle):
    name = "paddle-lite"
    title = "Paddle-Lite"
    runtime = "pytest_convert.backends.paddle.remote.lite_session:Predictor"
    packages = ("paddlelite",)
    preload = ()
    settings = {}
    relaxations = ()
    tool = Tool.PADDLE_LITE
    follows = Paddle.name

    @property
    def python(self) -> str:
        return self.toolchain.options.lite_python

    @property
    def converter_python(self) -> str:
        """Paddle-Lite reads only Paddle 2's format, which Paddle 3 can write for few models."""
        own = set(Paddle.packages) <= self.toolchain.installed(self.python).keys()
        return self.python if own else super().converter_python

    def require_installed(self) -> None:
        super().require_installed()
        if self.converter_python != self.python:
            Paddle(self.toolchain).require_installed()

    def installation_advice(self) -> str:
        return f"Install {_NEEDS} under Python 3.10, and name it with --convert-lite-python"

    def converter(self) -> ForkServer:
        flags = {"FLAGS_enable_pir_api": "0"}
        return self.toolchain.server(self.converter_python, ["paddle"], environment=flags)

    def prepare(self, graph: Graph, folder: Path, repairs: Sequence[str]) -> Artifact:
        from pytest_convert.workers.client import RemoteError

        try:
            artifact = super().prepare(graph, folder, repairs)
        except StageError as error:
            if self.converter_python != self.python:
                error.cause += f" (Paddle 2 may do better: install {_NEEDS} together)"
            raise
        limit = self.toolchain.options.patience
        with contextlib.closing(self.server().fork()) as worker:
            try:
                worker.call(
                    Stage.LOAD,
                    limit,
                    "pytest_convert.backends.paddle.remote.lite_session:optimize",
                    path=str(artifact.path),
                )
            except RemoteError as error:
                raise StageError(Stage.LOAD, self.explain(*error.chain[0])) from None
        return replace(artifact, path=artifact.path.with_suffix(".nb"))
