"""On each route a correct model passes, and a planted fault is blamed on that route."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from onnx.reference import ReferenceEvaluator

from models_zoo.dense import Dense
from pytest_convert import Stage, Status, Tool, export
from pytest_convert.backends.paddle.lite import PaddleLite
from pytest_convert.core.errors import SetupError
from pytest_convert.engine.subjects import rewrites
from pytest_convert.graph import Graph
from tests import faults
from tests.engine import Lambda

ROWS = {"inputs": {"x": ("n", 768)}, "examples": 6}
LITE = os.environ.get("LITE_PYTHON")
WITH_LITE = {"backend_options": {"lite-python": LITE}}
EXAMPLE = Path(__file__).parents[1] / "docs/examples/onnx_reference.py"


def net():
    return torch.nn.Sequential(torch.nn.Linear(768, 4), torch.nn.Tanh())


def only(result):
    (outcome,) = result.targets.values()
    return outcome


def test_onnxsim_is_blamed_when_it_freezes_a_dim(check, ort, monkeypatch):
    assert check(net(), simplify=True, **ROWS).ok
    simplify = rewrites.simplify

    def freezing(host, graph, output):
        faults.frozen_batch(model := simplify(host, graph, output).editable())
        return Graph.save(model, output.with_name("frozen.onnx"))

    monkeypatch.setattr(rewrites, "simplify", freezing)
    outcome = ort(net(), simplify=True, **ROWS)
    assert (outcome.tool, outcome.node.op, outcome.pattern) == (
        Tool.ONNXSIM,
        "Reshape",
        "every n but 2",
    )


def test_the_dynamo_exporter_keeps_dims_dynamic_and_takes_the_blame(check, ort, monkeypatch):
    inputs = {"past": ("n", "past"), "new": ("n", "seq"), "mask": ("n", "past+seq")}
    model = Lambda(lambda past, new, mask: torch.cat([past, new], 1) * mask)
    result = check(model, exporter="dynamo", opset=18, inputs=inputs, repairs="auto", examples=8)
    assert (result.ok, result.exporter) == (True, "dynamo")

    faults.in_export(monkeypatch, lambda model: faults.wrong_weight(model, "0.weight"))
    outcome = ort(net(), exporter="dynamo", opset=18, **ROWS)
    assert (outcome.tool, outcome.node.module) == (Tool.EXPORTER, "0")


def test_an_earlier_dynamo_export_does_not_change_the_next(ort):
    given = {"inputs": {"x": ("seq", "batch", 3)}, "exporter": "dynamo", "opset": 18, "examples": 4}
    first, second = (ort(torch.nn.GRU(3, 4), {"diagnosis": False}, **given) for _ in range(2))
    assert first.stage is not Stage.EXPORT
    assert second.stage is first.stage


def test_an_opset_that_dynamo_cannot_reach_is_said(ort):
    outcome = ort(torch.nn.LayerNorm(768), exporter="dynamo", opset=9, **ROWS)
    assert outcome.stage == Stage.EXPORT
    assert "cannot reach opset 9" in outcome.cause


def test_a_torch_without_the_legacy_exporter_uses_dynamo(check, monkeypatch):
    monkeypatch.setattr(export, "has_legacy_exporter", lambda: False)
    assert check(net(), opset=18, targets="onnxruntime", **ROWS).exporter == "dynamo"


def test_both_exporters_make_a_cell_each(project):
    project.write("def test_it(convert_roundtrip): pass")
    result = project.run("--co", "-q", "--convert-exporter=both", "--opsets=18")
    result.stdout.fnmatch_lines(["*test_it?legacy-opset18-cpu?", "*test_it?dynamo-opset18-cpu?"])


def test_dygraph_checks_values_and_gradients(check, monkeypatch):
    given = {"targets": "paddle-dygraph", **ROWS}
    assert only(check(net(), **given)).status is Status.PASSED

    # X2Paddle turns a scalar parameter into a constant.
    scaled = Lambda(lambda self, x: x * self.gain, gain=torch.nn.Parameter(torch.tensor(1.5)))
    assert only(check(scaled, **given)).cause == "a backward pass in Paddle does not reach gain"

    faults.in_conversion(monkeypatch, faults.wrong_weight)
    outcome = only(check(net(), **given))
    assert (outcome.stage, outcome.tool) == (Stage.VALUES, "x2paddle")


def test_dygraph_says_which_parameters_the_export_folded(check):
    model = torch.nn.Sequential(torch.nn.Conv2d(1, 2, 1), torch.nn.BatchNorm2d(2))
    model(torch.randn(4, 1, 2, 2))  # The export would merge fresh statistics with the weights.
    given = {"targets": "paddle-dygraph", "inputs": {"x": ("n", 1, 2, 2)}, "examples": 2}
    outcome = only(check(model, **given))
    assert outcome.status == Status.PASSED
    assert "folded 0.weight" in outcome.notes[0]
    unfolded = only(check(model, export={"do_constant_folding": False}, **given))
    assert (unfolded.status, unfolded.notes) == (Status.PASSED, ())


def test_pytorch2paddle_is_caught_freezing_an_rnn(check):
    assert check(Dense(), targets="pytorch2paddle", **ROWS).ok
    outcome = only(check(torch.nn.GRU(3, 4), targets="pytorch2paddle", inputs={"x": (2, "n", 3)}))
    assert (outcome.tool, outcome.sizes) == ("pytorch2paddle", {"n": 1})


@pytest.mark.skipif(not LITE, reason="needs Paddle-Lite: run `make routes`")
def test_paddle_lite(check, monkeypatch):
    linear = torch.nn.Sequential(torch.nn.Linear(768, 4), torch.nn.ReLU())
    result = check(linear, WITH_LITE, opset=11, targets="paddle-lite", **ROWS)
    assert result.ok
    assert (result.artifacts["paddle-lite"] / "model.nb").exists()

    # Its tanh overflows on large values.
    outcome = only(check(net(), WITH_LITE, opset=11, targets="paddle-lite", **ROWS))
    assert outcome.tool == "paddle-lite"
    assert "is nan, where PyTorch has" in outcome.cause

    prepare = PaddleLite.prepare

    def damaged(self, graph, folder, repairs):
        faults.wrong_weight(model := graph.editable())
        return prepare(self, Graph.save(model, folder.with_name("damaged.onnx")), folder, repairs)

    monkeypatch.setattr(PaddleLite, "prepare", damaged)
    outcome = only(check(linear, WITH_LITE, opset=11, targets="paddle-lite", **ROWS))
    assert (outcome.stage, outcome.tool) == (Stage.VALUES, "paddle-lite")


def test_a_route_without_its_package_says_what_to_install(check, shared_toolchain, monkeypatch):
    everything = shared_toolchain.pool.installed

    def installed(python, questions):
        return everything(python, [q for q in questions if q not in ("onnxsim", "paddlelite")])

    monkeypatch.setattr(shared_toolchain.pool, "installed", installed)
    with pytest.raises(SetupError, match="pip install onnxsim"):
        check(net(), simplify=True, **ROWS)
    with pytest.raises(SetupError, match=r"Install paddlelite.*--convert-lite-python"):
        shared_toolchain.target("paddle-lite").require_installed()


def test_kept_files_serve_other_languages_and_only_a_pass_gets_a_manifest(
    check, tmp_path, monkeypatch
):
    kept = check(net(), {"keep": tmp_path / "kept"}, **ROWS).artifacts["onnx"].parent
    rows = []
    for data in sorted(kept.glob("test_data_set_*")):
        x, want = (
            onnx.numpy_helper.to_array(onnx.load_tensor(data / f"{n}_0.pb"))
            for n in ("input", "output")
        )
        got = ReferenceEvaluator(str(kept / "model.onnx")).run(None, {"x": x})[0]
        np.testing.assert_allclose(got, want, atol=1e-5)
        rows.append(len(x))
    assert rows == [1, 2, 32]
    assert json.loads((kept / "paddle/manifest.json").read_text())["checked"]["ranges"] == {
        "n": [1, 32]
    }

    faults.in_conversion(monkeypatch, faults.wrong_weight)
    check(net(), {"keep": tmp_path / "kept", "diagnosis": False}, **ROWS)
    assert [path.name for path in kept.glob("paddle*")] == ["paddle-failed"]
    assert not list(kept.rglob("manifest.json"))


@pytest.mark.parametrize(("change", "tool"), [("", None), ("feeds['x'] += 1; ", "onnx-reference")])
def test_the_documented_target(project, change, tool):
    project.pytester.makeconftest(
        EXAMPLE.read_text().replace("return self.model", f"{change}return self.model")
    )
    project.write("def test_it(convert_roundtrip): convert_roundtrip(Good(), **X)")
    project.run("--convert-targets=onnx-reference")
    outcome = project.report["cells"][0]["targets"]["onnx-reference"]
    assert (outcome["status"], outcome["tool"]) == ("failed" if tool else "passed", tool)
