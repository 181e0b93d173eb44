"""Names that cross never pass, and names that agree decide what is compared with what."""

import collections

import pytest
import torch
from torch import nn

from pytest_convert import UsageError
from pytest_convert.core import naming
from tests.verdicts.kit import ORT, Model, export, fails

Span = collections.namedtuple("Span", ["start", "end", "score"])
X = torch.randn(2, 4)


def spans():
    return Model(lambda _, x: Span(x + 1, x * 2, x.tanh()))


class Masked(nn.Module):
    def forward(self, x, mask=None, bias=None):
        return x * (1 if mask is None else mask) + (0 if bias is None else bias)


@pytest.mark.parametrize("names", [["end", "start", "score"], ["end", "other"], ["Score"]], ids=str)
def test_crossed_outputs(convert_roundtrip, convert_onnx, tmp_path, names):
    with pytest.raises(UsageError, match="`output_names` gives the name"):
        convert_roundtrip(spans(), inputs={"x": ("n", 4)}, output_names=names, **ORT)
    path = export(spans(), X, tmp_path / "m.onnx", output_names=names)
    with fails():
        convert_onnx(path, reference=spans(), **ORT)


@pytest.mark.parametrize("names", [["mask", "x"], ["image", "x"], ["x", "bias"]], ids=str)
def test_crossed_inputs(convert_roundtrip, convert_onnx, tmp_path, names):
    args, path = (X, X + 1), tmp_path / "m.onnx"
    model = Model(lambda self, x, mask: self.inner(x, mask) - mask, inner=Masked())
    with pytest.raises(UsageError, match="`input_names` gives the name"):
        convert_roundtrip(Masked(), args=args, input_names=names, **ORT)

    class Named(nn.Module):
        def forward(self, x, mask=1, bias=0):
            return model(x, mask) + bias

    torch.onnx.export(model, args, path, input_names=names, dynamo=False)
    with fails():
        convert_onnx(path, reference=Named(), **ORT)


def test_the_fields_of_torchs_own_results(convert_roundtrip):
    model, inputs = Model(lambda _, x: x.topk(2)), {"x": ("n", 4)}
    convert_roundtrip(model, inputs=inputs, atol={"0": 1e-6}, **ORT)
    with pytest.raises(UsageError, match="gives the name 'indices'"):
        convert_roundtrip(model, inputs=inputs, output_names=["indices", "values"], **ORT)


def test_declared_inputs_that_cross_by_position(convert_roundtrip):
    with pytest.raises(UsageError, match="`inputs` gives the name 'bias'"):
        convert_roundtrip(Masked(), inputs={"image": ("n", 4), "bias": ("n", 4)}, **ORT)


def test_the_keys_of_a_dict_of_inputs(convert_roundtrip):
    model = Model(lambda _, batch: batch["a"] - batch["b"])
    args = ({"a": X, "b": X + 1}, {})
    convert_roundtrip(model, args=args, input_names=["a", "b"], **ORT)
    with pytest.raises(UsageError, match="gives the name 'b'"):
        convert_roundtrip(model, args=args, input_names=["b", "a"], **ORT)


def test_a_file_that_names_only_some_parameters(convert_onnx, tmp_path):
    path = tmp_path / "m.onnx"
    torch.onnx.export(Masked(), (X, None, X + 1), path, input_names=["image", "bias"], dynamo=False)
    convert_onnx(path, reference=Masked(), **ORT)


def test_a_pass_names_the_outputs_that_the_file_left_out(convert_onnx, tmp_path):
    path = export(Model(lambda _, x: x * 2), X, tmp_path / "m.onnx", output_names=["end"])
    result = convert_onnx(path, reference=spans())
    for outcome in result.targets.values():
        assert "the file leaves out these outputs of the module: start, score" in outcome.notes


def test_outputs_without_names_cannot_be_left_out(convert_onnx, tmp_path):
    path = export(Model(lambda _, x: x + 1), X, tmp_path / "m.onnx", output_names=["y"])
    with fails():
        convert_onnx(path, reference=spans(), **ORT)


def test_numbers_are_not_names():
    assert naming.crossed(["1", "0"], [(0,), (1,)]) is None
    assert naming.crossed(["state_1", "state_2"], [("state", 0), ("state", 1)]) is None
