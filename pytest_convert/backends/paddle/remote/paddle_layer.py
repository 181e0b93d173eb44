"""A `Layer` in dynamic-graph mode: X2Paddle's code, or a program of the direct converter's."""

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
        self._is_code = path.endswith(".py")
        if self._is_code:
            sys.dont_write_bytecode = True
            self._layer = runpy.run_path(path)["ONNXModel"]()
            self._layer.set_dict(paddle.load(str(Path(path).with_name("model.pdparams"))))
            self.inputs = list(inspect.signature(self._layer.forward).parameters)
        else:
            self._layer = paddle.jit.load(str(Path(path).with_suffix("")))
            self.inputs = [spec.name for spec in self._layer._input_spec()]
        self._layer.eval()

    def _forward(self, feeds: Arrays) -> list[Any]:
        outputs = self._layer(*(paddle.to_tensor(feeds[name]) for name in self.inputs))
        return list(outputs) if isinstance(outputs, (tuple, list)) else [outputs]

    def run(self, feeds: Arrays) -> list[Array]:
        with paddle.no_grad():
            return [output.numpy() for output in self._forward(feeds)]

    def watch(self, feeds: Arrays) -> list[OpRecord] | None:
        """Needs the log that the target's `watching` environment turns on. A program logs none."""
        if not self._is_code:
            return None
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
        outputs = [output for output in self._forward(feeds) if output.is_floating_point()]
        if not self._is_code and paddle.__version__.startswith("2."):
            for output in outputs:  # Paddle 2 cuts every loaded program's outputs off.
                output.stop_gradient = False
        totals = [output.sum() for output in outputs if not output.stop_gradient]
        paddle.autograd.backward(totals or [paddle.zeros([])])
        self._layer.eval()
        weights = [weight for weight in self._layer.parameters() if weight.is_floating_point()]
        if not self._is_code:  # A program's constants are among its parameters.
            weights = [weight for weight in weights if not weight.name.startswith("untrainable")]
        return [(mark(weight.numpy()), weight.grad is not None) for weight in weights]
