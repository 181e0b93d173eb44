"""ONNX Runtime runs each of these, and so does Paddle with `repairs="auto"`."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from pytest_convert import Input
from tests.verdicts.kit import Model, export, graph

AUTO = {"repairs": "auto", "targets": ["paddle"]}


def test_a_squeeze_that_becomes_an_if(convert_roundtrip):
    """Report: https://github.com/PaddlePaddle/X2Paddle/issues/878"""
    model = Model(
        lambda self, x: self.head(self.conv(x).relu().squeeze(2).permute(0, 2, 1)),
        conv=nn.Conv2d(1, 4, (8, 3), stride=(8, 1), padding=(0, 1)),
        head=nn.Linear(4, 5),
    )
    convert_roundtrip(
        model, inputs={"x": (1, 1, "h", "w")}, dims={"h": (8, 15), "w": (4, 16)}, **AUTO
    )


class Viterbi(nn.Module):
    def __init__(self):
        super().__init__()
        self.moves = nn.Parameter(torch.randn(4, 4))

    def forward(self, x):
        best = torch.zeros(1, 4)
        for t in range(x.size(0)):
            best = (best + self.moves).max(1)[0].unsqueeze(0) + x[t]
        return best


def test_a_loop_over_time(convert_roundtrip):
    """A tagger's CRF. Report: https://github.com/mead-ml/mead-baseline/pull/705"""
    convert_roundtrip(
        torch.jit.script(Viterbi()), inputs={"x": ("t", 4)}, dims={"t": (1, 10)}, **AUTO
    )


def test_non_max_suppression(convert_onnx, tmp_path):
    """Report: https://github.com/PaddlePaddle/X2Paddle/issues/560"""
    text = """g (float[b,n,2] corner, float[b,n,2] size, float[b,3,n] scores) => (int64[k,3] picked)
        <int64[1] most = {20}, float[1] overlap = {0.4}, float[1] least = {0.25}> {
        far = Add(corner, size)
        boxes = Concat<axis=2>(corner, far)
        picked = NonMaxSuppression(boxes, scores, most, overlap, least) }"""
    inputs = {
        "corner": Input(("b", "n", 2), low=0, high=1),
        "size": Input(("b", "n", 2), low=0.5, high=1),
        "scores": Input(("b", 3, "n"), low=0, high=1),
    }
    convert_onnx(
        graph(tmp_path / "m.onnx", text), inputs=inputs, dims={"b": (1, 2), "n": (1, 40)}, **AUTO
    )


def test_a_float16_network(convert_roundtrip):
    """Report: https://github.com/ultralytics/ultralytics/issues/18677"""
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.SiLU(), nn.Conv2d(8, 4, 1)).half()
    convert_roundtrip(
        model, inputs={"x": Input(("b", 3, 8, 8), dtype="float16")}, dims={"b": (1, 4)}, **AUTO
    )


def test_a_quantized_file(convert_onnx, tmp_path):
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        feeds = iter(
            {"x": np.random.default_rng(n).standard_normal((32, 16), "f")} for n in range(8)
        )

        def get_next(self):
            return next(self.feeds, None)

    model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 4))
    quantization.quantize_static(
        export(model, torch.randn(2, 16), tmp_path / "m.onnx"), tmp_path / "q.onnx", Reader()
    )
    convert_onnx(tmp_path / "q.onnx", **AUTO)


@pytest.mark.convert_opsets(20)
def test_bicubic_warping(convert_roundtrip):
    model = Model(
        lambda _, image, grid: F.grid_sample(image, grid, "bicubic", "border", align_corners=False)
    )
    convert_roundtrip(
        model,
        inputs={"image": (1, 1, 5, 5), "grid": Input((1, 4, 4, 2), low=-1.2, high=1.2)},
        **AUTO,
    )


@pytest.mark.convert_opsets(17)
def test_a_spectrogram(convert_roundtrip):
    def forward(self, x):
        return (
            torch.stft(x, 64, 16, window=self.window, center=False, return_complex=False)
            .pow(2)
            .sum(-1)
        )

    model = Model(forward, window=torch.hann_window(64))
    convert_roundtrip(model, inputs={"x": ("b", "t")}, dims={"b": (1, 2), "t": (64, 400)}, **AUTO)


def test_a_dilated_pool(convert_roundtrip):
    convert_roundtrip(
        nn.MaxPool2d(3, 1, dilation=2), inputs={"x": (1, 2, "h", 9)}, dims={"h": (5, 12)}, **AUTO
    )


EDGES = {
    "resize_channels_last": (
        "g (float[1,4,4,3] x) => (float[1,8,8,3] y) <int64[4] s = {1,8,8,3}>"
        '{ y = Resize<mode="nearest">(x, , , s) }',
        np.arange(48).reshape(1, 4, 4, 3),
    ),
    "log_sum_exp_of_a_masked_row": (
        "g (float[2,2] x) => (float[2] y) { y = ReduceLogSumExp<axes=[1], keepdims=0>(x) }",
        [[-np.inf, -np.inf], [0, 1]],
    ),
    "exclusive_cumulative_sum": (
        "g (float[3] x) => (float[3] y) <int64 a = {0}> { y = CumSum<exclusive=1>(x, a) }",
        [1, 2, 1e9],
    ),
    "top_k_takes_the_lower_index": (
        "g (float[9] x) => (float[3] v, int64[3] i) <int64[1] k = {3}> { v, i = TopK(x, k) }",
        [1] * 9,
    ),
    "the_largest_int64": (
        "g (float[2] x) => (int64[2] y)"
        "<float z = {0}, int64 big = {9223372036854775807}, int64 one = {1}>"
        "{ m = Greater(x, z)  y = Where(m, big, one) }",
        [1, -1],
    ),
}


@pytest.mark.parametrize("name", EDGES)
def test_an_edge_of_the_specification(convert_onnx, tmp_path, name):
    text, x = EDGES[name]
    convert_onnx(
        graph(tmp_path / "m.onnx", text), samples=[{"x": np.asarray(x, "f")}], examples=0, **AUTO
    )
