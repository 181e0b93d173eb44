"""Files as hubs and other exporters leave them, and values that numpy has no type for."""

import os
import subprocess
import sys

import numpy as np
import onnx
import onnx.parser
import pytest
import torch
from torch import nn

from pytest_convert import Input, UsageError
from pytest_convert.core.results import Stage, Status
from tests.engine import Lambda
from tests.verdicts.kit import exporting, graph

PASSED = {"onnxruntime": Status.PASSED, "paddle": Status.PASSED}


def statuses(result):
    return {name: outcome.status for name, outcome in result.targets.items()}


@pytest.fixture(params=["symbolic", "hard"])
def linked(request, tmp_path):
    """A file whose Softmax X2Paddle gets wrong, with its weights behind a link."""
    text = "g (float[n,3,64] x) => (float[n,3,64] y) { h = MatMul(x, w)  y = Softmax(h) }"
    model = onnx.load(graph(tmp_path / "g.onnx", text))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.eye(64, dtype="f"), "w"))
    (blobs := tmp_path / "blobs").mkdir()
    (snapshot := tmp_path / "snapshot").mkdir()
    onnx.save(model, snapshot / "m.onnx", save_as_external_data=True, location="m.data")
    for number, name in enumerate(["m.onnx", "m.data"]):
        if request.param == "hard":
            os.link(snapshot / name, blobs / str(number))
        else:
            (snapshot / name).rename(blobs / str(number))
            (snapshot / name).symlink_to(f"../blobs/{number}")
    return snapshot / "m.onnx"


def test_linked_data_is_diagnosed_cached_and_kept(check, linked, tmp_path):
    options = {"cache": tmp_path / "cache", "keep": tmp_path / "kept"}
    assert check(linked, options, examples=3).targets["paddle"].fixed_by == ("softmax",)
    result = check(linked, options, examples=3, repairs="softmax")
    assert statuses(result) == PASSED
    assert len(onnx.load(result.artifacts["onnx"]).graph.initializer[0].raw_data) == 4 * 64 * 64


def test_linked_data_is_simplified(ort, linked):
    pytest.importorskip("onnxsim")
    assert ort(linked, examples=2, simplify=True).status is Status.PASSED


@pytest.mark.slow
def test_the_command_converts_linked_data(linked, tmp_path):
    program = "import sys; from pytest_convert.cli import main; sys.exit(main())"
    words = ["convert", linked, "--examples=2", "-o", tmp_path / "out"]
    assert subprocess.run([sys.executable, "-c", program, *words], cwd=tmp_path).returncode == 0


def test_a_link_out_of_the_models_store_is_refused(ort, linked, tmp_path):
    data = linked.with_name("m.data")
    (tmp_path / "elsewhere").write_bytes(data.read_bytes())
    data.unlink()
    data.symlink_to(tmp_path / "elsewhere")
    with pytest.raises(UsageError, match="outside its own folder"):
        ort(linked)


def test_data_that_is_cut_short_is_named(ort, linked):
    os.truncate(linked.with_name("m.data"), 100)
    with pytest.raises(UsageError, match=r"'m\.data', which is cut short"):
        ort(linked)


ROWS = "g (float[n,4] x) => (float[n,4] y)"
HEADERS = {
    "ml_first": ('"ai.onnx.ml": 3, "": 13', f"{ROWS} {{ y = Tanh(x) }}", None),
    "spelled": ('"ai.onnx": 13', f"{ROWS} {{ y = Tanh(x) }}", "auto"),
    "spelled_in_nodes": ('"ai.onnx": 13', f"{ROWS} {{ y = ai.onnx.Tanh(x) }}", "auto"),
    "unused": ('"": 13', "g (int64[m] u, float[n,4] x) => (float[n,4] y) { y = Tanh(x) }", None),
    "no_node": ('"": 13', "g (float[n] u, float[n] x) => (float[n] x) {}", "auto"),
    "handed_back": ('"": 13', "g (float[n] x) => (float[n] x, float[n] y) { y = Tanh(x) }", "auto"),
}


@pytest.mark.parametrize("name", HEADERS)
def test_an_unusual_graph_passes_on_both_targets(check, tmp_path, name):
    imports, text, repairs = HEADERS[name]
    model = onnx.parser.parse_model(f"<ir_version: 8, opset_import: [{imports}]> {text}")
    onnx.save(model, tmp_path / "m.onnx")
    assert statuses(check(tmp_path / "m.onnx", examples=4, repairs=repairs)) == PASSED


def test_a_wrong_file_with_a_spelled_domain_is_diagnosed(ort, tmp_path):
    text = f'<ir_version: 8, opset_import: ["ai.onnx": 13]> {ROWS} {{ y = Sigmoid(x) }}'
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    assert ort(tmp_path / "m.onnx", reference=nn.Tanh(), examples=2).stage is Stage.VALUES


def test_a_module_that_hands_back_its_input_and_ignores_another(check):
    inputs = {"x": ("n", 4), "unused": ("n", 2)}
    assert statuses(check(Lambda(lambda x, unused: x), inputs=inputs, examples=4)) == PASSED


BFLOAT16 = {
    "inside": (
        f"{ROWS} {{ h = Cast<to=16>(x)  y = Cast<to=1>(h) }}",
        lambda x: x.bfloat16().float(),
    ),
    "output": (
        "g (float[n,4] x) => (bfloat16[n,4] y) { y = Cast<to=16>(x) }",
        lambda x: x.bfloat16(),
    ),
    "input": ("g (bfloat16[n,4] x) => (float[n,4] y) { y = Cast<to=1>(x) }", lambda x: x.float()),
}


@pytest.mark.parametrize("place", BFLOAT16)
def test_bfloat16_in_a_file(ort, tmp_path, place):
    text, function = BFLOAT16[place]
    path = graph(tmp_path / "m.onnx", text)
    assert ort(path, examples=8).status is Status.PASSED
    assert ort(path, reference=Lambda(function), examples=8).status is Status.PASSED
    wrong = Lambda(lambda x: function(x * 1.2))
    assert ort(path, reference=wrong, examples=8).stage is Stage.VALUES


def test_bfloat16_is_not_float32(ort, tmp_path):
    path = graph(tmp_path / "m.onnx", BFLOAT16["inside"][0])
    assert ort(path, reference=Lambda(lambda x: x.bfloat16()), examples=2).stage is Stage.DTYPE
    path = graph(tmp_path / "m.onnx", BFLOAT16["output"][0])
    assert ort(path, reference=Lambda(lambda x: x), examples=2).stage is Stage.DTYPE


@pytest.mark.parametrize(
    "given",
    [
        {"inputs": {"x": Input(("n", 4), torch.bfloat16)}},
        {"args": (torch.randn(3, 4).bfloat16(),)},
    ],
    ids=["declared", "args"],
)
def test_a_module_that_takes_and_gives_bfloat16(ort, given):
    right = Lambda(lambda x: x.float().tanh().bfloat16())
    assert ort(right, **given).status is Status.PASSED
    wrong = Lambda(lambda x: (x.float().tanh() * (1.1 if exporting() else 1)).bfloat16())
    assert ort(wrong, **given).stage is Stage.VALUES


@pytest.mark.parametrize("place", ["input", "output"])
def test_kept_test_data_has_the_graphs_bfloat16(check, tmp_path, place):
    path = graph(tmp_path / "m.onnx", BFLOAT16[place][0])
    result = check(path, {"keep": tmp_path / "kept"}, targets="onnxruntime", examples=2)
    kept = result.artifacts["onnx"].with_name("test_data_set_0") / f"{place}_0.pb"
    assert onnx.load_tensor(str(kept)).data_type == onnx.TensorProto.BFLOAT16
