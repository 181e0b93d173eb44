"""One ONNX Runtime session."""

from __future__ import annotations

import os
import sys
import tempfile
from typing import Any

import numpy as np
import onnxruntime as ort

from pytest_convert.backends.onnxruntime import bfloat16, providers
from pytest_convert.backends.onnxruntime import profile as ort_profile
from pytest_convert.backends.op_record import OpRecord
from pytest_convert.backends.runner import BadSetting, NoDevice
from pytest_convert.core.arrays import Array, Arrays
from pytest_convert.core.errors import one_line
from pytest_convert.workers.log import complaints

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
        self._path, self._settings = path, settings
        self._providers = providers.of(settings, device)
        providers.require_fit(self._providers, device)
        if any(provider.uses_tf32 for provider in self._providers):
            os.environ.pop("NVIDIA_TF32_OVERRIDE", None)  # It would overrule that option.
        if device == "cuda":
            _load_cuda()
        _require_available(self._providers)
        self._session = self._open(self._options())
        self.inputs = [value.name for value in self._session.get_inputs()]

    def run(self, feeds: Arrays) -> list[Array]:
        return list(map(bfloat16.widened, bfloat16.run(self._session, feeds)))

    def watch(self, feeds: Arrays) -> list[OpRecord]:
        del self._session  # The GPU need not hold the model twice.
        with tempfile.TemporaryDirectory() as folder:
            options = self._options()
            ort_profile.request(options, folder)
            self._session = self._open(options)
            self.run(feeds)
            return ort_profile.records(self._session, self._providers[0].name)

    def _options(self) -> Any:
        options = ort.SessionOptions()
        options.graph_optimization_level = _LEVELS[self._settings.get("optimization", "all")]
        options.intra_op_num_threads = self._settings.get("threads", 0)
        # Idle threads would otherwise spin while PyTorch and the other targets need the cores.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        return options

    def _open(self, options: Any) -> Any:
        asked = [provider.argument for provider in self._providers]
        try:
            session = ort.InferenceSession(self._path, options, asked, enable_fallback=False)
        except (RuntimeError, ValueError) as error:  # A model's faults have types of their own.
            if asked == [providers.CPU]:
                raise
            cause = "; ".join(complaints(str(error))) or one_line(str(error))
            raise self._not_started(self._providers, f": {cause}") from None
        session.disable_fallback()  # Older versions ignore `enable_fallback`.
        # Where a library does not load, it logs that and builds a session all the same.
        started = session.get_providers()
        if dropped := [provider for provider in self._providers if provider.name not in started]:
            raise self._not_started(dropped, f" and fell back to {', '.join(started)}")
        return session

    def _not_started(self, suspects: list[providers.Provider], how: str) -> Exception:
        if "providers" not in self._settings:
            return NoDevice(f"onnxruntime-gpu could not start CUDA{how}. {_NEEDS}")
        names = " or ".join(each.name for each in suspects if each.name != providers.CPU)
        return BadSetting(
            f"ONNX Runtime could not start {names or providers.CPU}{how}. Check its options in "
            "'providers', and that its device and its libraries are there"
        )

    @classmethod
    def probe_cuda(cls) -> None:
        """Run one convolution, which needs the driver, the CUDA libraries and cuDNN."""
        import onnx.parser

        model = onnx.parser.parse_model(
            '<ir_version: 7, opset_import: ["": 13]>'
            "probe (float[1,1,2,2] x) => (float[1,1,1,1] y) { y = Conv(x, x) }"
        )
        cls(model.SerializeToString(), "cuda", {}).run({"x": np.ones((1, 1, 2, 2), np.float32)})


def _load_cuda() -> None:
    if providers.CUDA not in ort.get_available_providers():
        raise NoDevice(
            f"the onnxruntime in {sys.executable} is a CPU build. Replace it: "
            "pip uninstall onnxruntime && pip install 'onnxruntime-gpu[cuda,cudnn]'"
        )
    if not hasattr(ort, "preload_dlls"):
        raise NoDevice(f"onnxruntime-gpu {ort.__version__} is too old: install 1.21 or newer")
    ort.preload_dlls()


def _require_available(asked: list[providers.Provider]) -> None:
    """ONNX Runtime only warns of a provider that it lacks."""
    available = ort.get_available_providers()
    if lacking := [provider.name for provider in asked if provider.name not in available]:
        raise BadSetting(
            f"the onnxruntime in {sys.executable} has no {' and no '.join(lacking)}. Install a "
            f"build that has, or use one of {', '.join(available)}"
        )
