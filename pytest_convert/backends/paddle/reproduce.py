"""Converts model.onnx with X2Paddle and runs it in Paddle Inference, for reproduce.py."""

import sys
import tempfile
import types
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent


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


def run(case: Any, feeds: Any, ran: Any, cannot_tell: Any) -> Any:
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
