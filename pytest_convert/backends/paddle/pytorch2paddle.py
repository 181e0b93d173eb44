"""X2Paddle's direct front end: from a traced module to Paddle, with no ONNX between."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_convert.backends.paddle.inference import Paddle
from pytest_convert.backends.target import Artifact
from pytest_convert.core.errors import StageError, UsageError
from pytest_convert.core.results import Stage, Tool

if TYPE_CHECKING:
    from pytest_convert.engine.subject import Subject


class PyTorch2Paddle(Paddle):
    name = "pytorch2paddle"
    title = "Paddle (pytorch2paddle)"
    packages = ("paddlepaddle", "x2paddle", "torch")
    tool = Tool.PYTORCH2PADDLE
    converts = False
    reads_onnx = False

    def prepare_module(self, subject: Subject, folder: Path) -> Artifact:
        from pytest_convert.backends.paddle.conversion import cause, nothing_written, plain_folder
        from pytest_convert.workers.client import RemoteError

        if subject.exporter is None:
            raise UsageError(f"target {self.name} converts a module: use it with convert_roundtrip")
        signature, limit = subject.oracle.signature, self.toolchain.options.patience
        arrays = signature.arrays(signature.example)
        names = [tensor.name for tensor in subject.exporter.reference.call.tensors]
        with (
            plain_folder() as made,
            contextlib.closing(self.converter().fork()) as worker,
        ):
            subject.exporter.save_trace(arrays, traced := Path(made, "traced.pt"))
            try:
                inputs = [arrays[name] for name in names]
                worker.send(
                    Stage.CONVERT,
                    limit,
                    "pytest_convert.backends.paddle.remote.x2paddle_run:convert_trace",
                    inputs,
                    path=str(traced),
                )
                worker.receive(Stage.CONVERT)
            except RemoteError as error:
                raise StageError(Stage.CONVERT, cause(self, error)) from None
            if (program := self.collect(Path(made), folder)) is None:
                raise nothing_written(worker.log)
        return Artifact(folder / program, {f"x{index}": name for index, name in enumerate(names)})
