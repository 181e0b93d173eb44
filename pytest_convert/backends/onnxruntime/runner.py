"""One ONNX Runtime session."""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

from pytest_convert.backends.onnxruntime import bfloat16
from pytest_convert.backends.onnxruntime import profile as ort_profile
from pytest_convert.backends.op_record import OpRecord
from pytest_convert.backends.runner import NoDevice
from pytest_convert.core.arrays import Array, Arrays
from pytest_convert.core.errors import one_line
from pytest_convert.workers.log import complaints

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_NEEDS = "It needs a visible GPU, its driver, and the CUDA and cuDNN that it was built for"
_LEVELS = {
    "none": ort.GraphOptimizationLevel.ORT_DISABLE_ALL,
    "basic": ort.GraphOptimizationLevel.ORT_ENABLE_BASIC,
    "extended": ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED,
    "all": ort.GraphOptimizationLevel.ORT_ENABLE_ALL,
}


class Runner:
    def __init__(self, path: str | bytes, device: str, settings: dict[str, Any]) -> None:
        ort.disable_telemetry_events()
        self._path, self._device, self._settings = path, device, settings
        self._session = self._open(self._options())
        self.inputs = [value.name for value in self._session.get_inputs()]

    def run(self, feeds: Arrays) -> list[Array]:
        return list(map(bfloat16.widened, bfloat16.run(self._session, feeds)))

    def watch(self, feeds: Arrays) -> list[OpRecord]:
        del self._session  # The GPU need not hold the model twice.
        with tempfile.TemporaryDirectory() as folder:
            options = self._options()
            options.enable_profiling = True
            options.profile_file_prefix = str(Path(folder, "profile"))
            self._session = self._open(options)
            self.run(feeds)
            return ort_profile.records(Path(self._session.end_profiling()))

    def _options(self) -> Any:
        options = ort.SessionOptions()
        options.graph_optimization_level = _LEVELS[self._settings.get("optimization", "all")]
        options.intra_op_num_threads = self._settings.get("threads", 0)
        # Idle threads would otherwise spin while PyTorch and the other targets need the cores.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        return options

    def _open(self, options: Any) -> Any:
        if self._device == "cuda":
            session = _on_cuda(self._path, options)
        else:
            session = ort.InferenceSession(self._path, options, [_CPU], enable_fallback=False)
        session.disable_fallback()  # Older versions ignore `enable_fallback`.
        return session

    @classmethod
    def probe_cuda(cls) -> None:
        """Run one convolution, which needs the driver, the CUDA libraries and cuDNN."""
        import onnx.parser

        model = onnx.parser.parse_model(
            '<ir_version: 7, opset_import: ["": 13]>'
            "probe (float[1,1,2,2] x) => (float[1,1,1,1] y) { y = Conv(x, x) }"
        )
        cls(model.SerializeToString(), "cuda", {}).run({"x": np.ones((1, 1, 2, 2), np.float32)})


def _on_cuda(path: str | bytes, options: Any) -> Any:
    if _CUDA not in ort.get_available_providers():
        raise NoDevice(
            f"the onnxruntime in {sys.executable} is a CPU build. Replace it: "
            "pip uninstall onnxruntime && pip install 'onnxruntime-gpu[cuda,cudnn]'"
        )
    if not hasattr(ort, "preload_dlls"):
        raise NoDevice(f"onnxruntime-gpu {ort.__version__} is too old: install 1.21 or newer")
    ort.preload_dlls()
    # An exhaustive search would run again at each new size.
    cuda = (_CUDA, {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"})
    try:
        session = ort.InferenceSession(path, options, [cuda, _CPU], enable_fallback=False)
    except RuntimeError as error:  # A model's faults have types of ONNX Runtime's own.
        cause = "; ".join(complaints(str(error))) or one_line(str(error))
        raise NoDevice(f"onnxruntime-gpu could not start CUDA: {cause}. {_NEEDS}") from None
    # Where a library does not load, it logs that and builds a CPU session all the same.
    if session.get_providers()[0] != _CUDA:
        raise NoDevice(f"onnxruntime-gpu could not start CUDA and fell back to the CPU. {_NEEDS}")
    return session
