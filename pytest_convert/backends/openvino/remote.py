"""OpenVINO's converter and runtime. Reproducers get a copy, so it needs only OpenVINO and numpy."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Importing OpenVINO sends an event and writes under the home folder. Where this package cannot be
# imported it uses a stub that does nothing, whereas only new releases have a switch.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino as ov  # noqa: E402
from openvino.frontend import FrontEndManager  # noqa: E402

_PRECISION, _THREADS = "INFERENCE_PRECISION_HINT", "INFERENCE_NUM_THREADS"
_LOW_BITS = 16
"""Those of a float32 that a bfloat16 leaves out."""
_WITHOUT_QUANTIZATION = {"DYNAMIC_QUANTIZATION_GROUP_SIZE": 0, "KV_CACHE_PRECISION": "f32"}
"""Whatever the precision, it would round to 8 bits what meets 8-bit weights, and KV caches."""


class BadSetting(Exception):
    """This CPU cannot do what the settings ask."""


def convert(path: str, folder: str, ranges: Any, device: str, settings: dict[str, Any]) -> str:
    """Write the IR, with its dynamic axes unbounded and its weights as they are."""
    model = ov.convert_model(path)
    _restore_inputs(model, path)
    ov.save_model(model, Path(folder, "model.xml"), compress_to_fp16=False)
    return "model.xml"


def _restore_inputs(model: Any, path: str) -> None:
    """Give the IR the inputs of the ONNX graph, under their names.

    The converter names an input after a Dropout that reads it. It also gives an input that is an
    output an unused twin, which takes its name.
    """
    places = FrontEndManager().load_by_framework("onnx").load(path).get_inputs()
    names = [place.get_names()[0] for place in places]
    if len(names) != len(model.inputs):  # Some releases drop unused inputs.
        return
    for name, port in zip(names, model.inputs, strict=True):
        if names.count(name) > 1 and not port.target_inputs:
            model.remove_parameter(port.node)
            continue
        port.node.friendly_name = name
        port.add_names({name})
        # An input that is an output is saved under that output's names alone.
        for reader in port.target_inputs:
            if reader.get_node().get_type_name() == "Result":
                reader.get_node().output(0).add_names({name})


class Runner:
    def __init__(self, path: str, device: str, settings: dict[str, Any]) -> None:
        core, asked = ov.Core(), settings.get("precision", "f32")
        # Each worker would otherwise pin its threads to the same cores.
        config = {"ENABLE_CPU_PINNING": False, _THREADS: settings.get("threads", 0)}
        if asked != "auto":
            config[_PRECISION] = asked
        compiled = core.compile_model(path, "CPU", config | _WITHOUT_QUANTIZATION)
        self.used = {
            "precision": compiled.get_property(_PRECISION).get_type_name(),
            "default_precision": core.get_property("CPU", _PRECISION).get_type_name(),
        }
        if asked not in ("auto", self.used["precision"]):
            raise BadSetting(
                f"OpenVINO cannot compute in {asked} on this CPU, and would use "
                f"{self.used['precision']}. Set another `precision`, or use a CPU that has {asked}"
            )
        if "threads" in settings:
            self.used["threads"] = compiled.get_property(_THREADS)
        self._compiled, self._request = compiled, compiled.create_infer_request()
        self.inputs = [_name(port) for port in compiled.inputs]
        self.outputs = [_name(port) for port in compiled.outputs]

    def run(self, feeds: dict[str, NDArray[Any]]) -> list[NDArray[Any]]:
        for index, port in enumerate(self._compiled.inputs):
            self._request.set_input_tensor(index, _to_tensor(feeds[self.inputs[index]], port))
        self._request.infer()
        return [_to_array(tensor) for tensor in self._request.output_tensors]


def _name(port: Any) -> str:
    """A tensor also gets the names of those that were merged into it. Its node has its own."""
    own: str = port.node.friendly_name.partition("/sink_port_")[0]
    return own if own in port.names else min(port.names, default=own)


def _to_tensor(array: NDArray[Any], port: Any) -> Any:
    """In the array's own dtype, since `infer` would cast a wrong one without a word."""
    if port.element_type == ov.Type.bf16 and array.dtype == np.float32:
        tensor = ov.Tensor(ov.Type.bf16, array.shape)
        tensor.data.view(np.uint16)[...] = array.view(np.uint32) >> _LOW_BITS
    else:
        tensor = ov.Tensor(ov.Type(array.dtype), array.shape)
        tensor.data[...] = array
    return tensor


def _to_array(tensor: Any) -> NDArray[Any]:
    """A copy, since the next run reuses the memory. A bfloat16's bits come labelled float16."""
    if tensor.element_type != ov.Type.bf16:
        return np.array(tensor.data)
    bits = np.array(tensor.data.view(np.uint16), np.uint32)
    bits <<= _LOW_BITS
    return bits.view(np.float32)
