"""What Paddle's targets have in common: X2Paddle, or the direct converter in its place."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from pytest_convert.backends.artifact import Artifact
from pytest_convert.backends.fault import Fault
from pytest_convert.backends.host import Package
from pytest_convert.backends.paddle import errors, layout
from pytest_convert.backends.paddle.repairs import DIRECT, ONNX_API, REPAIRS
from pytest_convert.backends.repair import Repair
from pytest_convert.backends.target import Target
from pytest_convert.core import phrases
from pytest_convert.core.cache import Cache
from pytest_convert.core.errors import SetupError, StageError
from pytest_convert.workers import installed

if TYPE_CHECKING:
    from pytest_convert.graph import Graph
    from pytest_convert.workers.worker import Launcher

PADDLEPADDLE = Package("paddlepaddle", ["paddlepaddle-gpu"])
_ALSO_SHAPE_A_CONVERSION = ("python", "numpy", "protobuf", "sympy", installed.code_of("x2paddle"))
"""Its code is among them, since people patch X2Paddle where it is installed."""
_DIRECT_NEEDS = ("onnx-ir", "sympy")


class X2PaddleTarget(Target):
    packages: ClassVar[Sequence[str | Package]] = (PADDLEPADDLE, "x2paddle", "onnx")
    installation: ClassVar[phrases.Message] = (
        "Install this package's `cpu` extra, name another ",
        phrases.option("paddle-python"),
    )
    python_option = "paddle-python"
    preload: ClassVar[Sequence[str]] = ("pytest_convert.backends.paddle.remote.paddle_session",)
    repairs: ClassVar[Mapping[str, Repair]] = REPAIRS
    trains = False
    tool = converter_tool = "x2paddle"
    converter_title = "X2Paddle"
    kernels = "paddle"
    optimizer = "paddle-optimizer"
    blame: ClassVar[Mapping[str, str]] = {
        tool: "X2Paddle's conversion, or in a Paddle op that it chose",
        DIRECT.name: "pytest-convert's direct converter, or in a Paddle op that it chose",
        kernels: "Paddle",
        optimizer: "Paddle's optimizer",
    }
    advice: ClassVar[Mapping[str, str]] = {
        DIRECT.name: "write that line with other ops, or report it to pytest-convert"
    }

    @property
    def converts(self) -> bool:
        return self.reads_onnx

    def prepare(self, graph: Graph, folder: Path, repairs: Sequence[str]) -> Artifact:
        """By the direct converter where one of the repairs asks for that, and else by X2Paddle."""
        from pytest_convert.backends.paddle import x2paddle_conversion

        faults = [name for name in repairs if REPAIRS[name].converter]
        if fitting := [name for name in faults if REPAIRS[name].applies(graph.model)]:
            return self._prepare_directly(graph, folder, (*dict.fromkeys([*fitting, DIRECT.name]),))
        with_shim = ONNX_API.name in repairs
        convert = partial(x2paddle_conversion.convert, self, graph, folder, with_shim)
        return self._cached(graph, folder, with_shim, convert, self.host.expects_refusal)

    def _prepare_directly(self, graph: Graph, folder: Path, applied: tuple[str, ...]) -> Artifact:
        from pytest_convert.backends.paddle import direct_conversion

        python = self.converter_python
        found = self.host.versions(python, _DIRECT_NEEDS)
        if missing := [name for name in _DIRECT_NEEDS if name not in found]:
            raise SetupError(
                f"repairs need {' and '.join(missing)} in {python}: install that there"
            )
        choices = {
            "may_be_empty": direct_conversion.empty_axes(graph, self.deployment.ranges),
            "to_train": self.trains,
        }

        def convert() -> Artifact:
            launcher, timeout = self.converter_launcher(), self.host.slow_timeout
            launcher.preload([direct_conversion.MODULE])
            return direct_conversion.convert(launcher, timeout, graph, folder, choices)

        try:
            artifact = self._cached(graph, folder, [found, choices], convert)
        except StageError as error:
            error.repairs = applied
            raise
        return replace(artifact, repairs=applied)

    def _cached(
        self,
        graph: Graph,
        folder: Path,
        choices: object,
        convert: Callable[[], Artifact],
        keeps_refusals: bool = False,
    ) -> Artifact:
        from pytest_convert.backends import conversion

        python = self.converter_python
        versions = self.host.versions(python, [*X2PaddleTarget.packages, *_ALSO_SHAPE_A_CONVERSION])
        flags = {name: value for name, value in os.environ.items() if name.startswith("FLAGS_")}
        shaped_by = [self.name, python, versions, flags, choices]
        return conversion.cached(
            self.host,
            graph,
            shaped_by,
            folder,
            lambda: conversion.Converted(convert()),
            keeps_refusals,
        )

    @property
    def converter_python(self) -> str:
        return self.python

    def converter_launcher(self) -> Launcher:
        return self.launcher()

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
