"""Paddle-Lite: the converted model optimized to a `.nb` file, and run on x86."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_convert.backends.artifact import Artifact
from pytest_convert.backends.paddle.base import X2PaddleTarget
from pytest_convert.backends.paddle.inference import Paddle
from pytest_convert.core import phrases
from pytest_convert.core.errors import StageError
from pytest_convert.core.results import Stage

if TYPE_CHECKING:
    from pytest_convert.graph import Graph
    from pytest_convert.workers.worker import Launcher

_NEEDS = "paddlelite==2.13rc0, paddlepaddle==2.6.2, x2paddle and onnx-ir"


class PaddleLite(X2PaddleTarget):
    name = "paddle-lite"
    title = "Paddle-Lite"
    runtime = "pytest_convert.backends.paddle.remote.lite_session:LitePredictor"
    packages = ("paddlelite",)
    installation = (
        f"Install {_NEEDS} under Python 3.10, and name it with ",
        phrases.option("lite-python"),
    )
    python_option = "lite-python"
    preload = ()
    tool = "paddle-lite"
    follows = Paddle.name

    @property
    def converter_python(self) -> str:
        """Paddle-Lite reads only Paddle 2's format, which Paddle 3 can write for few models."""
        if len(self.host.versions(self.python, Paddle.packages)) == len(Paddle.packages):
            return self.python
        return Paddle(self.host).python

    def require_installed(self) -> None:
        super().require_installed()
        if self.converter_python != self.python:
            Paddle(self.host).require_installed()

    def converter_launcher(self) -> Launcher:
        flags = {"FLAGS_enable_pir_api": "0"}
        return self.host.python(self.converter_python, ["paddle"], environment=flags)

    def prepare(self, graph: Graph, folder: Path, repairs: Sequence[str]) -> Artifact:
        from pytest_convert.workers.worker import RemoteError

        try:
            artifact = super().prepare(graph, folder, repairs)
        except StageError as error:
            if self.converter_python != self.python:
                error.cause += f" (Paddle 2 may do better: install {_NEEDS} together)"
            raise
        timeout = self.host.slow_timeout
        with contextlib.closing(self.launcher().worker()) as worker:
            try:
                worker.call(
                    Stage.LOAD,
                    timeout,
                    "pytest_convert.backends.paddle.remote.lite_session:optimize",
                    path=str(artifact.path),
                )
            except RemoteError as error:
                raise self.failure(Stage.LOAD, error) from None
        return replace(artifact, path=artifact.path.with_suffix(".nb"))
