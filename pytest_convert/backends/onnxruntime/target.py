"""The `onnxruntime` target. It always runs the export as it came, unrepaired."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_convert.backends.fault import Fault
from pytest_convert.backends.host import Package
from pytest_convert.backends.onnxruntime import errors
from pytest_convert.backends.target import Target
from pytest_convert.core.errors import StageError
from pytest_convert.core.results import Stage, Tool

if TYPE_CHECKING:
    from pytest_convert.workers.worker import RemoteError

UNOPTIMIZED = {"optimization": "none"}


class OnnxRuntime(Target):
    name = "onnxruntime"
    title = "ONNX Runtime"
    packages = (Package("onnxruntime", ["onnxruntime-gpu"]),)
    installation = ("Install this package's `cpu` extra",)
    runtime = "pytest_convert.backends.onnxruntime.runner:Runner"
    preload = ("pytest_convert.backends.onnxruntime.runner",)
    settings = {"optimization": ("all", "extended", "basic", "none"), "threads": int}
    relaxations = ({"optimization": "extended"}, {"optimization": "basic"}, UNOPTIMIZED)
    tool = kernels = Tool.ONNXRUNTIME
    optimizer = "onnxruntime-optimizer"
    blame = {optimizer: "ONNX Runtime's optimizer"}

    def explain(self, kind: str, message: str) -> str:
        return errors.explain(message)

    def failure(self, stage: Stage, error: RemoteError) -> StageError:
        return errors.failure(stage, self.explain(*error.chain[0]))

    def write_reproducer(self, fault: Fault) -> dict[str, Any] | None:
        fault.ship(Path(__file__).with_name("reproduce.py"))
        return {}
