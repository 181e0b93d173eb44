"""Paddle-Lite's optimizer, and its predictor."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from paddlelite import lite

from pytest_convert.backends.runner import NoDevice
from pytest_convert.core.arrays import Array, Arrays
from pytest_convert.workers.calls import Reply


def optimize(_: list[Array], path: str) -> Reply:
    program, optimizer = Path(path), lite.Opt()
    weights = program.with_suffix(".pdiparams")
    weights.touch()  # A model with no parameters has no such file, and the optimizer wants one.
    optimizer.set_model_file(path)
    optimizer.set_param_file(str(weights))
    optimizer.set_valid_places("x86")
    optimizer.set_model_type("naive_buffer")
    optimizer.set_optimize_out(str(program.with_suffix("")))
    optimizer.run()
    return None, []


class LitePredictor:
    def __init__(self, path: str, device: str, settings: dict[str, Any]) -> None:
        if device != "cpu":
            raise NoDevice("Paddle-Lite runs on the CPU only")
        config = lite.MobileConfig()
        config.set_model_from_file(path)
        self._predictor = lite.create_paddle_predictor(config)
        self.inputs = self._predictor.get_input_names()

    def run(self, feeds: Arrays) -> list[Array]:
        for name, array in feeds.items():
            self._predictor.get_input_by_name(name).from_numpy(array)
        self._predictor.run()
        count = len(self._predictor.get_output_names())
        return [self._predictor.get_output(index).numpy().copy() for index in range(count)]
