"""Runs model.onnx in ONNX Runtime, for reproduce.py."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent


def run(case: Any, feeds: Any, ran: Any, cannot_tell: Any) -> Any:
    if case["tf32"]:
        del os.environ["NVIDIA_TF32_OVERRIDE"]
    import onnxruntime as ort

    options, settings = ort.SessionOptions(), case["settings"]
    level = settings.get("optimization", "all")
    level = "ORT_DISABLE_ALL" if level == "none" else f"ORT_ENABLE_{level.upper()}"
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
    options.intra_op_num_threads = settings.get("threads", 0)
    model = HERE / "model.onnx"
    providers = [each if isinstance(each, str) else tuple(each) for each in case["providers"]]
    names = [each if isinstance(each, str) else each[0] for each in providers]
    if lacking := [name for name in names if name not in ort.get_available_providers()]:
        cannot_tell(f"this fault needs {lacking[0]}, which this build of onnxruntime lacks")
    if not case["accelerator"]:
        return ort.InferenceSession(model, options, providers).run(None, feeds)

    if case["device"] == "cuda":
        ort.preload_dlls()
    with tempfile.TemporaryDirectory() as folder:
        options.enable_profiling = True
        options.profile_file_prefix = str(Path(folder, "profile"))
        try:
            session = ort.InferenceSession(model, options, providers, enable_fallback=False)
        except (RuntimeError, ValueError) as error:  # A model's faults have types of their own.
            cannot_tell(f"ONNX Runtime could not start {', '.join(names)}: {error}")
        session.disable_fallback()
        if dropped := [name for name in names if name not in session.get_providers()]:
            cannot_tell(f"ONNX Runtime could not start {dropped[0]}, and went on without it")
        outputs = session.run(None, feeds)
        for event in json.loads(Path(session.end_profiling()).read_bytes()):
            if event["cat"] == "Node" and event["name"].endswith("_kernel_time"):
                ran.add((event["args"]["op_name"], event["args"]["provider"] == names[0]))
    return outputs
