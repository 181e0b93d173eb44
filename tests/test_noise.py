"""Every kind of op gets noise, of the size of its rounding, in a module and in its graph."""

import copy

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from pytest_convert.arithmetic import Variant
from pytest_convert.engine import subjects
from pytest_convert.engine.job import Cell, Job
from pytest_convert.spec.arguments import FileArguments
from tests.engine import Lambda
from tests.test_compare import oracle_of

IMAGE, SEQUENCE = (2, 4, 12, 12), (2, 9, 8)


def attention(x):
    return F.scaled_dot_product_attention(*[x[:, None]] * 3, is_causal=True)


def scattered(x):
    index = (torch.arange(9) % 2)[None, :, None].expand_as(x)
    return torch.zeros_like(x).scatter_add(1, index, x)


ROUNDING = {
    "convolution": lambda: (nn.Conv2d(4, 4, 3), IMAGE),
    "transposed": lambda: (nn.ConvTranspose2d(4, 4, 2, 2, groups=2), IMAGE),
    "linear": lambda: (nn.Linear(8, 3), SEQUENCE),
    "instance norm": lambda: (nn.InstanceNorm2d(4, affine=True), IMAGE),
    "group norm": lambda: (nn.GroupNorm(2, 4), IMAGE),
    "batch norm": lambda: (nn.BatchNorm2d(4), IMAGE),
    "layer norm": lambda: (nn.LayerNorm(8), SEQUENCE),
    "local norm": lambda: (nn.LocalResponseNorm(2), IMAGE),
    "normalize": lambda: (Lambda(F.normalize), SEQUENCE),
    "deviation": lambda: (Lambda(lambda x: x.std()), SEQUENCE),
    "softmax": lambda: (nn.Softmax(1), SEQUENCE),
    "log softmax": lambda: (nn.LogSoftmax(-1), SEQUENCE),
    "logsumexp": lambda: (Lambda(lambda x: x.logsumexp(1)), SEQUENCE),
    "average pool": lambda: (nn.AvgPool2d(3), IMAGE),
    "adaptive pool": lambda: (nn.AdaptiveAvgPool2d(3), IMAGE),
    "global pool": lambda: (nn.AdaptiveAvgPool2d(1), IMAGE),
    "running sum": lambda: (Lambda(lambda x: x.cumsum(1)), SEQUENCE),
    "product": lambda: (Lambda(lambda x: x.prod(2)), SEQUENCE),
    "scatter add": lambda: (Lambda(scattered), SEQUENCE),
    "einsum": lambda: (Lambda(lambda x: torch.einsum("bik,bjk->bij", x, x)), SEQUENCE),
    "bilinear": lambda: (nn.Upsample(scale_factor=1.5, mode="bilinear"), IMAGE),
    "grid": lambda: (
        Lambda(lambda x: F.grid_sample(x, x[..., :2].tanh(), align_corners=True)),
        IMAGE,
    ),
    "gelu": lambda: (nn.GELU(), SEQUENCE),
    "in place": lambda: (
        nn.Sequential(nn.SiLU(inplace=True), nn.Hardswish(inplace=True)),
        SEQUENCE,
    ),
    "prelu": lambda: (nn.PReLU(init=0.3), SEQUENCE),
    "atan": lambda: (Lambda(torch.atan), SEQUENCE),
    "lstm": lambda: (Lambda(lambda s, x: s.rnn(x)[0], rnn=nn.LSTM(8, 4)), SEQUENCE),
    "gru": lambda: (Lambda(lambda s, x: s.rnn(x)[0], rnn=nn.GRU(8, 4)), SEQUENCE),
    "attention": lambda: (Lambda(attention), SEQUENCE),
    "encoder": lambda: (nn.Sequential(nn.TransformerEncoderLayer(8, 2, 16)), SEQUENCE),
    "scripted": lambda: (torch.jit.script(nn.Sequential(nn.LayerNorm(8))), SEQUENCE),
}
EXACT = {
    "relu": lambda: (nn.ReLU6(), IMAGE),
    "max pool": lambda: (nn.MaxPool2d(2), IMAGE),
    "nearest": lambda: (nn.Upsample(scale_factor=3), IMAGE),
    "pad": lambda: (nn.ReflectionPad2d(1), IMAGE),
    "shuffle": lambda: (nn.PixelShuffle(2), IMAGE),
    "sorted": lambda: (Lambda(lambda x: x.sort(1).values), SEQUENCE),
    "whole numbers": lambda: (Lambda(lambda x: (x.round() * 3 + 0.5).sum(1)), SEQUENCE),
}


@pytest.fixture(params=["module", "graph"])
def noise_of(request, check, shared_toolchain, tmp_path):
    """How far a run with noise moves a model's output, as a share of the output's scale."""

    def measure(reference, arrays):
        (want,) = reference.run(arrays)
        (got,) = reference.variants().evaluate(arrays, Variant(seed=0, ties="random")).outputs
        return np.abs(want.astype(float) - got).max() / np.abs(want).max()

    def noise_of(model, shape):
        oracle = oracle_of(model, {"x": shape})
        arrays = oracle.arrays(oracle.signature.example)
        if request.param == "module":
            return measure(oracle.reference, arrays)
        path, example = tmp_path / "m.onnx", (torch.tensor(arrays["x"]),)
        torch.onnx.export(model, example, path, input_names=["x"], opset_version=17, dynamo=False)
        job = Job(shared_toolchain, Cell("cell", None, None, "cpu", tmp_path), FileArguments())
        with subjects.of(job, path) as made:
            return measure(made.oracle.reference, arrays)

    return noise_of


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", ROUNDING)
def test_an_op_that_rounds_gets_a_little_noise(noise_of, name):
    model, shape = ROUNDING[name]()
    weights = copy.deepcopy(model.state_dict())
    assert 5e-8 < noise_of(model, shape) < 5e-5
    torch.testing.assert_close(model.state_dict(), weights, atol=0, rtol=0)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", EXACT)
def test_an_op_that_does_not_round_gets_none(noise_of, name):
    assert noise_of(*EXACT[name]()) == 0


@pytest.mark.filterwarnings("ignore")
def test_the_ops_inside_a_branch_get_noise(noise_of):
    class Branching(nn.Module):
        def forward(self, x):
            if x.sum() > 1e9:
                return x.exp()
            return x.tanh()

    assert 5e-8 < noise_of(torch.jit.script(Branching()), SEQUENCE) < 5e-5


@pytest.mark.parametrize("terms", [300, 50_176, 1_000_000])
@pytest.mark.parametrize("values", ["equal", "two", "varied", "one large"])
def test_a_sum_may_be_taken_one_term_after_another(terms, values):
    rng = np.random.default_rng(terms)
    x = {
        "equal": rng.random((8, 1)).repeat(terms, 1),
        "two": rng.choice([0.3, 0.7], (8, terms)) * rng.random((8, 1)),
        "varied": rng.random((8, terms)),
        "one large": np.where(np.arange(terms), 4e-8, 1) * rng.uniform(1, 1.4, (8, 1)),
    }[values].astype(np.float32)
    oracle = oracle_of(Lambda(lambda x: x.sum(1)), {"x": x.shape}, samples=[{"x": x}])
    expected = oracle.expected(oracle.signature.example)
    assert not expected.judge([x.cumsum(1)[:, -1]]).wrong
    if values == "varied":
        assert expected.judge([expected.outputs[0] * np.float32(1.002)]).wrong
