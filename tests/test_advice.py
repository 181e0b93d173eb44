"""Each cure that docs/failures.md gives for a fault of the export, beside the fault."""

import pytest
import torch
import torch.nn.functional as F

from pytest_convert import Status, Tool
from tests.cases import CASES
from tests.engine import Lambda
from tests.verdicts.kit import graph


def attend(self, x):
    q, k, v = (t.unflatten(2, (2, 4)).transpose(1, 2) for t in self.qkv(x).chunk(3, 2))
    return F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)


def always_pad(x):
    x = F.pad(x, (0, 0, 0, (4 - x.shape[1] % 4) % 4))
    return x.reshape(x.shape[0], -1, 4, 3).mean(2)


CURES = {
    "multihead_attention_length_frozen": {"source": Lambda(attend, qkv=torch.nn.Linear(8, 24))},
    "window_padding_branch": {"source": Lambda(always_pad)},
    "floor_divide_negative": {"source": Lambda(lambda n: torch.div(n, 4, rounding_mode="floor"))},
    "scatter_add_duplicates": {"opset": 16},
    "bilinear_opset10_no_half_pixel": {"opset": 11},
}


@pytest.mark.parametrize("name", CURES)
def test_the_cure_for_a_fault_of_the_corpus(ort, name):
    case = CASES[name]
    given = {"source": case.build(), "opset": case.opset, **case.arguments}
    assert ort(**{**given, **CURES[name]}).status is Status.PASSED


@pytest.mark.parametrize("convert", [int, float])
def test_a_size_that_stays_a_tensor_is_not_frozen(ort, convert):
    frozen = ort(Lambda(lambda x: x / convert(x.shape[0])), inputs={"x": ("n",)})
    assert frozen.tool == Tool.EXPORTER
    assert f"{convert.__name__}()" in frozen.message
    assert ort(Lambda(lambda x: x / x.shape[0]), inputs={"x": ("n",)}).status is Status.PASSED


def test_a_line_that_a_repair_handles_is_not_the_one_to_rewrite(paddle, tmp_path):
    text = """g (float[n,2] x) => (float[n,2] y) <float[2] w = {1, 2}> {
        t = LayerNormalization(x, w)  byte = Cast<to=17>(t)  y = Cast<to=1>(byte) }"""
    path = graph(tmp_path / "m.onnx", text, 19)
    stock, repaired = paddle(path), paddle(path, repairs="auto")
    assert (stock.node.op, repaired.node.op) == ("LayerNormalization", "Cast")
    assert 'repairs="auto"' in stock.message
    assert "write that line" not in stock.message
    assert repaired.message.startswith("The direct converter cannot convert")
    assert "write that line" in repaired.message
