"""X2Paddle's direct front end: from a traced module to Paddle, with no ONNX between."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_convert.backends.artifact import Artifact
from pytest_convert.backends.paddle import errors
from pytest_convert.backends.paddle.base import PADDLEPADDLE, X2PaddleTarget
from pytest_convert.backends.paddle.inference import Paddle
from pytest_convert.core.results import Stage

if TYPE_CHECKING:
    from pytest_convert.core.arrays import Arrays

_CONVERT = "pytest_convert.backends.paddle.remote.x2paddle_run:convert_trace"


class PyTorch2Paddle(X2PaddleTarget):
    name = "pytorch2paddle"
    title = "Paddle (pytorch2paddle)"
    packages = (PADDLEPADDLE, "x2paddle", "torch")
    reads_onnx = False
    repairs = {}
    runtime = Paddle.runtime
    settings = Paddle.settings
    relaxations = Paddle.relaxations
    tool = name
    blame = {**Paddle.blame, tool: "X2Paddle's PyTorch front end"}
    advice = {tool: 'take the ONNX route: target paddle, with repairs="auto"'}

    def prepare_trace(
        self, save: Callable[[Path], None], example: Arrays, folder: Path
    ) -> Artifact:
        from pytest_convert.backends.paddle.x2paddle_conversion import plain_folder
        from pytest_convert.workers.worker import RemoteError

        with plain_folder() as made, contextlib.closing(self.launcher().worker()) as worker:
            traced = Path(made, "traced.pt")
            save(traced)
            inputs, timeout = list(example.values()), self.host.slow_timeout
            try:
                worker.send(Stage.CONVERT, timeout, _CONVERT, inputs, path=str(traced))
                worker.receive(Stage.CONVERT)
            except RemoteError as error:
                raise errors.of_conversion(error) from None
            if (program := self.collect(Path(made), folder)) is None:
                raise errors.nothing_written(worker.log)
        return Artifact(folder / program, {f"x{index}": name for index, name in enumerate(example)})
