"""convert_onnx: existing files, and Paddle models that the user's own pipeline made."""

import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

from pytest_convert import Input, Stage, Status, Tool, UsageError, graph
from tests import faults
from tests.cases import CASES

pytestmark = pytest.mark.usefixtures("warm_workers")
WEIGHT = np.linspace(-1, 1, 1200, dtype=np.float32).reshape(4, 300)


def write(path, *, ir=8, opset=13, axis="batch", weight=WEIGHT, **saving):
    def tensor(name, *shape):
        return onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

    nodes = [
        onnx.helper.make_node("MatMul", ["x", "w"], ["h"], name="project"),
        onnx.helper.make_node("Tanh", ["h"], ["y"], name="squash"),
    ]
    inputs = [tensor("x", axis, 4)] + [tensor("w", 4, 300)] * (ir < 4)
    weights = [onnx.numpy_helper.from_array(weight, "w")]
    made = onnx.helper.make_graph(nodes, "g", inputs, [tensor("y", axis, 300)], weights)
    opsets = [onnx.helper.make_opsetid("", opset)]
    path.parent.mkdir(exist_ok=True)
    onnx.save(onnx.helper.make_model(made, ir_version=ir, opset_imports=opsets), path, **saving)
    return path


class Twin(torch.nn.Module):
    def forward(self, x):
        return (x @ torch.from_numpy(WEIGHT)).tanh()


@pytest.mark.parametrize(
    "kind",
    [
        {"ir": 3, "opset": 9},
        {"ir": onnx.IR_VERSION},
        {"axis": None},
        {"axis": -1},
        {"save_as_external_data": True, "location": "weights.bin"},
    ],
    ids=str,
)
def test_files_of_every_kind(check, tmp_path, kind):
    result = check(write(tmp_path / "m.onnx", **kind), examples=4)
    assert [(o.message, o.covered.ranges) for o in result.targets.values()] == [
        (None, {"batch": (1, 32)})
    ] * 2


def test_nodes_out_of_order(ort, tmp_path):
    model = onnx.load(path := write(tmp_path / "m.onnx"))
    model.graph.node.reverse()
    onnx.save(model, path)
    assert ort(path, examples=4).status is Status.PASSED


def test_weights_too_large_for_one_file_reach_x2paddle_and_a_reproducer(
    paddle, tmp_path, monkeypatch
):
    monkeypatch.setattr(graph, "_ONE_FILE_LIMIT", 0)
    monkeypatch.setattr(graph, "_INLINE", 0)
    path = write(tmp_path / "m.onnx")
    faults.in_conversion(monkeypatch, lambda model: None)
    assert paddle(path, examples=2).status is Status.PASSED
    faults.in_conversion(monkeypatch, faults.wrong_weight)
    outcome = paddle(path, {"keep": tmp_path / "kept"}, examples=2)
    (weight,) = onnx.load(Path(outcome.reproducer, "model.onnx")).graph.initializer
    assert np.array_equal(onnx.numpy_helper.to_array(weight), WEIGHT)


def test_a_module_as_the_reference_shows_a_stale_file(ort, tmp_path):
    assert ort(write(tmp_path / "m.onnx"), reference=Twin()).status is Status.PASSED
    outcome = ort(write(tmp_path / "old.onnx", weight=WEIGHT * 1.01), reference=Twin())
    assert (outcome.stage, outcome.tool, outcome.node.name) == (
        Stage.VALUES,
        Tool.EXPORTER,
        "project",
    )


def test_the_users_own_paddle_model_is_checked_as_it_is(check, paddle, tmp_path):
    right, stale = write(tmp_path / "m.onnx"), write(tmp_path / "old.onnx", weight=WEIGHT * 1.01)
    made = shutil.copytree(
        check(right, examples=1).artifacts["paddle"], tmp_path / "out/inference_model"
    )

    outcome = paddle(right, artifacts={"paddle": made.parent}, repairs="auto")
    assert (outcome.status, outcome.repairs) == (Status.PASSED, ())
    assert paddle(stale, artifacts={"paddle": made}).stage is Stage.VALUES
    with pytest.raises(UsageError, match="not exactly one Paddle Inference model"):
        paddle(right, artifacts={"paddle": tmp_path})


@pytest.mark.parametrize(
    "name", ["control_argmax_near_ties", "control_single_score", "control_long_sum"]
)
def test_the_graph_as_its_own_reference_raises_no_alarm(check, paddle, name):
    case = CASES[name]
    exported = check(case.build(), targets="onnxruntime", examples=1, **case.arguments)
    assert paddle(exported.artifacts["onnx"], **case.arguments).message is None


def test_inputs_override_the_graphs(check, ort):
    ids = {"ids": Input(("n",), dtype="int64", low=0, high=9)}
    path = check(torch.nn.Embedding(10, 2), targets="onnxruntime", inputs=ids).artifacts["onnx"]
    assert ort(path).status is Status.PASSED
    assert ort(path, inputs={"ids": Input(("n",), low=0, high=9)}).status is Status.PASSED


@pytest.mark.parametrize("content", [b"", b"not a model\n" * 9, None], ids=["empty", "text", "cut"])
def test_a_broken_file_is_named(ort, tmp_path, content):
    path = write(tmp_path / "m.onnx")
    path.write_bytes(path.read_bytes()[:2000] if content is None else content)
    with pytest.raises(UsageError, match=r"m\.onnx is .*no ONNX file"):
        ort(path)


@pytest.mark.parametrize(
    ("location", "message"), [("../w.bin", "outside its own folder"), ("gone", "beside it")]
)
def test_external_data_must_be_in_the_models_folder(ort, tmp_path, location, message):
    path = write(tmp_path / "model" / "m.onnx", save_as_external_data=True, location="w.bin")
    shutil.move(path.with_name("w.bin"), tmp_path)
    model = onnx.load(path, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location
    path.write_bytes(model.SerializeToString())
    with pytest.raises(UsageError, match=message):
        ort(path)


def test_the_fixture_is_parametrized_by_device_only(project):
    write(project.path / "m.onnx")
    project.write("def test_file(convert_onnx): convert_onnx('m.onnx', examples=2)")
    project.run("--opsets", "9,11", "--convert-targets=onnxruntime").assert_outcomes(passed=1)
    assert [(c["id"], c["opset"]) for c in project.report["cells"]] == [
        ("test_it.py::test_file[cpu]", None)
    ]


def test_an_exported_program_as_the_reference(ort, tmp_path):
    program = torch.export.export(Twin(), (torch.randn(2, 4),)).module()
    outcome = ort(write(tmp_path / "m.onnx", axis=2), reference=program, examples=4)
    assert outcome.status is Status.PASSED
