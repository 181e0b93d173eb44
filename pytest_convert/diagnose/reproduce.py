"""Shows the fault that case.json describes. `python reproduce.py` fails while it lasts."""

import json
import os
import sys
import tempfile
import types
from pathlib import Path
from typing import Any

import numpy as np

HERE = Path(__file__).resolve().parent


def run_onnxruntime(case: Any, feeds: Any) -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort

    options = ort.SessionOptions()
    level = case["settings"].get("optimization", "all")
    level = "ORT_DISABLE_ALL" if level == "none" else f"ORT_ENABLE_{level.upper()}"
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
    cuda = [("CUDAExecutionProvider", {"use_tf32": "0"})] * (case["device"] == "cuda")
    providers = [*cuda, "CPUExecutionProvider"]
    return ort.InferenceSession(HERE / "model.onnx", options, providers).run(None, feeds)


def convert(case: Any) -> Path:
    import onnx

    if case["onnx_api"]:  # X2Paddle needs two modules that a current onnx does not give it.
        __import__("onnx.version")
        kinds = onnx.helper.get_all_tensor_dtypes()
        table = {kind: onnx.helper.tensor_dtype_to_np_dtype(kind) for kind in kinds}
        mapping: Any = types.SimpleNamespace(TENSOR_TYPE_TO_NP_TYPE=table)
        sys.modules["onnx.mapping"] = mapping
    from x2paddle.convert import onnx2paddle

    folder = tempfile.mkdtemp()
    try:
        onnx2paddle(str(HERE / "model.onnx"), folder, disable_feedback=True)
    except SystemExit as stop:
        sys.exit(f"FAULT: X2Paddle called exit({stop.code})")
    return Path(folder, "inference_model")


def run_paddle(case: Any, feeds: Any) -> Any:
    os.environ["NVIDIA_TF32_OVERRIDE"] = "0"
    import paddle

    folder = HERE / "inference_model" if (HERE / "inference_model").exists() else convert(case)
    paddle.disable_signal_handler()
    programs = [*folder.glob("model.json"), *folder.glob("model.pdmodel")]
    if not programs:
        sys.exit("FAULT: X2Paddle wrote no model")
    weights = "".join(map(str, folder.glob("model.pdiparams")))
    config, settings = paddle.inference.Config(str(programs[0]), weights), case["settings"]
    if case["device"] == "cuda":
        config.enable_use_gpu(64, 0)
    if "onednn" in settings:
        (config.enable_mkldnn if settings["onednn"] else config.disable_mkldnn)()
    config.switch_ir_optim(settings.get("ir_optim", True))
    for name in settings.get("disabled_passes", ()):
        config.delete_pass(name)
    predictor = paddle.inference.create_predictor(config)
    for name in predictor.get_input_names():
        predictor.get_input_handle(name).copy_from_cpu(feeds[name])
    predictor.run()
    return [predictor.get_output_handle(n).copy_to_cpu() for n in predictor.get_output_names()]


def main() -> None:
    case = json.loads((HERE / "case.json").read_bytes())
    inputs, expected, allowed = (
        list(np.load(HERE / f"{name}.npz").values()) for name in ("inputs", "expected", "allowed")
    )
    run = run_paddle if case["runtime"] == "paddle" else run_onnxruntime
    outputs = run(case, dict(zip(case["inputs"], inputs, strict=True)))
    if len(outputs) < len(expected):
        sys.exit(f"FAULT: {len(outputs)} outputs, expected {len(expected)}")
    for want, limit, got in zip(expected, allowed, outputs, strict=False):
        if (got.shape, got.dtype) != (want.shape, want.dtype):
            sys.exit(f"FAULT: got {got.dtype}{got.shape}, expected {want.dtype}{want.shape}")
        if (wrong := ~np.isclose(got, want, 0, limit, equal_nan=True)).any():
            sys.exit(f"FAULT: got {got[wrong][:5]}, expected {want[wrong][:5]}")
    print("The outputs are as expected.")


if __name__ == "__main__":
    main()
