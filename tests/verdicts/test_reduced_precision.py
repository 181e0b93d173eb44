"""`transform` and `compare`: conversions that are meant to lose something."""

import re
import shutil

import numpy as np
import pytest
import torch
from torch import nn

from pytest_convert import SNR, Cosine, Input, TopK, Unordered, UsageError
from tests.engine import Lambda
from tests.lossy import edited, scaling, to_float16, to_int8
from tests.verdicts.kit import export, exporting

X = {"inputs": {"x": ("batch", 32)}, "dims": {"batch": (1, 16)}, "examples": 12}


def mlp():
    layers = nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 16)
    return nn.Sequential(*layers)


def exported_as(function):
    """The identity, which the export turns into `function`."""
    return Lambda(lambda x: function(x) if exporting() else x * 1)


def test_a_quantized_graph_gets_its_loss_and_a_line_that_passes(ort):
    model = mlp()
    outcome = ort(model, transform=to_int8, **X)
    assert outcome.tool == "transform"
    assert 0.99 < outcome.loss.cosine < 1
    assert f"compare={outcome.fixed_by_compare}" in outcome.message
    passed = ort(model, {"seed": 2}, transform=to_int8, compare=eval(outcome.fixed_by_compare), **X)
    assert passed.status == "passed"
    assert passed.tolerance == "criterion"
    assert 0 < passed.tolerance_used < 1


@pytest.mark.parametrize("criterion", [Cosine(0.99), SNR(20), TopK(2), None], ids=repr)
def test_one_wrong_scale_fails_and_its_layer_is_named(ort, criterion):
    wrong = edited(scaling("_scale", 0.2, 1), after=to_int8)
    outcome = ort(mlp(), transform=wrong, compare=criterion, **X)
    assert outcome.stage == "values"
    assert outcome.layers[0].node.module == "2"
    assert outcome.layers[0].snr < 5 < 25 < outcome.layers[1].snr
    assert outcome.fixed_by_compare is None


@pytest.mark.parametrize("has_its_names", [True, False])
def test_a_quantized_file_names_its_layers_too(ort, tmp_path, has_its_names):
    def change(model):
        scaling("_scale", 3, 1)(model)
        for node in model.graph.node if not has_its_names else ():
            for names in (node.input, node.output):
                names[:] = [name.replace("/", "|") for name in names]

    model, path = mlp(), tmp_path / "int8.onnx"
    edited(change, after=to_int8)(export(model, torch.randn(2, 32), tmp_path / "m.onnx"), path)
    outcome = ort(path, reference=model, compare=SNR(20), examples=4)
    assert outcome.tool == "quantization"
    assert outcome.layers[0].node.module == "2"


def test_a_wrong_scale_of_the_output_is_not_offered_a_cosine(ort):
    model = nn.Linear(32, 64, bias=False)
    outcome = ort(model, transform=edited(scaling("_scale", 1.25), after=to_int8), **X)
    assert outcome.loss.cosine > 0.99
    assert "Cosine" not in (outcome.fixed_by_compare or "")


@pytest.mark.parametrize("criterion", [Cosine(0.9), SNR(8), lambda a, b: abs(a - b).mean() < 0.2])
@pytest.mark.parametrize("axis", [0, 1])
def test_one_bad_row_does_not_hide_in_the_batch(ort, criterion, axis):
    def spoil(x):
        rows = x.transpose(0, axis)
        return torch.cat([rows[:-1], rows[-1:] * 0]).transpose(0, axis)

    shape = ("batch", 3, 16) if axis == 0 else (3, "batch", 16)
    given = {"inputs": {"x": shape}, "dims": {"batch": (40, 64)}, "examples": 3}
    outcome = ort(exported_as(spoil), {"diagnosis": False}, compare=criterion, **given)
    assert "row 39 of 40" in outcome.cause


def test_a_row_of_one_value_is_judged_by_its_size_and_not_by_its_sign(ort):
    given = {"inputs": {"x": Input(("batch", 1), low=-1, high=1)}, "compare": Cosine(0.99)}
    assert ort(exported_as(lambda x: x + 0.01), examples=20, **given).status == "passed"
    assert ort(exported_as(lambda x: x * 2), examples=20, **given).stage == "values"


def test_a_mask_s_fill_does_not_drown_the_scores(ort):
    def scores(x):
        return torch.cat([-x if exporting() else x, x[:, :2] * 0 - 1e9], 1)

    assert ort(Lambda(scores), compare=Cosine(0.99), **X).stage == "values"


def test_a_low_score_that_is_wrong_is_no_mask_s_fill(ort):
    def scores(x):
        return torch.cat([x, -2e4 * (1 + x.abs()) * (4.5 if exporting() else 1)], 1)

    assert ort(Lambda(scores), compare=SNR(40), **X).stage == "values"


def test_on_unusual_values_only_shapes_and_finiteness_count(ort):
    clipped = exported_as(lambda x: x.clamp(-20, 20))
    assert ort(clipped, compare=SNR(40), **X).status == "passed"
    blown = exported_as(lambda x: x + 0 * x.exp())
    assert "nan" in ort(blown, compare=SNR(40), **X).cause
    large = {"x": np.random.default_rng(0).standard_normal((2, 32), np.float32) * 100}
    assert ort(clipped, compare=SNR(40), samples=[large], **X).sample == 0


def test_outputs_without_a_criterion_keep_their_tolerance(ort):
    model = Lambda(lambda x: {name: x * (1.001 if exporting() else 1) for name in "ab"})
    assert "output b" in ort(model, compare={"a": Cosine(0.9)}, **X).cause
    assert ort(model, compare={"a": Cosine(0.9), "b": SNR(40)}, **X).status == "passed"


def test_top_k_minds_the_classes_and_not_their_scores(ort):
    assert ort(exported_as(lambda x: 3 * x + 1), compare=TopK(3), **X).status == "passed"
    assert ort(exported_as(lambda x: x + x.sin() / 1e3), compare=TopK(3), **X).status == "passed"
    assert "among the 3 highest" in ort(exported_as(lambda x: x.abs()), compare=TopK(3), **X).cause
    assert ort(exported_as(lambda x: x * 0), compare=TopK(1), **X).stage == "values"


def test_a_function_may_assert_but_must_be_able_to_fail(ort):
    model = exported_as(lambda x: x * 1.01)
    assert "AssertionError" in ort(model, compare=np.testing.assert_allclose, **X).cause
    assert ort(exported_as(lambda x: x), compare=np.testing.assert_allclose, **X).stage is None
    for function in (lambda want, got: None, lambda want, got: abs(want - got).max()):
        with pytest.raises(UsageError, match="must return True or False"):
            ort(model, compare=function, **X)


def test_a_criterion_that_accepts_any_answer_gets_a_caveat(ort):
    outcome = ort(Lambda(lambda x: x + 100), compare=Cosine(0.99), **X)
    assert "also accepts the answers to other inputs" in outcome.caveats[0]
    assert not ort(Lambda(lambda x: x + 1), compare=Cosine(0.99), **X).caveats


@pytest.mark.parametrize(
    ("given", "words"),
    [
        (lambda: {"compare": Cosine}, "must be a criterion"),
        (lambda: {"compare": Cosine(99)}, "at most 1"),
        (lambda: {"compare": {"logits": SNR(9)}}, "unknown output in `compare`"),
        (lambda: {"compare": TopK(32)}, "cannot fail"),
        (lambda: {"compare": SNR(9), "atol": 1e-3}, "a tolerance and a criterion"),
        (lambda: {"transform": lambda model: model}, "two paths"),
    ],
)
def test_mistakes_are_usage_errors(ort, given, words):
    with pytest.raises(UsageError, match=words):
        ort(Lambda(torch.tanh), **given(), **X)


def test_a_transform_is_blamed_only_where_the_graph_was_right_before_it(ort):
    outcome = ort(mlp(), transform=edited(scaling("2.weight", 1.01)), **X)
    assert (outcome.tool, outcome.node.module) == ("transform", "2")
    assert ort(exported_as(lambda x: x * 2), transform=shutil.copy, **X).tool == "exporter"
    for idle in (lambda source, destination: None, lambda source, destination: 1 / 0):
        outcome = ort(mlp(), transform=idle, **X)
        assert (outcome.stage, outcome.tool) == ("convert", "transform")


def test_a_transform_may_reorder_the_outputs(ort):
    def swap(model):
        model.graph.output.append(model.graph.output.pop(0))

    assert ort(Lambda(lambda x: (x.sin(), x.cos())), transform=edited(swap), **X).stage is None


def test_float16_ends_are_checked_against_the_float32_source(check, tmp_path):
    model, path = mlp(), tmp_path / "half.onnx"
    to_float16(export(model, torch.randn(2, 32), tmp_path / "m.onnx"), path)
    assert check(path, reference=model, examples=8, repairs="auto").ok
    assert check(model, transform=to_float16, targets="onnxruntime", **X).ok
    assert not check(path, reference=mlp(), examples=4, targets="onnxruntime").ok


class RMSNorm(nn.Module):
    def __init__(self, gain):
        super().__init__()
        self.gain = nn.Parameter(torch.full((32,), float(gain)))

    def forward(self, x):
        x = x * self.gain
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-3)


@pytest.mark.parametrize("way", ["transform", "criterion", "half", "file"])
def test_an_overflow_of_real_float16_is_found_on_the_cpu(ort, tmp_path, way):
    def outcome_of(model):
        if way == "half":
            return ort(model.half(), **X | {"inputs": {"x": Input(("batch", 32), "float16")}})
        if way == "file":
            to_float16(export(model, torch.randn(2, 32), tmp_path / "m.onnx"), tmp_path / "h.onnx")
            return ort(tmp_path / "h.onnx", examples=12)
        return ort(
            model, transform=to_float16, compare=SNR(30) if way == "criterion" else None, **X
        )

    outcome = outcome_of(RMSNorm(300))
    assert (outcome.tool, outcome.node.op) == ("float16", "Pow")
    assert way == "file" or "x.pow(2)" in outcome.node.code
    sound = outcome_of(RMSNorm(1))
    assert sound.status == "passed"
    assert re.search("overflows at Pow .* scaled up", sound.caveats[0])


def test_an_overflow_that_does_no_harm_passes(ort):
    sigmoid = Lambda(lambda x: 1 / (1 + (-8 * x).exp()))
    outcome = ort(sigmoid, transform=to_float16, **X)
    assert (outcome.status, outcome.caveats) == ("passed", ())


def detector(change, batched):
    """Boxes, scores and labels. The export passes them through `change`."""

    def forward(x):
        found = [x[..., :4] * 100, x[..., 4].sigmoid(), x[..., 5:].argmax(-1)]
        return change(found, int(batched)) if exporting() else found

    shape = ("batch", "n", 8) if batched else ("n", 8)
    return Lambda(forward), {"inputs": {"x": shape}, "examples": 10}


def flipped(found, axis):
    return [each.flip(axis) for each in found]


@pytest.mark.parametrize("batched", [False, True])
def test_detections_match_in_any_order_but_only_as_whole_rows(ort, batched):
    def outcome(change, criterion):
        model, given = detector(change, batched)
        return ort(model, {"diagnosis": False}, compare=criterion, **given)

    def coarse(found, axis):
        return flipped([found[0] + 0.1, *found[1:]], axis)

    assert outcome(flipped, None).stage == "values"
    assert outcome(flipped, Unordered()).status == "passed"
    assert outcome(lambda found, axis: [found[0].flip(axis), *found[1:]], Unordered()).stage
    assert outcome(coarse, Unordered()).stage == "values"
    assert outcome(coarse, Unordered(atol=0.2)).status == "passed"
    if batched:
        assert outcome(lambda found, _: flipped(found, 0), Unordered()).stage == "values"


def test_only_an_optional_detection_may_be_missing(ort):
    def outcome(threshold, criterion):
        def forward(x):
            return x[x[:, 4] > (threshold if exporting() else 0.5)]

        inputs = {"x": Input(("n", 5), low=0, high=1)}
        return ort(
            Lambda(forward), {"diagnosis": False}, inputs=inputs, compare=criterion, examples=24
        )

    near = Unordered(optional=lambda row: row[4] < 0.6)
    assert outcome(0.58, Unordered()).stage == "shape"
    assert outcome(0.58, near).status == "passed"
    assert outcome(0.4, near).status == "passed"
    assert outcome(0.7, near).stage == "shape"
