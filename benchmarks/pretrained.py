"""A handed-over MiniLM, in an environment that has Paddle alone, against PyTorch on sentences.

python -m benchmarks.pretrained
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

import numpy as np
import torch
import transformers

SENTENCES = ["The export froze the batch.", "A converted model should fail early and loudly.", "Ok"]
SERVE = """
import json, sys, numpy as np
from paddle import inference
manifest = json.load(open("out/manifest.json"))
assert not manifest["settings"]
config = inference.Config("out/" + manifest["model"], "out/model.pdiparams")
predictor = inference.create_predictor(config)
for given in manifest["inputs"]:
    array = np.load("batch.npz")[given["declared_as"]]
    predictor.get_input_handle(given["name"]).copy_from_cpu(array)
predictor.run()
np.save("served.npy", predictor.get_output_handle(predictor.get_output_names()[0]).copy_to_cpu())
"""


class Encoder(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> torch.Tensor:
        return self.model(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


name = "sentence-transformers/all-MiniLM-L6-v2"
encoder = Encoder(transformers.AutoModel.from_pretrained(name)).eval()
tokens = transformers.AutoTokenizer.from_pretrained(name)(
    SENTENCES, padding=True, return_tensors="pt"
)
batch = {key: tokens[key] for key in ("input_ids", "attention_mask")}
with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)

    def run(*command: str | Path) -> None:
        subprocess.run(command, cwd=folder, check=True)

    axes = {key: {0: "batch", 1: "seq"} for key in batch}
    example = tuple(tensor[:2, :9] for tensor in batch.values())
    torch.onnx.export(
        encoder,
        example,
        folder / "model.onnx",
        input_names=list(batch),
        dynamic_axes=axes,
        opset_version=17,
        dynamo=False,
    )
    declared = [
        "--dim=batch=1:16",
        "--dim=seq=1:128",
        "--range=input_ids=0:30521",
        "--mask=attention_mask",
    ]
    run(
        Path(sys.executable).with_name("pytest-convert"),
        "convert",
        "model.onnx",
        *declared,
        "-o",
        "out",
    )
    run(sys.executable, "-m", "venv", "clean")
    run("clean/bin/pip", "install", "-q", f"paddlepaddle=={metadata.version('paddlepaddle')}")
    np.savez(folder / "batch.npz", **batch)
    run("clean/bin/python", "-I", "-c", SERVE)
    error = np.abs(np.load(folder / "served.npy") - encoder(**batch).detach().numpy()).max()
print(f"largest difference from PyTorch on {len(SENTENCES)} sentences: {error:.2g}")
sys.exit(bool(error > 1e-4))
