"""Shows the fault that case.json describes.

`python reproduce.py` exits 1 while the fault lasts, and 2 if it needs CUDA and cannot use it.
"""

import json
import os
import re
import sys
import tempfile
import types
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

HERE = Path(__file__).resolve().parent
Ran = set[tuple[str, bool]]
"""Each op that ran in a CUDA session, and whether it ran on the GPU."""
NO_WORK = re.compile("memcpy|shadow_|feed|fetch|shape|full|fill_constant", re.IGNORECASE)
"""The ops that only transfer a tensor, read its shape or make a constant."""


def cannot_tell(reason: str) -> NoReturn:
    print(f"CANNOT TELL: {reason}", file=sys.stderr)
    sys.exit(2)


def run_onnxruntime(case: Any, feeds: Any, ran: Ran) -> Any:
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


def run_paddle(case: Any, feeds: Any, ran: Ran) -> Any:
    import paddle

    on_cuda = case["device"] == "cuda"
    if on_cuda and not (paddle.is_compiled_with_cuda() and paddle.device.cuda.device_count()):
        cannot_tell("this fault needs CUDA, and Paddle is a CPU build or finds no GPU")
    paddle.set_device("cpu")  # For the conversion. The predictor has a device of its own.
    folder = HERE / "inference_model" if (HERE / "inference_model").exists() else convert(case)
    paddle.disable_signal_handler()
    programs = [*folder.glob("model.json"), *folder.glob("model.pdmodel")]
    if not programs:
        sys.exit("FAULT: X2Paddle wrote no model")
    weights = "".join(map(str, folder.glob("model.pdiparams")))
    config, settings = paddle.inference.Config(str(programs[0]), weights), case["settings"]
    if on_cuda:
        config.enable_use_gpu(64, 0)
    if "onednn" in settings:
        (config.enable_mkldnn if settings["onednn"] else config.disable_mkldnn)()
    if "ir_optim" in settings:
        config.switch_ir_optim(settings["ir_optim"])
    if "threads" in settings:
        config.set_cpu_math_library_num_threads(settings["threads"])
    for name in settings.get("disabled_passes", ()):
        config.delete_pass(name)
    predictor = paddle.inference.create_predictor(config)

    def note(op: str, name: str, tensor: Any) -> None:
        ran.add((op.partition(":")[0].removeprefix("pd_op."), tensor.place.is_gpu_place()))

    if on_cuda:
        predictor.register_output_hook(note)
    for name in predictor.get_input_names():
        predictor.get_input_handle(name).copy_from_cpu(feeds[name])
    predictor.run()
    return [predictor.get_output_handle(n).copy_to_cpu() for n in predictor.get_output_names()]


def main() -> None:
    case = json.loads((HERE / "case.json").read_bytes())
    inputs, expected, allowed = (
        list(np.load(HERE / f"{name}.npz").values()) for name in ("inputs", "expected", "allowed")
    )
    os.environ.update(ORT_DISABLE_TELEMETRY="1", NVIDIA_TF32_OVERRIDE="0")
    ran: Ran = set()
    run = run_paddle if case["runtime"] == "paddle" else run_onnxruntime
    outputs = run(case, dict(zip(case["inputs"], inputs, strict=True)), ran)
    on_gpu = sorted(op for op, gpu in ran if gpu and not NO_WORK.match(op))
    if case["device"] == "cuda":
        print("On the GPU:", ", ".join(on_gpu) or "nothing")
        print("On the CPU:", ", ".join(sorted(op for op, gpu in ran if not gpu)) or "nothing")
    if len(outputs) < len(expected):
        sys.exit(f"FAULT: {len(outputs)} outputs, expected {len(expected)}")
    for want, limit, got in zip(expected, allowed, outputs, strict=False):
        if (got.shape, got.dtype) != (want.shape, want.dtype):
            sys.exit(f"FAULT: got {got.dtype}{got.shape}, expected {want.dtype}{want.shape}")
        if (wrong := ~np.isclose(got, want, 0, limit, equal_nan=True)).any():
            sys.exit(f"FAULT: got {got[wrong][:5]}, expected {want[wrong][:5]}")
    if case["device"] == "cuda" and not on_gpu:
        cannot_tell("the outputs are right, but no op ran on the GPU")
    print("The outputs are as expected.")


if __name__ == "__main__":
    main()
