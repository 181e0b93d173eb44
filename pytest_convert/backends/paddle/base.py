"""What the targets that go through X2Paddle have in common."""

from __future__ import annotations

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from pytest_convert.backends.artifact import Artifact
from pytest_convert.backends.fault import Fault
from pytest_convert.backends.host import Package
from pytest_convert.backends.paddle import errors, layout
from pytest_convert.backends.paddle.repairs import REPAIRS
from pytest_convert.backends.repair import Repair
from pytest_convert.backends.target import Target
from pytest_convert.core import phrases
from pytest_convert.core.cache import Cache
from pytest_convert.workers import installed

if TYPE_CHECKING:
    from pytest_convert.graph import Graph
    from pytest_convert.workers.worker import Launcher

PADDLEPADDLE = Package("paddlepaddle", ["paddlepaddle-gpu"])
_ALSO_SHAPE_A_CONVERSION = ("python", "numpy", "protobuf", "sympy", installed.code_of("x2paddle"))
"""Its code is among them, since people patch X2Paddle where it is installed."""


class X2PaddleTarget(Target):
    packages: ClassVar[Sequence[str | Package]] = (PADDLEPADDLE, "x2paddle", "onnx")
    installation: ClassVar[phrases.Message] = (
        "Install this package's `cpu` extra, name another ",
        phrases.option("paddle-python"),
    )
    python_option = "paddle-python"
    preload: ClassVar[Sequence[str]] = ("pytest_convert.backends.paddle.remote.paddle_session",)
    repairs: ClassVar[Mapping[str, Repair]] = REPAIRS
    tool = converter_tool = "x2paddle"
    converter_title = "X2Paddle"
    kernels = "paddle"
    optimizer = "paddle-optimizer"
    blame: ClassVar[Mapping[str, str]] = {
        tool: "X2Paddle's conversion, or in a Paddle op that it chose",
        kernels: "Paddle",
        optimizer: "Paddle's optimizer",
    }

    @property
    def converts(self) -> bool:
        return self.reads_onnx

    def prepare(self, graph: Graph, folder: Path, repairs: Sequence[str]) -> Artifact:
        from pytest_convert.backends.paddle import conversion

        return conversion.convert(self, graph, folder, repairs)

    @property
    def converter_python(self) -> str:
        return self.python

    def converter_launcher(self) -> Launcher:
        return self.launcher()

    def converter_identity(self) -> object:
        packages = [*X2PaddleTarget.packages, *_ALSO_SHAPE_A_CONVERSION]
        python = self.converter_python
        return [self.name, python, self.host.versions(python, packages)]

    def warm_up(self) -> None:
        super().warm_up()
        if self.converts and (self.host.cache is None or Cache(self.host.cache).empty):
            self.warm_converter()

    def warm_converter(self) -> Launcher:
        """X2Paddle takes seconds to import, so that waits until a conversion is certain."""
        launcher = self.converter_launcher()
        launcher.preload(["pytest_convert.backends.paddle.remote.x2paddle_warm"])
        return launcher

    def can_do_without_inference(self, made: Path) -> bool:
        """Whether what X2Paddle wrote before it failed is all that this target needs."""
        return False

    def collect(self, made: Path, folder: Path) -> str | None:
        """Move what this target loads out of X2Paddle's folder, and name its main file."""
        program = layout.find_program(made)
        if program is None:
            return None
        shutil.move(program.parent, folder)
        return program.name

    @classmethod
    def files_of(cls, folder: Path, model: str | None) -> set[str]:
        return layout.files_of(folder, model)

    def explain(self, kind: str, message: str) -> str:
        return errors.explain(kind, message)

    def write_reproducer(self, fault: Fault) -> dict[str, Any] | None:
        """The script runs only Paddle Inference."""
        return None
