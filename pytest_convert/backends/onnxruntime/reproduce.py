"""Runs model.onnx in ONNX Runtime, for reproduce.py."""

import json
import tempfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent


def run(case: Any, feeds: Any, ran: Any, cannot_tell: Any) -> Any:
    import onnxruntime as ort

    options, settings = ort.SessionOptions(), case["settings"]
    level = settings.get("optimization", "all")
    level = "ORT_DISABLE_ALL" if level == "none" else f"ORT_ENABLE_{level.upper()}"
    options.graph_optimization_level = getattr(ort.GraphOptimizationLevel, level)
    options.intra_op_num_threads = settings.get("threads", 0)
    model, cpu, cuda = HERE / "model.onnx", "CPUExecutionProvider", "CUDAExecutionProvider"
    if case["device"] == "cpu":
        return ort.InferenceSession(model, options, [cpu]).run(None, feeds)

    if cuda not in ort.get_available_providers():
        cannot_tell("this fault needs CUDA, and this onnxruntime is a CPU build")
    ort.preload_dlls()
    providers = [(cuda, {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}), cpu]
    with tempfile.TemporaryDirectory() as folder:
        options.enable_profiling = True
        options.profile_file_prefix = str(Path(folder, "profile"))
        try:
            session = ort.InferenceSession(model, options, providers, enable_fallback=False)
        except RuntimeError as error:  # A model's faults have types of ONNX Runtime's own.
            cannot_tell(f"ONNX Runtime could not start CUDA: {error}")
        session.disable_fallback()
        if session.get_providers()[0] != cuda:
            cannot_tell("ONNX Runtime could not start CUDA, and fell back to the CPU")
        outputs = session.run(None, feeds)
        for event in json.loads(Path(session.end_profiling()).read_bytes()):
            if event["cat"] == "Node" and event["name"].endswith("_kernel_time"):
                ran.add((event["args"]["op_name"], event["args"]["provider"] == cuda))
    return outputs
