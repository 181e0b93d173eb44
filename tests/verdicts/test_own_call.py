"""With `args`, the graph is the one that the user's own call writes."""

import dataclasses

import onnx
import pytest
import torch
from torch import nn

from pytest_convert import UsageError
from tests.verdicts.kit import ORT, Model, fails, failure

ROWS = {"input_names": ["x"], "dynamic_axes": {"x": {0: "n"}}, "examples": 6}


class Scaled(nn.Module):
    def forward(self, x, scale=2.0, state=None):
        return x * scale if state is None else x * scale + state[0] - state[1]["c"]


def ops(path):
    return [node.op_type for node in onnx.load(path).graph.node]


@pytest.mark.parametrize(
    "rest",
    [(), (3,), (0.5, None), ({"scale": 1.5},), (2.0, (torch.randn(4), {"c": torch.randn(4)}))],
    ids=["default", "int", "none", "keyword", "nest"],
)
def test_the_graph_has_the_nodes_and_inputs_of_the_users_own(convert_roundtrip, tmp_path, rest):
    args, own = (torch.randn(2, 4), *rest), tmp_path / "own.onnx"
    result = convert_roundtrip(Scaled(), args=args, **ROWS)
    named = {key: ROWS[key] for key in ("input_names", "dynamic_axes")}
    torch.onnx.export(Scaled(), args, own, opset_version=15, dynamo=False, **named)

    ours = result.artifacts["onnx"]
    assert ops(ours) == ops(own)
    assert len(onnx.load(ours).graph.input) == len(onnx.load(own).graph.input)
    assert "an input, 'scale'" in result.targets["onnxruntime"].notes[0]


def test_a_flag_that_the_exporter_turns_into_a_tensor(convert_roundtrip):
    class Flagged(nn.Module):
        def forward(self, x, squash=True):
            return x.tanh() if squash is True else x

    with failure() as found:
        convert_roundtrip(Flagged(), args=torch.randn(2, 4), **ROWS, **ORT)
    assert "passes from a wrapper" in found[0].message
    convert_roundtrip(Flagged(), args=torch.randn(2, 4), kwargs={"squash": True}, **ROWS, **ORT)


def test_a_keyword_that_the_exporter_drops(convert_roundtrip):
    class Open(nn.Module):
        def forward(self, x, **more):
            return x.tanh() + more.get("shift", 0)

    with fails():
        convert_roundtrip(Open(), args=(torch.randn(2, 4), {"shift": torch.ones(4)}), **ROWS, **ORT)


def test_an_output_that_the_exporter_refuses(convert_roundtrip):
    model = Model(lambda _, x: dataclasses.make_dataclass("Output", ["y"])(x + 1))
    with failure() as found:
        convert_roundtrip(model, args=torch.randn(2, 4), **ROWS, **ORT)
    assert found[0].stage == "export"
    assert "passes from a wrapper" in found[0].message


def test_an_axis_that_dynamic_axes_leaves_fixed(convert_roundtrip):
    with fails():
        convert_roundtrip(
            nn.Tanh(), args=torch.randn(2, 4), inputs={"x": ("n", "m")}, **ROWS, **ORT
        )


def test_axes_of_an_input_without_a_name(convert_roundtrip):
    with pytest.raises(UsageError, match="unknown name in `dynamic_axes`"):
        convert_roundtrip(Scaled(), args=torch.randn(2, 4), dynamic_axes={"x": [0]}, **ORT)


def test_a_frozen_size_is_placed(convert_roundtrip):
    with failure() as found:
        convert_roundtrip(Model(lambda _, x: x / len(x)), args=torch.randn(2, 4), **ROWS, **ORT)
    assert "len(x)" in found[0].frozen.code


def test_a_scripted_model(convert_roundtrip):
    convert_roundtrip(torch.jit.script(nn.Linear(4, 2)), args=torch.randn(2, 4), **ROWS, **ORT)


class Difference(nn.Module):
    def forward(self, a, b):
        return a - 2 * b


@pytest.mark.convert_opsets(18)
def test_dynamo_with_numbers_nests_and_keywords(convert_roundtrip):
    state = (torch.randn(4), {"c": torch.randn(4)})
    convert_roundtrip(Scaled(), args=(torch.randn(2, 4), 3, state), **ORT)
    keywords = {"b": torch.randn(3), "a": torch.randn(2, 3)}
    convert_roundtrip(Difference(), args=(keywords,), **ORT)
    convert_roundtrip(Difference(), args=(keywords,), input_names=["p", "q"], **ORT)


@pytest.mark.convert_opsets(18)
def test_dynamo_with_one_dummy_for_two_inputs(convert_roundtrip):
    dummy = torch.randn(2, 3)
    with fails():
        convert_roundtrip(Difference(), args=(dummy, dummy), **ORT)


@pytest.mark.convert_opsets(18)
def test_dynamo_with_len_of_a_declared_input(convert_roundtrip):
    model = Model(lambda _, x: x.reshape(len(x), -1).tanh())
    convert_roundtrip(model, inputs={"x": ("n", 3, 2)}, dims={"n": (1, 4)}, example={"n": 4}, **ORT)
