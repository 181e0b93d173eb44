"""`pytest-convert check` and `convert`."""

import json

import pytest
import torch

from pytest_convert import Input
from pytest_convert.cli import main
from tests.engine import Lambda
from tests.verdicts.kit import graph

pytestmark = pytest.mark.usefixtures("warm_workers")
DECLARED = [
    "--dim",
    "batch=1:4",
    "--dim=seq=1:8",
    "--range",
    "ids=0:9",
    "--mask=mask",
    "--examples=6",
]


@pytest.fixture
def model(check):
    """It needs a repair, for its Atan."""
    module = Lambda(
        lambda s, ids, mask: s.table(ids).atan() * mask[..., None], table=torch.nn.Embedding(10, 3)
    )
    inputs = {"ids": Input(("batch", "seq"), "int64", 0, 9), "mask": Input.mask(("batch", "seq"))}
    return str(check(module, inputs=inputs, examples=1, targets="onnxruntime").artifacts["onnx"])


def test_check_fails_and_names_the_option_that_repairs_it(model, capsys):
    assert main(["check", model, *DECLARED]) == 1
    printed = capsys.readouterr().out
    assert "onnxruntime passes: 6 inputs" in printed
    option = next(word for word in printed.split() if word.startswith("--repairs="))
    assert main(["check", model, *DECLARED, option]) == 0


def test_the_printed_test_runs(model, project, capsys):
    assert main(["check", model, *DECLARED, "--repairs=auto", "--print-test"]) == 0
    project.pytester.makepyfile(capsys.readouterr().out)
    project.run().assert_outcomes(passed=1)


def test_convert_writes_only_what_passed(model, tmp_path):
    output = tmp_path / "out 模型"
    assert main(["convert", model, *DECLARED, "-o", str(output)]) == 0
    saved = {path.name: path.read_bytes() for path in output.iterdir()}
    manifest = json.loads(saved["manifest.json"])
    assert [given["name"] for given in manifest["inputs"]] == ["x2paddle_ids", "x2paddle_mask"]
    assert manifest["checked"]["ranges"] == {"batch": [1, 4], "seq": [1, 8]}
    assert "missing-ops" in manifest["repairs"]
    assert manifest["model"] in saved

    assert main(["convert", model, *DECLARED, "-o", str(output), "--repairs=onnx-api"]) == 1
    assert {path.name: path.read_bytes() for path in output.iterdir()} == saved


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["check", "--dim", "batch=1-4"], "write it as batch=1:16"),
        (["check", *DECLARED, "--dim", "bacth=1:4"], "unknown dim 'bacth'"),
        (["convert", *DECLARED, "-o", "."], "holds files that this command did not write"),
    ],
)
def test_a_mistake_exits_2_and_names_its_fix(model, capsys, words, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main([*words, model]) == 2
    assert message in capsys.readouterr().err


def test_check_says_what_it_inferred(model, capsys):
    assert main(["check", model, "--targets=onnxruntime", "--examples=6"]) == 0
    printed = capsys.readouterr().out
    assert "input 'ids' was given 0 to 9" in printed
    assert "input 'mask' was varied as a mask" in printed


@pytest.mark.parametrize(
    ("text", "options", "advice"),
    [
        ("(int64[n] x) => (int64[n] y) { y = Mul(x, x) }", [], "give --range x=LOW:HIGH"),
        ("(float[n] x) => (float[n] y) { y = Relu(x) }", ["--range=x=-2:-1"], "with --range"),
    ],
)
def test_advice_on_inputs_is_in_options(text, options, advice, tmp_path, capsys):
    path = graph(tmp_path / "m.onnx", f"m {text}")
    assert main(["check", str(path), "--targets=onnxruntime", *options]) == 2
    assert advice in capsys.readouterr().err
