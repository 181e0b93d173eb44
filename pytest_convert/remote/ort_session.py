"""One ONNX Runtime session."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
import onnxruntime as ort

from pytest_convert.remote import Buffers, Feeds, NoDevice

_CUDA = "CUDAExecutionProvider"
_LEVELS = {
    "none": ort.GraphOptimizationLevel.ORT_DISABLE_ALL,
    "basic": ort.GraphOptimizationLevel.ORT_ENABLE_BASIC,
    "extended": ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED,
    "all": ort.GraphOptimizationLevel.ORT_ENABLE_ALL,
}


class Session:
    def __init__(self, path: str | bytes, device: str, settings: dict[str, Any]) -> None:
        ort.disable_telemetry_events()
        options = ort.SessionOptions()
        options.graph_optimization_level = _LEVELS[settings.get("optimization", "all")]
        options.intra_op_num_threads = settings.get("threads", 0)
        # Idle threads would otherwise spin while PyTorch and Paddle need the cores.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        providers: list[Any] = ["CPUExecutionProvider"]
        if device == "cuda":
            if _CUDA not in ort.get_available_providers():
                raise NoDevice(
                    f"the onnxruntime in {sys.executable} is a CPU build. Replace it: "
                    "pip uninstall onnxruntime && pip install 'onnxruntime-gpu[cuda,cudnn]'"
                )
            ort.preload_dlls()
            # An exhaustive search would run again at each new size.
            providers.insert(0, (_CUDA, {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}))
        session = ort.InferenceSession(path, options, providers=providers)
        session.disable_fallback()
        if device == "cuda" and session.get_providers()[0] != _CUDA:
            raise NoDevice(
                "onnxruntime-gpu could not start CUDA and fell back to the CPU. "
                "It needs a visible GPU, its driver, and the CUDA and cuDNN that it was built for"
            )
        self._session = session
        self.inputs = [value.name for value in session.get_inputs()]

    def run(self, feeds: Feeds) -> Buffers:
        return list(self._session.run(None, feeds))

    @classmethod
    def probe_cuda(cls) -> None:
        """Run one convolution, which needs the driver, the CUDA libraries and cuDNN."""
        import onnx.parser

        model = onnx.parser.parse_model(
            '<ir_version: 7, opset_import: ["": 13]>'
            "probe (float[1,1,2,2] x) => (float[1,1,1,1] y) { y = Conv(x, x) }"
        )
        cls(model.SerializeToString(), "cuda", {}).run({"x": np.ones((1, 1, 2, 2), np.float32)})
