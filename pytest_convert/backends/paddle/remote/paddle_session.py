"""One Paddle Inference predictor."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import paddle
from paddle import inference

from pytest_convert.backends.op_record import OpRecord
from pytest_convert.backends.paddle.remote import paddle_ops
from pytest_convert.backends.runner import NoDevice
from pytest_convert.core.arrays import Array, Arrays
from pytest_convert.core.errors import one_line


def _require_gpu() -> None:
    if not paddle.is_compiled_with_cuda():
        raise NoDevice(
            f"the paddlepaddle in {sys.executable} is a CPU build. Install paddlepaddle-gpu in an "
            "environment of its own, and name its python with --convert-paddle-python"
        )
    if not paddle.device.cuda.device_count():
        raise NoDevice("paddlepaddle-gpu finds no GPU. It needs a visible one, and its driver")
    try:
        ones = paddle.to_tensor([[[[1.0]]]], place=paddle.CUDAPlace(0))
        paddle.nn.functional.conv2d(ones, ones).numpy()
    except Exception as error:
        raise NoDevice(f"paddlepaddle-gpu cannot use the GPU: {one_line(str(error))}") from None


class Predictor:
    probe_cuda = staticmethod(_require_gpu)

    def __init__(self, path: str, device: str, settings: dict[str, Any]) -> None:
        # Paddle's handlers allocate, so after heap corruption they deadlock where it would crash.
        paddle.disable_signal_handler()
        program = Path(path)
        weights = program.with_suffix(".pdiparams")
        config = inference.Config(path, str(weights) if weights.exists() else "")
        config.disable_glog_info()
        if device == "cuda":
            _require_gpu()
            config.enable_use_gpu(64, 0)
        if "onednn" in settings:
            (config.enable_mkldnn if settings["onednn"] else config.disable_mkldnn)()
        if "ir_optim" in settings:
            config.switch_ir_optim(settings["ir_optim"])
        for name in settings.get("disabled_passes", ()):
            config.delete_pass(name)
        if "threads" in settings:
            config.set_cpu_math_library_num_threads(settings["threads"])
        self._predictor = inference.create_predictor(config)
        self.inputs = self._predictor.get_input_names()
        self.outputs = self._predictor.get_output_names()

    def run(self, feeds: Arrays) -> list[Array]:
        for name, array in feeds.items():
            self._predictor.get_input_handle(name).copy_from_cpu(array)
        if self._predictor.run() is False:
            raise RuntimeError("the predictor reported a failed run")
        outputs = map(self._predictor.get_output_handle, self.outputs)
        return [output.copy_to_cpu() for output in outputs]

    def watch(self, feeds: Arrays) -> list[OpRecord]:
        """A kernel leaves its outputs where it ran, and moving them is an op of its own."""
        records = []

        def note(op: str, name: str, tensor: Any) -> None:
            dtype = str(tensor.dtype).rpartition(".")[2]
            on_gpu = tensor.place.is_gpu_place()
            records.append(paddle_ops.from_output(op, on_gpu, dtype, tensor.shape))

        self._predictor.register_output_hook(note)
        self.run(feeds)
        return records
