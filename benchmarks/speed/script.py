"""What a careful user writes without the plugin, at the very sizes that the plugin chose.

python -m benchmarks.speed.script REPORT.json process   X2Paddle in a new process for each cell
python -m benchmarks.speed.script REPORT.json tuned     one process that imports everything once
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path


def convert(path: str, folder: str) -> None:
    from pytest_convert.backends.paddle.remote import onnx_api

    if "onnx.mapping" not in sys.modules:
        onnx_api.patch()
    from x2paddle.convert import onnx2paddle

    sys.modules.pop("x2paddle_code", None)
    with sys.modules["paddle"].utils.unique_name.guard():
        onnx2paddle(path, folder, disable_feedback=True)


def main(report: str, style: str) -> None:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import numpy as np
    import onnxruntime as ort
    import torch
    from paddle import inference

    from benchmarks.speed.models import WORKLOADS

    tried = {
        c["name"]: c["targets"]["paddle"]["tried"]
        for c in json.loads(Path(report).read_text())["cells"]
    }
    options = ort.SessionOptions()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    for name, workload in WORKLOADS.items():
        model, inputs = workload.build().eval(), []
        for row in tried[name]:
            sizes = dict(zip(workload.dims, row, strict=False))
            shape = [sizes.get(axis, axis) for axis in workload.shape]
            inputs.append(
                torch.randint(workload.vocabulary, shape)
                if workload.vocabulary
                else torch.randn(shape)
            )
        with torch.no_grad():
            wanted = [model(x).numpy() for x in inputs]  # Once, for all the opsets.
        axes = {"x": {i: axis for i, axis in enumerate(workload.shape) if isinstance(axis, str)}}
        for opset in workload.opsets:
            with tempfile.TemporaryDirectory() as folder:
                path, made = f"{folder}/model.onnx", f"{folder}/inference_model/model"
                torch.onnx.export(
                    model,
                    (inputs[1],),
                    path,
                    opset_version=opset,
                    input_names=["x"],
                    dynamic_axes=axes,
                    dynamo=False,
                )
                if style == "tuned":
                    convert(path, folder)
                else:
                    subprocess.run([sys.executable, "-m", __spec__.name, path, folder], check=True)
                session = ort.InferenceSession(path, options)
                config = inference.Config(f"{made}.json", f"{made}.pdiparams")
                config.disable_glog_info()
                predictor = inference.create_predictor(config)
                for x, want in zip(inputs, wanted, strict=True):
                    predictor.get_input_handle("x2paddle_x").copy_from_cpu(x.numpy())
                    predictor.run()
                    got = predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu()
                    for output in (got, *session.run(None, {"x": x.numpy()})):
                        assert output.shape == want.shape
                        assert np.allclose(output, want, 1e-3, 1e-4)
                del session, predictor


if __name__ == "__main__":
    (convert if sys.argv[1].endswith(".onnx") else main)(*sys.argv[1:])
