"""Ordinary models, files and projects."""

import os

import numpy as np
import onnx
import pytest
import torch
from torch import nn

from tests.verdicts.kit import ORT, Model, graph, needs_dynamo

PASSING = """
import torch
def test_it(convert_roundtrip):
    convert_roundtrip(torch.nn.Linear(4, 4), inputs={"x": ("n", 4)}, examples=2, **more)
"""


def passes(pytester, source, *options):
    pytester.makepyfile(test_it=source)
    pytester.runpytest_subprocess(
        "--convert-targets=onnxruntime", *options, timeout=120
    ).assert_outcomes(passed=1)


@pytest.mark.parametrize(
    "setup",
    [
        'torch.backends.fp32_precision = "tf32"; more = {}',
        "torch.backends.disable_global_flags(); more = {}",
        'more = {"example": {"n": numpy.int64(3)}}',
    ],
    ids=["torchs_current_tf32_flag", "frozen_flags", "a_numpy_size"],
)
def test_a_project_with(pytester, setup):
    passes(pytester, f"import numpy, torch\n{setup}\n{PASSING}")


def test_a_unittest_class(pytester):
    source = """
    import unittest, pytest, torch
    class Test(unittest.TestCase):
        @pytest.fixture(autouse=True)
        def _check(self, convert_roundtrip):
            self.check = convert_roundtrip
        def test_it(self):
            self.check(torch.nn.Linear(4, 4), inputs={"x": ("n", 4)}, examples=2)
    """
    passes(pytester, source)


@pytest.mark.skipif(pytest.version_tuple < (9,), reason="this pytest reads only ini_options")
def test_options_as_toml_writes_them(pytester):
    pytester.makepyprojecttoml("[tool.pytest]\nconvert_opsets = [11]\nconvert_seed = 1\n")
    passes(pytester, f"more = {{}}\n{PASSING}")


def test_an_ordinary_assume_is_quick(pytester):
    """The grid has 33 million points."""
    source = """
    import torch
    class Sum(torch.nn.Module):
        def forward(self, q, k):
            return q.sum(1) + k.sum(1)
    def test_it(convert_roundtrip):
        convert_roundtrip(
            Sum(), inputs={"q": ("batch", "q", 2), "k": ("batch", "k", 2)},
            dims={"batch": (1, 8), "q": (1, 2048), "k": (1, 2048)},
            assume=lambda s: s["q"] <= s["k"],
        )
    """
    passes(pytester, source)


def test_a_pasted_export_script_with_image_sizes(convert_roundtrip):
    """No CNN takes an image of one pixel."""
    model = nn.Sequential(nn.Conv2d(3, 4, 7, 2), nn.Conv2d(4, 4, 3, 2))
    axes = {"x": {0: "batch", 2: "h", 3: "w"}}
    convert_roundtrip(
        model, args=(torch.randn(1, 3, 224, 224),), input_names=["x"], dynamic_axes=axes, **ORT
    )


@pytest.mark.parametrize("link", ["symbolic", "hard"])
def test_external_data_behind_a_link(convert_onnx, tmp_path, link):
    """Symbolic as in the Hugging Face cache; hard as DVC and uv leave files."""
    model = onnx.load(
        graph(tmp_path / "g.onnx", "g (float[N,64] x) => (float[N,64] y) { y = MatMul(x, w) }")
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(64, dtype="f"), "w"))
    (blobs := tmp_path / "blobs").mkdir()
    (snapshot := tmp_path / "snapshots/abc").mkdir(parents=True)
    onnx.save(
        model, snapshot / "model.onnx", save_as_external_data=True, location="model.onnx_data"
    )
    for number, name in enumerate(["model.onnx", "model.onnx_data"]):
        if link == "hard":
            os.link(snapshot / name, blobs / str(number))
        else:
            (snapshot / name).rename(blobs / str(number))
            (snapshot / name).symlink_to(f"../../blobs/{number}")
    convert_onnx(snapshot / "model.onnx", examples=2, **ORT)


def test_a_bfloat16_value_inside_a_file(convert_onnx, tmp_path):
    text = "g (float[n,4] x) => (float[n,4] y) { h = Cast<to=16>(x)  y = Cast<to=1>(h) }"
    convert_onnx(graph(tmp_path / "m.onnx", text), examples=2, **ORT)


@needs_dynamo
@pytest.mark.slow
def test_dynamo_at_opset_23(pytester):
    """Report: https://github.com/microsoft/onnxruntime/issues/29020"""
    source = """
    import torch
    class Attend(torch.nn.Module):
        def forward(self, q, k):
            return torch.nn.functional.scaled_dot_product_attention(q, k, k)
    def test_it(convert_roundtrip):
        inputs = {"q": (1, 2, "n", 4), "k": (1, 2, "m", 4)}
        convert_roundtrip(Attend(), inputs=inputs, dims={"n": (1, 4), "m": (4, 8)})
    """
    passes(pytester, source, "--convert-exporter=dynamo", "--opsets=23")


@needs_dynamo
@pytest.mark.convert_opsets(18)
def test_dynamo_with_a_complex_output(convert_roundtrip):
    """The graph gives real pairs. Report: https://github.com/pytorch/pytorch/issues/113504"""
    model = Model(
        lambda self, x: torch.stft(x, 16, 4, window=self.window, return_complex=True),
        window=torch.hann_window(16),
    )
    convert_roundtrip(model, inputs={"x": ("b", 64)}, dims={"b": (1, 3)}, **ORT)


@needs_dynamo
@pytest.mark.convert_opsets(18)
def test_dynamo_with_dynamic_shapes(convert_roundtrip):
    result = convert_roundtrip(
        nn.Linear(6, 2),
        args=(torch.randn(2, 6),),
        input_names=["x"],
        dynamic_shapes=({0: "b"},),
        dims={"b": (1, 4)},
        **ORT,
    )
    assert result.targets["onnxruntime"].covered.sizes == 4
