"""Each repair has a smallest model that fails without it. When one passes, delete that repair."""

from pathlib import Path

import onnx
import onnx.parser
import pytest
import torch
from torch import nn
from torch.nn import functional

from pytest_convert import Input, Stage, Status
from pytest_convert.backends.paddle.repairs import REPAIRS
from pytest_convert.cli.repairs import listing
from tests import architectures, recurrent
from tests.cases import CASES
from tests.engine import Lambda

ROWS = {"inputs": {"x": ("n", 4)}}
LINE = {"inputs": {"x": (1, 2, "n")}}


def case(name):
    found = CASES[name]
    return found.build, {"opset": found.opset, **found.arguments}


def function(run, **arguments):
    return lambda: Lambda(run), {**ROWS, **arguments}


def file(text):
    """For a fault that torch's exporter never brings out."""
    return lambda: onnx.parser.parse_model(text), {}


def rnn(kind, lengths=False):
    return (
        lambda: recurrent.member(kind, 1, 1, False, lengths)[0],
        recurrent.member(kind, 1, 1, False, lengths)[1],
    )


PLACES = Input(("n", 4), dtype="int64", make=lambda rng, s, _: rng.random((s["n"], 4)).argsort(1))
SMALLEST = {
    "opset-import": file(
        '<ir_version: 8, opset_import: ["ai.onnx.ml": 3, "": 13]> g (float[n,4] x)'
        "=> (float[n,1,4] y) <int64[1] axes = {1}> { y = Unsqueeze(x, axes) }",
    ),
    "bare-outputs": file(
        '<ir_version: 8, opset_import: ["": 13]> g (float[n] x) => (float[n] x) {}'
    ),
    "function-bodies": function(functional.hardswish, opset=14),
    "fold-constants": case("conv_equal_biases_refused"),
    "shared-weights": case("conv_transpose_reused_zeroed"),
    "convolutions": (lambda: nn.ConvTranspose1d(2, 2, 3, 2), LINE),
    "depth-to-space": case("pixel_shuffle_dynamic"),
    "pooling": case("maxpool_unit_dilations_refused"),
    "softmax": function(
        lambda x: (x * 99).log_softmax(1), inputs={"x": Input(("n", 4), "float64")}
    ),
    "split-outputs": case("split_halves_swapped"),
    "safe-names": case("weight_names_merge"),
    "gru": rnn("GRU"),
    "rnn": rnn("RNN"),
    "lstm-lengths": rnn("LSTM", lengths=True),
    "dynamic-shapes": case("scalar_constant_adds_axis"),
    "arithmetic": function(lambda x: x.clamp(max=x.mean())),
    "reductions": function(lambda x: x.argmin(1)),
    "indexing": function(lambda x, i: x.gather(1, i), inputs={"x": ("n", 4), "i": PLACES}),
    "scatter-elements": function(
        lambda x, i: x.scatter(1, i, -x), inputs={"x": ("n", 4), "i": PLACES}
    ),
    "pad": case("pad_opset9_corrupts_heap"),
    "resize": case("bicubic_converter_exits_zero"),
    "missing-ops": function(torch.atan),
    "direct": (
        lambda: nn.Conv2d(2, 2, 1).half(),
        {"inputs": {"x": Input(("n", 2, 3, 3), "float16")}},
    ),
    "no-matmul-fusion": case("matmul_add_fused_no_broadcast"),
    "no-reshape-fusion": file(
        '<ir_version: 8, opset_import: ["": 13]> g (float[1,1,2] x) => (float[1,5,2] y)'
        "<float[1,2,2,2] w = {1, 2, 3, 4, 5, 6, 7, 8}, int64[3] shape = {1, 4, 2}>"
        "{ t = Transpose<perm=[0, 2, 3, 1]>(w)  r = Reshape(t, shape)  y = Concat<axis=1>(x, r) }"
    ),
    "no-onednn": case("avgpool_ceil_divisor"),
}


def test_every_repair_has_a_smallest_model_and_a_row_in_the_docs():
    # The smallest large model takes 2 GB, and is in test_hostile.py.
    assert {"onnx-api", "large-models", *SMALLEST} == set(REPAIRS)
    assert listing() in Path(__file__).parents[1].joinpath("docs/repairs.md").read_text()


@pytest.mark.parametrize("name", SMALLEST)
def test_a_repair_is_needed_and_enough(paddle, name, tmp_path):
    build, arguments = SMALLEST[name]
    model, given = build(), {**arguments, "examples": 12}
    if isinstance(model, onnx.ModelProto):
        onnx.save(model, path := tmp_path / "model.onnx")
        model = path
    assert paddle(model, {"diagnosis": False}, **given).status is Status.FAILED
    outcome = paddle(model, repairs=[name], **given)
    assert outcome.message is None
    assert name in outcome.repairs
    assert outcome.converter == (REPAIRS[name].converter or "x2paddle")


def test_a_repair_whose_precondition_fails_leaves_x2paddle_in_place(paddle):
    outcome = paddle(nn.Tanh(), repairs=["gru", "pad"], examples=2, **ROWS)
    assert (outcome.converter, outcome.repairs) == ("x2paddle", ("onnx-api",))


def test_onnx_api_is_needed_and_on_by_default(paddle):
    outcome = paddle(nn.Tanh(), repairs="none", examples=2, **ROWS)
    assert (outcome.stage, outcome.fixed_by) == (Stage.CONVERT, ("onnx-api",))


def test_auto_leaves_alone_what_converts_as_it_is(paddle):
    control = CASES["control_dynamic_reshape"]
    assert paddle(control.build(), repairs="auto", **control.arguments).repairs == ("onnx-api",)


@pytest.mark.parametrize("name", ["pooling", "gru", "resize", "fold-constants", "direct"])
def test_a_failure_is_put_down_to_the_fault_at_its_node(paddle, name):
    build, arguments = SMALLEST[name]
    assert paddle(build(), **{**arguments, "examples": 4}).fixed_by == (name,)


def test_a_setting_is_told_to_the_user(paddle):
    build, arguments = SMALLEST["no-matmul-fusion"]
    outcome = paddle(build(), repairs=["no-matmul-fusion"], **arguments)
    assert outcome.settings == REPAIRS["no-matmul-fusion"].settings
    assert outcome.notes[0].startswith("deploy it with")
    assert paddle(build(), repairs="auto", **arguments).repairs == ("direct",)


def test_no_repair_hides_a_fault_of_the_export(check):
    found = CASES["floor_divide_negative"]
    result = check(found.build(), {"diagnosis": False}, repairs="auto", **found.arguments)
    assert [outcome.stage for outcome in result.targets.values()] == [Stage.VALUES] * 2


@pytest.mark.parametrize("member", recurrent.FAMILY[3::7], ids=str)
def test_the_recurrent_family(paddle, member):
    model, arguments = recurrent.member(*member)
    assert paddle(model, repairs="auto", **arguments).message is None


def test_a_decoder_step_with_a_cache_from_empty(check):
    result = check(recurrent.DecoderStep(), repairs="auto", examples=24, **recurrent.DECODER)
    assert [(o.message, o.covered.ranges["past"]) for o in result.targets.values()] == [
        (None, (0, 32))
    ] * 2


@pytest.mark.parametrize("opset", [14, 17])
@pytest.mark.parametrize("name", architectures.NAMED)
def test_tiny_versions_of_popular_models(check, name, opset):
    model = architectures.NAMED[name].small()
    given = architectures.NAMED[name].arguments(model)
    result = check(model, opset=opset, repairs="auto", examples=10, **given)
    assert [outcome.message for outcome in result.targets.values()] == [None, None]
