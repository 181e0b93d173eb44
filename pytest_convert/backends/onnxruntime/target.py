"""The `onnxruntime` target. It always runs the export as it came, unrepaired."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_convert.backends.artifact import Note, Settings
from pytest_convert.backends.fault import Fault
from pytest_convert.backends.host import Accelerator, Package
from pytest_convert.backends.onnxruntime import errors, providers
from pytest_convert.backends.runner import BadSetting
from pytest_convert.backends.target import Target
from pytest_convert.core.errors import StageError, UsageError
from pytest_convert.core.results import Stage, Tool

if TYPE_CHECKING:
    from pytest_convert.workers.worker import RemoteError

UNOPTIMIZED = {"optimization": "none"}
_BUILDS = (
    *("gpu", "openvino", "directml", "qnn", "rocm", "migraphx", "cann", "vitisai", "webgpu"),
    *("trt-rtx", "azure", "silicon", "training"),
)
"""Each is a distribution, onnxruntime-NAME, that installs the same module with other providers."""


class OnnxRuntime(Target):
    name = "onnxruntime"
    title = "ONNX Runtime"
    packages = (Package("onnxruntime", [f"onnxruntime-{build}" for build in _BUILDS]),)
    installation = ("Install this package's `cpu` extra",)
    runtime = "pytest_convert.backends.onnxruntime.runner:Runner"
    preload = ("pytest_convert.backends.onnxruntime.runner",)
    settings = {
        "optimization": ("all", "extended", "basic", "none"),
        "threads": int,
        "providers": Sequence,
    }
    relaxations = ({"optimization": "extended"}, {"optimization": "basic"}, UNOPTIMIZED)
    tool = kernels = Tool.ONNXRUNTIME
    optimizer = "onnxruntime-optimizer"
    blame = {optimizer: "ONNX Runtime's optimizer"}

    @property
    def _providers(self) -> list[providers.Provider]:
        return providers.of(self.deployment.settings, self.deployment.device)

    @property
    def _uses_tf32(self) -> bool:
        return any(provider.uses_tf32 for provider in self._providers)

    def check_settings(self, settings: Settings) -> None:
        try:
            providers.of(settings, self.deployment.device)
        except BadSetting as error:
            raise UsageError(str(error)) from None
        super().check_settings(settings)

    @property
    def accelerator(self) -> Accelerator | None:
        first, *later = (provider.name for provider in self._providers)
        if first == providers.CPU:
            return None
        fallback = " or ".join([*(name for name in later if name != providers.CPU), "the CPU"])
        if first == providers.CUDA:
            return Accelerator(fallback=fallback)
        advice = "Check its options, take it out of `providers`"
        return Accelerator(first, first, fallback, advice, libraries="that provider's libraries")

    def without_accelerator(self, settings: Settings) -> Settings:
        return {name: value for name, value in settings.items() if name != "providers"}

    def notes(self, used: Settings) -> list[Note]:
        if self._uses_tf32:
            return [Note("TF32 is on, as `providers` asks")]
        return super().notes(used)

    def explain(self, kind: str, message: str) -> str:
        return errors.explain(message)

    def failure(self, stage: Stage, error: RemoteError) -> StageError:
        return errors.failure(stage, self.explain(*error.chain[0]))

    def write_reproducer(self, fault: Fault) -> dict[str, Any] | None:
        fault.ship(Path(__file__).with_name("reproduce.py"))
        return {"providers": [each.argument for each in self._providers], "tf32": self._uses_tf32}
