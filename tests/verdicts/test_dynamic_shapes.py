"""What only the dynamo exporter takes: `dynamic_shapes`, and complex values."""

import pytest
import torch
from torch.export import Dim

from pytest_convert import Input, UsageError
from tests.verdicts.kit import ORT, Model, exporting, failure, needs_dynamo

pytestmark = [needs_dynamo, pytest.mark.convert_opsets(18)]


class Pair(torch.nn.Module):
    def __init__(self, function=lambda x, y: x * y):
        super().__init__()
        self.function = function

    def forward(self, x, y, scale=1):
        return self.function(x, y) * scale


def pair(first=(3, 4), second=(3, 4)):
    return torch.randn(first), torch.randn(second)


def ranges(convert_roundtrip, model, args, shapes, **more):
    result = convert_roundtrip(model, args=args, dynamic_shapes=shapes, examples=8, **ORT, **more)
    return result.targets["onnxruntime"].covered.ranges


FORMS = {
    "names": (lambda: {"x": {0: "b"}, "y": ["b", None]}, {"b": (1, 32)}),
    "range": (lambda: [{0: Dim("b", min=2, max=90)}] * 2, {"b": (2, 90)}),
    "dynamic": (lambda: ((Dim.DYNAMIC, Dim.STATIC),) * 2, {"x_0": (1, 32)}),
    "auto": (lambda: ((Dim.AUTO, Dim.AUTO),) * 2, {"x_0": (1, 32), "x_1": (1, 32)}),
}


@pytest.mark.parametrize("form", FORMS)
def test_dynamo_reads_each_form(convert_roundtrip, form):
    shapes, expected = FORMS[form]
    assert ranges(convert_roundtrip, Pair(), pair(), shapes()) == expected


def test_dynamo_follows_a_derived_dim(convert_roundtrip):
    n = Dim("n", min=2, max=9)
    model, args = Pair(lambda x, y: x * y[1::2]), pair(second=(6, 4))
    assert ranges(convert_roundtrip, model, args, ({0: n}, {0: 2 * n})) == {"n": (2, 9)}


def test_dynamo_leaves_static_what_auto_finds_static(convert_roundtrip):
    found = ranges(convert_roundtrip, torch.nn.Linear(4, 2), pair()[:1], [[Dim.AUTO, Dim.AUTO]])
    assert found == {"input_0": (1, 32), "input_1": (4, 4)}


def test_dynamo_refuses_an_auto_that_it_could_not_vary(convert_roundtrip):
    model, args = Pair(lambda x, y: x * y[1:]), pair(second=(4, 4))
    with pytest.raises(UsageError, match="x_0, y_0 can change only together"):
        ranges(convert_roundtrip, model, args, [{0: Dim.AUTO}] * 2)


def test_dynamo_takes_keywords_and_constants(convert_roundtrip):
    x, y = pair()
    shapes = {"x": {0: "b"}, "y": {0: "b"}}
    assert ranges(convert_roundtrip, Pair(), (x, {"y": y}), shapes) == {"b": (1, 32)}
    assert ranges(convert_roundtrip, Pair(), (x, y), shapes, kwargs={"scale": 2}) == {"b": (1, 32)}


def test_dynamo_gets_the_users_own_object(convert_roundtrip, monkeypatch):
    given, export = [], torch.onnx.export

    def spy(*args, **options):
        given.append(options["dynamic_shapes"])
        return export(*args, **options)

    monkeypatch.setattr(torch.onnx, "export", spy)
    shapes = [{0: Dim("b")}] * 2
    ranges(convert_roundtrip, Pair(), pair(), shapes)
    assert given[0] is shapes


def test_dynamo_shows_a_dim_that_auto_froze(convert_roundtrip):
    model = Pair(lambda x, y: (x * y).reshape(int(x.shape[0]), 4))
    with failure() as found:
        ranges(convert_roundtrip, model, pair(), [{0: Dim.AUTO}] * 2)
    assert found[0].sizes == {"x_0": 1}


def test_the_legacy_exporter_names_the_one_that_reads_them(convert_roundtrip):
    with pytest.raises(UsageError, match="--convert-exporter=dynamo"):
        ranges(convert_roundtrip, Pair(), pair(), [{0: "b"}] * 2)


@pytest.mark.parametrize(
    "given",
    [
        {"inputs": {"x": Input(("n", 4), "complex64")}},
        {"args": (torch.randn(3, 4, dtype=torch.complex64),), "dynamic_shapes": [({0: "n"},)]},
    ],
    ids=["declared", "args"],
)
def test_dynamo_with_complex_inputs_and_outputs(convert_roundtrip, given):
    convert_roundtrip(Model(lambda self, x: x * x), examples=8, **given, **ORT)

    def wrong_sign(self, x):
        return torch.complex(x.real, -x.imag if exporting() else x.imag)

    with failure() as found:
        convert_roundtrip(Model(wrong_sign), examples=8, **given, **ORT)
    assert found[0].stage == "values"
