"""X2Paddle's generated `Layer`, run in dynamic-graph mode."""

from __future__ import annotations

import inspect
import os
import runpy
import sys
import tempfile
from pathlib import Path
from typing import Any

import paddle

from pytest_convert.backends.op_record import OpRecord
from pytest_convert.backends.paddle.remote import paddle_ops
from pytest_convert.backends.paddle.remote.marks import mark
from pytest_convert.backends.paddle.remote.paddle_session import Predictor
from pytest_convert.core.arrays import Array, Arrays


class Layer:
    probe_cuda = staticmethod(Predictor.probe_cuda)

    def __init__(self, path: str, device: str, settings: dict[str, Any]) -> None:
        paddle.disable_signal_handler()
        if device == "cuda":
            self.probe_cuda()
        paddle.set_device("gpu" if device == "cuda" else "cpu")
        sys.dont_write_bytecode = True
        sys.path.insert(0, str(Path(path).parent))
        self._layer = runpy.run_path(path)["ONNXModel"]()
        self._layer.set_dict(paddle.load(str(Path(path).with_name("model.pdparams"))))
        self._layer.eval()
        self.inputs = list(inspect.signature(self._layer.forward).parameters)

    def _forward(self, feeds: Arrays) -> list[Any]:
        outputs = self._layer(**{name: paddle.to_tensor(array) for name, array in feeds.items()})
        return list(outputs) if isinstance(outputs, tuple) else [outputs]

    def run(self, feeds: Arrays) -> list[Array]:
        with paddle.no_grad():
            return [output.numpy() for output in self._forward(feeds)]

    def watch(self, feeds: Arrays) -> list[OpRecord]:
        """Needs the log that the target's `watching` environment turns on."""
        with tempfile.TemporaryFile() as log:
            stderr = os.dup(2)
            os.dup2(log.fileno(), 2)
            try:
                self.run(feeds)
            finally:
                os.dup2(stderr, 2)
                os.close(stderr)
            log.seek(0)
            return paddle_ops.from_log(log.read().decode(errors="replace"))

    def gradients(self, feeds: Arrays) -> list[tuple[list[float], bool]]:
        """Each float parameter's mark, and whether a backward pass reaches it."""
        self._layer.train()
        outputs = [output.sum() for output in self._forward(feeds) if not output.stop_gradient]
        paddle.autograd.backward(
            [output for output in outputs if output.is_floating_point()] or [paddle.zeros([])]
        )
        self._layer.eval()
        weights = [weight for weight in self._layer.parameters() if weight.is_floating_point()]
        return [(mark(weight.numpy()), weight.grad is not None) for weight in weights]
