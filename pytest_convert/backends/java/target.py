"""The `onnxruntime-java` target: the export as it came, run through `ai.onnxruntime`."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_convert.backends.fault import Fault
from pytest_convert.backends.java import CLASS_PATH, jvm
from pytest_convert.backends.onnxruntime import errors
from pytest_convert.backends.onnxruntime.target import OnnxRuntime
from pytest_convert.backends.target import Target
from pytest_convert.core import phrases
from pytest_convert.core.errors import SetupError, StageError
from pytest_convert.core.results import Stage, Tool

if TYPE_CHECKING:
    from pytest_convert.workers.worker import Launcher, RemoteError

_ERROR_CODE = re.compile(r"^Error code - \w+ - message: ")


class OnnxRuntimeJava(Target):
    name = "onnxruntime-java"
    title = "ONNX Runtime for Java"
    packages = (name, "java")
    settings = {key: OnnxRuntime.settings[key] for key in ("optimization", "threads")}
    relaxations = OnnxRuntime.relaxations
    tool = name
    kernels = Tool.ONNXRUNTIME
    optimizer = OnnxRuntime.optimizer
    follows = OnnxRuntime.name
    blame = {**OnnxRuntime.blame, Tool.ONNXRUNTIME: OnnxRuntime.title}

    def versions(self) -> dict[str, str]:
        try:
            return dict(self._worker().versions)
        except SetupError:
            return {}

    def require_installed(self) -> None:
        self._worker()

    def command(self) -> Sequence[str]:
        return self._worker().command

    def launcher(
        self, device: str = "cpu", environment: Mapping[str, str] | None = None
    ) -> Launcher:
        return super().launcher(device, {**jvm.ENVIRONMENT, **(environment or {})})

    def explain(self, kind: str, message: str) -> str:
        if kind == "OrtException":
            return errors.explain(_ERROR_CODE.sub("", message))
        return super().explain(kind, message)

    def failure(self, stage: Stage, error: RemoteError) -> StageError:
        return errors.failure(stage, self.explain(*error.chain[0]))

    def write_reproducer(self, fault: Fault) -> dict[str, Any] | None:
        from pytest_convert.workers import wire

        fault.ship(Path(__file__).with_name("reproduce.py"))
        for path in (jvm.SOURCE, Path(jvm.__file__), Path(wire.__file__)):
            shutil.copyfile(path, fault.folder / path.name)
        return {"class_path": self._worker().class_path, "outputs": fault.graph.output_names}

    def _worker(self) -> jvm.Worker:
        """The run's compiled worker. A build that fails is not tried again either."""
        given = self.host.options.get(CLASS_PATH.name)
        built = self.host.pool.once((self.name, given), lambda: self._build(given))
        if isinstance(built, SetupError):
            raise SetupError(*built.message)
        return built

    def _build(self, given: str | None) -> jvm.Worker | SetupError:
        class_path = given or jvm.absolute([os.environ.get("CLASSPATH", "")], Path())
        advice: phrases.Message
        try:
            return jvm.build(class_path, self.host.pool.folder())
        except jvm.NoJdk as error:
            cause, advice = str(error), ["Install one and point JAVA_HOME at it"]
        except jvm.NoJar as error:
            option = phrases.option(CLASS_PATH.name)
            cause, advice = str(error), ["Name the jar in ", option, " or CLASSPATH"]
        otherwise = ", or leave the target out with ", phrases.option("targets")
        return SetupError(f"target {self.name} {cause}. ", *advice, *otherwise)
