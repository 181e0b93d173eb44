"""A failure names its true cause: a kernel, a checkpoint, or a line of the user's."""

import copy
import subprocess
import sys

import onnx
import pytest
import torch
from torch import nn

from pytest_convert.graph import Graph
from tests import faults
from tests.verdicts.kit import ORT, Model, export, failure, graph


def resized(x):
    """From a width of 14, ONNX Runtime takes column 6 for column 32. It is exactly 7."""
    return nn.functional.interpolate(x.tanh(), size=(3, 64), mode="nearest") * 2


def test_a_kernel_is_named_among_the_nodes_around_it(convert_roundtrip):
    with failure() as found:
        convert_roundtrip(Model(lambda _, x: resized(x)), inputs={"x": (1, 2, 3, 14)}, **ORT)
    assert found[0].tool == "onnxruntime"
    assert found[0].node.op == "Resize"
    assert "interpolate" in found[0].node.code


def test_a_file_whose_own_reference_is_wrong(convert_onnx, tmp_path):
    path = graph(
        tmp_path / "m.onnx",
        """g (float[1,2,3,14] x) => (float[1,2,3,64] y) <float[0] none = {},
                                                        int64[4] size = {1, 2, 3, 64}> {
            t = Tanh(x)
            y = Resize<coordinate_transformation_mode = "asymmetric", mode = "nearest",
                       nearest_mode = "floor">(t, none, none, size)
        }""",
        opset=11,
    )
    with failure("paddle") as found:
        convert_onnx(path, targets="paddle", settings={"paddle": {"onednn": False}})
    assert found[0].tool == "onnxruntime"
    assert found[0].node.op == "Resize"
    assert "as `reference`" in found[0].message


def test_a_kernel_behind_a_layer_that_the_evaluator_is_too_slow_for(convert_roundtrip):
    model = Model(lambda self, x: resized(self.pool(x)), pool=nn.MaxPool2d(16))
    with failure() as found:
        convert_roundtrip(model, inputs={"x": (1, 4, 48, 224)}, **ORT)
    assert found[0].tool == "onnxruntime"


def normed():
    model = nn.Sequential(nn.Conv1d(3, 4, 1), nn.BatchNorm1d(4), nn.ReLU(), nn.Conv1d(4, 4, 1))
    model(torch.randn(8, 3, 4))
    return model


def stack():
    return nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4), nn.Linear(4, 4), nn.LayerNorm(4))


def recurrent():
    return Model(lambda self, x: self.rnn(x)[0], rnn=nn.LSTM(4, 3, 1, True, True, 0, True))


def weight_normed():
    return nn.Sequential(nn.utils.parametrizations.weight_norm(nn.Conv1d(3, 4, 1)))


def retrained(model, name):
    other = copy.deepcopy(model)
    other.state_dict()[name].add_(torch.rand(other.state_dict()[name].shape))
    return other


@pytest.mark.parametrize(
    ("build", "name"),
    [
        (stack, "2.weight"),
        (stack, "3.weight"),
        (normed, "0.weight"),
        (normed, "1.running_mean"),
        (normed, "3.bias"),
        (recurrent, "rnn.weight_hh_l0_reverse"),
        (weight_normed, "0.parametrizations.weight.original0"),
    ],
)
def test_the_one_tensor_that_another_checkpoint_changed(convert_onnx, tmp_path, build, name):
    path = export(model := build(), torch.randn(2, 3, 4), tmp_path / "m.onnx")
    with failure() as found:
        convert_onnx(path, reference=retrained(model, name), **ORT)
    assert name in found[0].other_weights[0]
    assert "another checkpoint" in found[0].message


@pytest.mark.parametrize("stale", [True, False])
def test_a_dynamo_file_with_a_folded_norm(convert_onnx, tmp_path, stale):
    model, path = normed().eval(), tmp_path / "m.onnx"
    torch.onnx.export(model, (torch.randn(2, 3, 4),), path, dynamo=True, verbose=False)
    other = retrained(model, "1.running_var") if stale else nn.Sequential(*model, nn.Tanh())
    with failure() as found:
        convert_onnx(path, reference=other, **ORT)
    assert ("1.running_var" in found[0].message) == stale
    assert ("checkpoint" in found[0].message) == stale


def transposed(model):
    weight = model.graph.initializers["0.weight"]
    weight.const_value = faults.ir.tensor(weight.const_value.numpy().T.copy())


@pytest.mark.parametrize(
    ("build", "shape", "damage"),
    [
        (stack, (2, 4), transposed),
        (normed, (2, 3, 4), lambda model: faults.wrong_node(model, "/2/Relu")),
    ],
)
def test_a_wrong_graph_is_no_other_checkpoint(convert_onnx, tmp_path, build, shape, damage):
    path = export(model := build(), torch.randn(shape), tmp_path / "m.onnx")
    damage(edited := Graph(path).editable())
    with failure() as found:
        convert_onnx(Graph.save(edited, path).path, reference=model, **ORT)
    assert found[0].other_weights == ()


@pytest.mark.convert_opsets(11)
def test_a_refused_export_names_the_lowest_opset_that_passes(convert_roundtrip):
    with failure("paddle") as found:
        convert_roundtrip(Model(lambda _, x: x.tril()), inputs={"x": ("n", 4)}, examples=4)
    assert "x.tril()" in found[0].node.code
    assert found[0].fixed_by_export == {"exporter": "legacy", "opset": 14}


def eigenvalues():
    def forward(_, x):
        return torch.linalg.eigvalsh(x)

    return Model(forward)


def test_a_refusal_that_nothing_cures_advises_no_opset(convert_roundtrip):
    with failure() as found:
        convert_roundtrip(eigenvalues(), inputs={"x": (3, 3)}, **ORT)
    assert "eigvalsh" in found[0].node.code
    assert found[0].fixed_by_export is None


@pytest.mark.convert_opsets(18)
@pytest.mark.parametrize(
    "model",
    [Model(lambda _, x: x + 1 if x.sum() > 0 else x), eigenvalues()],
    ids=["capture", "translation"],
)
def test_a_refusal_by_dynamo_names_the_line(convert_roundtrip, model):
    with failure() as found:
        convert_roundtrip(model, inputs={"x": (3, 3)}, **ORT)
    assert "test_causes.py" in found[0].node.source


@pytest.mark.convert_opsets(13)
def test_a_wrong_export_names_the_opset_that_passes(convert_roundtrip):
    model = Model(lambda _, x: x.scatter_add(0, torch.zeros_like(x).long(), x))
    with failure() as found:
        convert_roundtrip(model, inputs={"x": ("n",)}, examples=6, **ORT)
    assert found[0].fixed_by_export == {"exporter": "legacy", "opset": 16}


def test_a_node_inside_torch_is_traced_to_the_users_line(convert_roundtrip):
    model = Model(lambda self, x: self.attend(x, x, x)[0], attend=nn.MultiheadAttention(8, 2))
    with failure() as found:
        convert_roundtrip(model, inputs={"x": ("seq", 2, 8)}, **ORT)
    assert "self.attend" in found[0].frozen.code
    assert "self.attend" in found[0].node.code


def test_a_paddle_model_whose_outputs_carry_each_others_names(convert_onnx, tmp_path):
    text = "g (float[n,4] x) => (float[n,4] a, float[n,4] b) { a = Relu(x) b = Tanh(x) }"
    path = graph(tmp_path / "m.onnx", text)
    made = convert_onnx(path, targets="paddle", examples=2).artifacts["paddle"]
    program = "import sys, paddle.inference as i; c = i.Config(sys.argv[1], '');"
    program += "print(*i.create_predictor(c).get_output_names())"
    printed = subprocess.check_output(
        [sys.executable, "-c", program, made / "model.json"], text=True
    )
    first, second = printed.split()[-2:]

    model = onnx.load(path)
    for node, output, name in zip(
        model.graph.node, model.graph.output, (second, first), strict=True
    ):
        node.output[0] = output.name = name
    onnx.save(model, path)
    with failure("paddle"):
        convert_onnx(path, artifacts={"paddle": made}, targets="paddle")
