"""MiniLM in float16 and in int8, against its float32 source."""

import transformers

from benchmarks.shipping.cells import check
from pytest_convert import Cosine
from tests.lossy import edited, scaling, to_float16, to_int8

ORT = {"targets": "onnxruntime"}


def run(toolchain):
    model = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")

    def result(label, transform, **given):
        return check(toolchain, label, model, transform=transform, dims={"seq": (1, 128)}, **given)

    half, int8 = {"compare": Cosine(0.999)}, {"compare": Cosine(0.9)}
    wrong_half = edited(scaling("layer.3.output.LayerNorm.weight", 2), after=to_float16)
    wrong_int8 = edited(scaling("_scale", 4, 20), after=to_int8)
    return all(
        [
            result("float16", to_float16, repairs="auto", **half).ok,
            not result("float16, one wrong scale", wrong_half, **half, **ORT).ok,
            not result("int8, no criterion", to_int8, **ORT).ok,
            result("int8", to_int8, repairs="auto", **int8).ok,
            not result("int8, one wrong scale", wrong_int8, **int8, **ORT).ok,
        ]
    )
