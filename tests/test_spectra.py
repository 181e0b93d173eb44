"""Fourier transforms and complex numbers get the noise of their rounding, and no more."""

import numpy as np
import pytest
import torch

from pytest_convert.arithmetic import Variant
from pytest_convert.core.results import Status
from pytest_convert.reference.dispatch import Vary
from pytest_convert.reference.remote.node_by_node import Execution, Interpreter
from pytest_convert.spec.tensor import to_array
from tests.engine import Lambda
from tests.verdicts.kit import graph


def dft(path, length, scale=1.0, inverse=0):
    text = f"""g (float[b,{length},2] x) => (float[b,{length},2] y) <float s = {{{scale}}}> {{
        z = DFT<axis=1, inverse={inverse}>(x)
        y = Mul(z, s)
    }}"""
    return graph(path / "m.onnx", text, opset=17)


def on_pairs(function):
    return Lambda(lambda x: torch.view_as_real(function(torch.view_as_complex(x))))


def real_dft(path, length):
    text = f"""g (float[b,{length},1] x) => (float[b,{length // 2 + 1},2] y) {{
        y = DFT<axis=1, onesided=1>(x)
    }}"""
    model = Lambda(lambda x: torch.view_as_real(torch.fft.rfft(x[..., 0])))
    return graph(path / "m.onnx", text, opset=17), model


@pytest.mark.parametrize("length", [16, 512])
def test_parts_that_are_zero_by_symmetry_may_round(ort, tmp_path, length):
    path, model = real_dft(tmp_path, length)
    assert ort(path, reference=model, examples=20).status is Status.PASSED


@pytest.mark.parametrize(("scale", "status"), [(1.0, Status.PASSED), (1.0001, Status.FAILED)])
@pytest.mark.parametrize("inverse", [0, 1])
def test_a_complex_transform(ort, tmp_path, inverse, scale, status):
    model = on_pairs(torch.fft.ifft if inverse else torch.fft.fft)
    assert ort(dft(tmp_path, 64, scale, inverse), reference=model, examples=20).status is status


@pytest.mark.parametrize(
    "function",
    [
        lambda z: z * z.conj(),
        lambda z: z.clone().mul_(z) / 3,
        lambda z: z.abs(),
        lambda z: z.exp().sum(0),
        lambda z: z @ z.mH,
        lambda z: torch.polar(z.real, z.imag),
        lambda z: torch.fft.irfft2(z),
        lambda z: torch.fft.rfftn(z.real),
    ],
)
def test_each_part_of_a_complex_result_moves_a_little(function):
    z = torch.randn(4, 8, dtype=torch.complex64, generator=torch.Generator().manual_seed(0))
    given, own = z.clone(), to_array(function(z))
    runs = []
    for seed in range(8):
        with Vary(Variant(seed=seed)):
            result = function(z)
        runs.append(to_array(result))
    moved = np.abs(np.array(runs) - own).max(0)
    assert moved.min() > 0
    assert moved.max() < 1e-5 * np.abs(own).max()
    assert torch.equal(z, given)


@pytest.mark.parametrize(
    ("node", "opset", "shape"),
    [
        ("DFT(x)", 17, "2,16,2"),
        ("DFT(x, size)", 20, "2,16,2"),
        ("STFT(x, size, , size)", 17, "2,1,9,2"),
    ],
)
def test_a_graphs_transform_gets_noise_at_the_size_of_its_values(tmp_path, node, opset, shape):
    text = f"g (float[2,16,1] x) => (float[{shape}] y) <int64 size = {{16}}> {{ y = {node} }}"
    interpreter = Interpreter(str(graph(tmp_path / "m.onnx", text, opset)))
    feeds = {"x": np.random.default_rng(0).normal(0, 1e-4, (2, 16, 1)).astype(np.float32)}
    own, *runs = (
        Execution(interpreter, Variant(seed)).model(feeds)[0] for seed in (None, *range(8))
    )
    moved = np.abs(np.array(runs) - own).max(0)
    assert moved.min() > 1e-7 * np.abs(own).max()
    assert moved.max() < 1e-5 * np.abs(own).max()


def test_a_transform_whose_roots_of_unity_have_lost_two_digits_fails(ort, tmp_path):
    angles = 2 * np.pi * np.outer(range(64), range(64)) / 64
    roots = np.cos(angles + np.random.default_rng(0).normal(0, 2e-5, angles.shape))
    text = f"""g (float[b,64] x) => (float[b,64] y)
        <float[64,64] w = {{{", ".join(f"{root:.9f}" for root in roots.flat)}}}>
        {{ y = MatMul(x, w) }}"""
    model = Lambda(lambda x: torch.fft.fft(x).real)
    outcome = ort(graph(tmp_path / "m.onnx", text), reference=model, examples=20)
    assert outcome.status is Status.FAILED
