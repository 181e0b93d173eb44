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


def case(name, *others):
    found = CASES[name]
    return found.build, {"opset": found.opset, **found.arguments}, others


def function(run, *others, **arguments):
    return lambda: Lambda(run), {**ROWS, **arguments}, others


def file(text, *others):
    """For a fault that torch's exporter never brings out."""
    return lambda: onnx.parser.parse_model(text), {}, others


def rnn(kind, lengths=False):
    return (
        lambda: recurrent.member(kind, 1, 1, False, lengths)[0],
        recurrent.member(kind, 1, 1, False, lengths)[1],
        (),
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
    "convolutions": (lambda: nn.ConvTranspose1d(2, 2, 3, 2), LINE, ()),
    "depth-to-space": case("pixel_shuffle_dynamic"),
    "pooling": case("maxpool_unit_dilations_refused"),
    "softmax": function(
        lambda x: (x * 99).log_softmax(1), "reductions", inputs={"x": Input(("n", 4), "float64")}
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
    "no-matmul-fusion": case("matmul_add_fused_no_broadcast"),
    "no-reshape-fusion": function(lambda x: x.reshape(x.shape[0] * 2, 2), "dynamic-shapes"),
    "no-onednn": case("avgpool_ceil_divisor"),
}


def test_every_repair_has_a_smallest_model_and_a_row_in_the_docs():
    assert ["onnx-api", *SMALLEST] == list(REPAIRS)
    assert listing() in Path(__file__).parents[1].joinpath("docs/repairs.md").read_text()


@pytest.mark.parametrize("name", SMALLEST)
def test_a_repair_is_needed_and_enough(paddle, name, tmp_path):
    build, arguments, others = SMALLEST[name]
    model, given = build(), {**arguments, "examples": 12}
    if isinstance(model, onnx.ModelProto):
        onnx.save(model, path := tmp_path / "model.onnx")
        model = path
    assert paddle(model, {"diagnosis": False}, repairs=others, **given).status is Status.FAILED
    outcome = paddle(model, repairs=[name, *others], **given)
    assert (outcome.message, name in outcome.repairs) == (None, True)


def test_onnx_api_is_needed_and_on_by_default(paddle):
    outcome = paddle(nn.Tanh(), repairs="none", examples=2, **ROWS)
    assert (outcome.stage, outcome.fixed_by) == (Stage.CONVERT, ("onnx-api",))


def test_auto_leaves_alone_what_converts_as_it_is(paddle):
    control = CASES["control_dynamic_reshape"]
    assert paddle(control.build(), repairs="auto", **control.arguments).repairs == ("onnx-api",)


def test_fixed_by_is_the_smallest_set(paddle):
    model = Lambda(lambda x: x.argmin(1) + x.atan().sum(1).long())
    assert paddle(model, examples=4, **ROWS).fixed_by == ("reductions", "missing-ops")


def test_a_setting_is_told_to_the_user(paddle):
    build, arguments, _ = SMALLEST["no-matmul-fusion"]
    outcome = paddle(build(), repairs="auto", **arguments)
    assert outcome.settings == REPAIRS["no-matmul-fusion"].settings
    assert outcome.notes[0].startswith("deploy it with")


def test_no_repair_hides_a_fault_of_the_export(check):
    found = CASES["floor_divide_negative"]
    result = check(found.build(), {"diagnosis": False}, repairs="auto", **found.arguments)
    assert [outcome.stage for outcome in result.targets.values()] == [Stage.VALUES] * 2


def test_an_extension_stands_aside_for_another_x2paddle(project, monkeypatch):
    folder = project.pytester.mkdir("other")
    # Stands in for a release that has moved a function which the extensions use.
    (folder / "sitecustomize.py").write_text(
        "import importlib\nreal = importlib.import_module\n"
        "importlib.import_module = lambda n, *a: real(n.replace('opset_legacy', 'moved'), *a)"
    )
    monkeypatch.setenv("PYTHONPATH", str(folder))
    project.write("def test_it(convert_roundtrip): convert_roundtrip(Unsupported(), **X)")
    result = project.run("--convert-repairs=missing-ops", "--convert-diagnosis=off")
    result.stdout.fnmatch_lines(["*does not support Tan; repair missing-ops stood aside*"])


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
