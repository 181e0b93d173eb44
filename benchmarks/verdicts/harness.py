"""The one way into the plugin: a toolchain that knows the simulated targets, and runs a cell."""

from __future__ import annotations

import copy
import tempfile
import uuid
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from torch import nn

from benchmarks.verdicts.model import Model
from pytest_convert.core.config import Config
from pytest_convert.core.results import Outcome, Result
from pytest_convert.engine.toolchain import Toolchain
from pytest_convert.targets import Target
from pytest_convert.workers.worker import Launcher
from tests import engine

ROUTES = ("module", "file+module", "file")
"""`convert_roundtrip(module)`, `convert_onnx(path, reference=module)` and `convert_onnx(path)`."""


class SequentialTarget(Target):
    name = "sequential"
    title = "sums taken one term after another"
    runtime = "benchmarks.verdicts.simulated.sequential:Sequential"
    preload = ("benchmarks.verdicts.simulated.sequential", "benchmarks.verdicts.simulated.winograd")


class WinogradTarget(SequentialTarget):
    name = "winograd"
    title = "Winograd convolutions"
    runtime = "benchmarks.verdicts.simulated.winograd:Winograd"


class GpuTarget(Target):
    name = "gpu-kernels"
    title = "cuDNN's and cuBLAS's kernels"
    runtime = "benchmarks.verdicts.simulated.gpu:Gpu"

    def launcher(
        self, device: str = "cpu", environment: Mapping[str, str] | None = None
    ) -> Launcher:
        """Its worker sees the GPU, although the cell's other targets are on the CPU."""
        variables = {"NVIDIA_TF32_OVERRIDE": "0", "ORT_DISABLE_TELEMETRY": "1"}
        return self.host.pool.python(self.python, ["benchmarks.verdicts.simulated.gpu"], variables)


@dataclass(frozen=True)
class Conversion:
    """A model in one dtype, and a file that claims to compute it."""

    model: Model
    dtype: str
    module: nn.Module
    path: Path
    device: str = "cpu"
    """Where the plugin finds the module."""

    @classmethod
    def exported(cls, model: Model, dtype: str, folder: Path) -> Conversion:
        module = model.build(dtype)
        path = model.export(module, dtype, folder / f"{model.name}-{dtype}.onnx")
        return cls(model, dtype, module, path)


def replay_options(failure: Outcome) -> dict[str, Any]:
    """The options under which a cell runs only the input that failed."""
    return {"seed": failure.seed, "sizes": failure.sizes or {}, "draw": failure.draw}


class Harness:
    def __init__(self, cache: Path) -> None:
        self.cache = cache
        self._options = Config(cache=cache / "conversions", diagnosis=False)
        self.toolchain = Toolchain(self._options)
        for target in (SequentialTarget, WinogradTarget, GpuTarget):
            self.toolchain.targets[target.name] = target

    def check(
        self,
        conversion: Conversion,
        route: str,
        targets: Sequence[str],
        options: dict[str, Any],
        **given: Any,
    ) -> Result:
        """Run one cell. `options` are the run's, and `given` are arguments of the fixture."""
        self.toolchain.config = replace(self._options, targets=tuple(targets), **options)
        model = conversion.model
        given = {
            **model.domain.declared(conversion.dtype),
            "repairs": "auto",
            "settings": {"onnxruntime": {"threads": 1}},
            # A cell that has failed before would try that input first.
            "id": uuid.uuid4().hex,
            "opset": model.opset,
            **given,
        }
        module = conversion.module
        if conversion.device != "cpu":
            module = copy.deepcopy(module).to(conversion.device)
        if route == "file+module":
            given["reference"] = module
        source = module if route == "module" else conversion.path
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return engine.check(self.toolchain, Path(folder), source, **given)

    def close(self) -> None:
        self.toolchain.close()
