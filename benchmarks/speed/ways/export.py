"""An export script, which takes the folder to write in."""

import sys

import torch
from models import VOCABULARY, encoder

if __name__ == "__main__":
    torch.onnx.export(
        encoder(),
        (torch.randint(VOCABULARY, (2, 9)),),
        f"{sys.argv[1]}/model.onnx",
        input_names=["ids"],
        dynamic_axes={"ids": {0: "batch", 1: "seq"}},
        opset_version=17,
        dynamo=False,
    )
