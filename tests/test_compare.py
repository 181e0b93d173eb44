"""The tolerance: no miss, and no false alarm."""

import numpy as np
import onnx_ir as ir
import pytest
import torch

from models_zoo import carn
from pytest_convert import Input, Stage, Status
from pytest_convert.compare.explicit import Explicit
from pytest_convert.compare.precedent import Precedents
from pytest_convert.compare.tolerance import difference
from pytest_convert.engine.gate import fingerprint
from pytest_convert.reference.module import ModuleReference
from pytest_convert.reference.oracle import Oracle
from pytest_convert.reference.shared import SharedOutputs
from pytest_convert.spec import binding
from pytest_convert.spec.signature import Case, Signature
from pytest_convert.spec.tensor import declare
from tests import faults
from tests.engine import Lambda

NAN, INF = float("nan"), float("inf")


def oracle_of(model, inputs, kwargs=None, **rest):
    declared = declare(inputs)
    reference = ModuleReference(model.eval(), binding.bind(model, declared, kwargs or {}), ())
    return Oracle(reference, Signature.build(declared, **rest), Explicit(), True, SharedOutputs())


def expected_on(function, values, dtype="float32"):
    x = np.array(values, dtype)
    oracle = oracle_of(Lambda(function), {"x": Input(x.shape, dtype)}, samples=[{"x": x}])
    return oracle.expected(Case((), sample=0))


def test_one_percent_in_any_parameter_of_carn_is_caught():
    zoo_model = carn.ZOO[0]
    model, arguments = zoo_model.build(), zoo_model.arguments
    oracle = oracle_of(model, arguments["inputs"], arguments["kwargs"])
    cases = [Case.at({"batch": 2, "height": 4, "width": 5})]
    expected = [oracle.expected(case) for case in cases]
    used = {n: p for n, p in model.named_parameters() if "up3" not in n and "up4" not in n}
    missed = []
    for name, parameter in used.items():
        right = parameter.data
        parameter.data = right * 1.01
        outputs = [oracle.reference.run(each.arrays) for each in expected]
        parameter.data = right
        if all(e.judge(o).ok for e, o in zip(expected, outputs, strict=True)):
            missed.append(name)
    assert (len(used), missed) == (52, [])


@pytest.mark.parametrize(
    ("want", "got", "same"),
    [
        (NAN, NAN, True),
        (INF, INF, True),
        (INF, -INF, False),
        (NAN, 0, False),
        (0, NAN, False),
        (INF, 3e38, False),
    ],
)
def test_nan_and_infinities_must_match_in_place(want, got, same):
    expected = expected_on(lambda x: x * 1, [want, 1])
    assert expected.judge([np.float32([got, 1])]).ok is same


def test_large_integers_compare_exactly():
    assert difference(np.int64([2**62]), np.int64([2**62 + 1])).max() > 0


def test_large_ids_that_are_returned_as_floats_compare_exactly():
    expected = expected_on(lambda ids: ids.long().float(), [600_001, 9_000_001])
    assert expected.judge([expected.outputs[0] + 1]).wrong


@pytest.mark.parametrize(("dtype", "offset"), [("float32", 6378137.0), ("float64", 1.75e9)])
def test_a_large_offset_does_not_hide_the_signal_on_it(dtype, offset):
    expected = expected_on(lambda x: x + offset, [5.3, -4.9], dtype)
    assert expected.judge([expected.outputs[0][::-1]]).wrong


def test_a_model_that_cannot_run_with_noise_says_so():
    def insists(x):
        assert torch.equal(x * 0.3, x * 0.3)
        return x * 0.3

    expected = expected_on(insists, np.linspace(0.1, 3, 100))
    assert (
        "could not be measured" in expected.judge([expected.outputs[0] * np.float32(1.0001)]).cause
    )


def test_a_wrong_dtype_is_its_own_stage():
    assert expected_on(lambda x: x.long(), [1.0]).judge([np.int32([1])]).stage is Stage.DTYPE


@pytest.mark.parametrize("fill", [-1e4, -1e9, -3.4e38, -INF])
def test_a_fill_value_does_not_widen_the_tolerance_beside_it(fill):
    expected = expected_on(lambda x: x + torch.tensor([0, fill, fill, fill]), [0.3] * 4)
    assert expected.judge(expected.outputs).ok
    assert not expected.judge([expected.outputs[0] + np.float32([1e-3, 0, 0, 0])]).ok


def test_a_models_own_noise_cannot_hide_a_fault():
    expected = expected_on(lambda x: ((x + 1e7) - 1e7) + x, np.linspace(0.1, 3, 100))
    assert not expected.judge([expected.outputs[0] * np.float32(1.01)]).ok


def test_only_close_decisions_may_flip():
    close, clear = [1.0000001, 1.0, 0.1], [1.001, 1.0, 0.1]
    expected = expected_on(lambda x: (x * 0.7).argmax(1), [close, clear])
    assert [expected.judge([np.int64(got)]).ok for got in ([1, 0], [2, 0], [0, 1])] == [
        True,
        False,
        False,
    ]


def test_nearly_equal_weights_may_flip_where_their_sums_cancel():
    torch.manual_seed(0)
    weight, x = torch.randn(256, 1).repeat(1, 2), torch.randn(50, 256)
    x -= (x @ weight[:, :1]) * weight[:, 0] / weight[:, 0].square().sum() * 0.9999
    weight[:, 1] *= 1 + 1e-7 * torch.randn(256)
    expected = expected_on(lambda x: (x @ weight).argmax(1), x.numpy())
    assert not expected.judge([1 - expected.outputs[0]]).wrong


def test_a_threshold_may_flip_only_where_it_is_close():
    expected = expected_on(lambda x: x * 0.1 > 0.05, [0.50000006, 0.501])
    assert [expected.judge([np.array(got)]).ok for got in ([False, True], [True, False])] == [
        True,
        False,
    ]


def test_an_exact_tie_in_argmax_is_specified_and_in_topk_is_not():
    values = [2.0, 2.0, 1.0, 3.0]
    assert not expected_on(lambda x: x[:3].argmax(), values).judge([np.array(1)]).ok
    ranked = expected_on(lambda x: x.topk(3).indices, values)
    verdicts = [ranked.judge([np.int64(got)]).ok for got in ([3, 0, 1], [3, 1, 0], [0, 3, 1])]
    assert verdicts == [True, True, False]


def test_exact_halves_must_round_as_pytorch_does():
    assert not expected_on(lambda x: (x * 2).round(), [0.25, 1.25]).judge([np.float32([1, 3])]).ok


def test_floats_behind_a_close_decision_may_follow_it():
    expected = expected_on(lambda x: x * (x * 0.1 > 0.05), [0.50000006, 0.7])
    assert expected.judge([np.float32([0, 0.7])]).undecided
    assert expected.judge([np.float32([0, 0])]).wrong


def peaks(heat):
    return heat * (torch.nn.functional.max_pool2d(heat, 3, 1, 1) == heat)


def test_any_of_several_close_values_may_be_the_largest():
    """The target computes in float64, which is legal, and so finds some other peaks."""
    weight = torch.randn(4, 3, 3, 3, generator=torch.Generator().manual_seed(0)) / 9

    def heat(x):
        bias = torch.full((4,), -0.3, dtype=x.dtype)
        return torch.nn.functional.conv2d(x, weight.to(x.dtype), bias).sigmoid()

    for seed in range(20):
        x = np.random.default_rng(seed).normal(0, 1e-5, (1, 3, 48, 48)).astype(np.float32)
        x[..., 0, 0] = 1
        expected = expected_on(lambda x: peaks(heat(x)), x)
        theirs = heat(torch.from_numpy(x).double()).float()
        got = peaks(theirs).numpy()
        assert not expected.judge([got]).wrong, seed
    got[0, 0, 0, 0] = theirs[0, 0, 0, 0].item() - got[0, 0, 0, 0]  # No close decision.
    assert expected.judge([got]).wrong


def test_a_close_decision_may_change_a_shape():
    expected = expected_on(lambda x: x[x * 0.1 > 0.05], [0.50000006, 0.7, 0.1])
    assert expected.judge([np.float32([0.7])]).undecided
    too_many = expected.judge([np.float32([0.5, 0.7, 0.1])])
    assert too_many.wrong
    assert too_many.stage is Stage.SHAPE


def mlp(*last):
    return torch.nn.Sequential(
        torch.nn.Linear(16, 64), torch.nn.Tanh(), torch.nn.Linear(64, 8), *last
    )


def only_float32(self, x):
    assert x.dtype == torch.float32
    return self.net(x)


def styled():
    conv = torch.nn.Conv1d(16, 16, 3, padding=1, padding_mode="reflect")
    return Lambda(
        lambda s, x: s.net(x[:, :, None].expand(-1, -1, 7) * torch.arange(7.0)),
        net=torch.nn.Sequential(*[conv, torch.nn.InstanceNorm1d(16)] * 3),
    )


CORRECT = {
    "float16": lambda: (mlp().half(), "float16"),
    "float64": lambda: (mlp(torch.nn.Softmax(1)).double(), "float64"),
    "scalar": lambda: (Lambda(lambda s, x: s.net(x).mean(), net=mlp()), "float32"),
    "threshold": lambda: (
        Lambda(lambda s, x: s.net(x * 1e-6) > s.net(x * 0), net=mlp()),
        "float32",
    ),
    "sometimes empty": lambda: (Lambda(lambda x: x[x > 2]), "float32"),
    "topk of ties": lambda: (Lambda(lambda x: x.relu().topk(12)), "float32"),
    "tiny sigmoid": lambda: (Lambda(lambda s, x: (s.net(x) - 12).sigmoid(), net=mlp()), "float32"),
    "cancellation": lambda: (Lambda(lambda x: (x - x.mean(1, keepdim=True)).sum(1)), "float32"),
    "quantized": lambda: (
        Lambda(lambda s, x: (s.net(x) * 1e4).round().sum(1), net=mlp()),
        "float32",
    ),
    "evenly spaced": lambda: (
        Lambda(
            lambda x: x + (torch.linspace(-1, 1, x.shape[0] * 16 + 1)[1:] * 100).sin().view(-1, 16)
        ),
        "float32",
    ),
    "remainder": lambda: (Lambda(lambda x: x.remainder(6.2831853)), "float32"),
    "large": lambda: (Lambda(lambda s, x: (s.net(x) * 1e5).relu(), net=mlp()), "float32"),
    "normalized constants": lambda: (styled(), "float32"),
}


@pytest.mark.parametrize("name", CORRECT)
def test_correct_models_raise_no_alarm(ort, name):
    torch.manual_seed(0)
    model, dtype = CORRECT[name]()
    assert ort(model, inputs={"x": Input(("n", 16), dtype)}).message is None


@pytest.mark.parametrize(("dtype", "factor"), [("float16", 1.05), ("float64", 1 + 2e-7)])
def test_other_precisions_still_catch_faults(ort, monkeypatch, dtype, factor):
    faults.in_export(monkeypatch, lambda model: faults.wrong_weight(model, "2.weight", factor))
    model = mlp().to(getattr(torch, dtype))
    assert ort(model, inputs={"x": Input(("n", 16), dtype)}).stage is Stage.VALUES


def test_a_model_that_insists_on_float32_gets_a_sound_tolerance(ort, monkeypatch):
    model, inputs = Lambda(only_float32, net=mlp()), {"x": ("n", 16)}
    outcome = ort(model, inputs=inputs)
    assert (outcome.status, outcome.tolerance) == (Status.PASSED, "perturbation")
    faults.in_export(monkeypatch, lambda model: faults.wrong_weight(model, "net.0.bias", 1.001))
    assert ort(model, inputs=inputs).stage is Stage.VALUES


def test_atol_and_rtol_replace_the_tolerance(ort, monkeypatch):
    faults.in_export(monkeypatch, faults.wrong_weight)
    model, inputs = torch.nn.Linear(1, 3, bias=False), {"x": ("n", 1)}
    stages = [ort(model, inputs=inputs, rtol=rtol).stage for rtol in (0.011, {"0": 0.009})]
    assert stages == [None, Stage.VALUES]


def steep(x):
    """Magnifies rounding errors near 1/3, as a language model does on a rare token."""
    return x + ((x / 3 - 1 / 9) * 1e6).clamp(-1, 1)


def reciprocal_for_division(model):
    """What a correct runtime may do. It moves some quotients by one rounding."""
    for node in [node for node in model.graph if node.op_type == "Div"]:
        inverse = ir.node("Reciprocal", [node.inputs[1]])
        model.graph.insert_before(node, inverse)
        node.op_type = "Mul"
        node.replace_input_with(1, inverse.outputs[0])


UP_TO_100 = {"inputs": {"x": ("n",)}, "dims": {"n": (1, 100)}}


def on_the_slope(count):
    return {"x": np.linspace(1 / 3 - 2e-6, 1 / 3 + 2e-6, count, dtype=np.float32)}


@pytest.mark.parametrize("count", [8, 100])
def test_an_undecided_input_is_counted_and_raises_no_alarm(ort, monkeypatch, count):
    faults.in_export(monkeypatch, reciprocal_for_division)
    outcome = ort(Lambda(steep), **UP_TO_100, samples=[on_the_slope(count)])
    assert outcome.status is Status.PASSED
    assert outcome.undecided >= 1
    assert any("undecided" in note for note in outcome.notes)


def test_an_undecided_input_does_not_hide_a_fault_at_its_sizes(ort, monkeypatch):
    faults.in_export(monkeypatch, reciprocal_for_division)
    model = Lambda(lambda x: steep(x) * (1.001 if x.shape[0] == 77 else 1))
    outcome = ort(model, **UP_TO_100, samples=[on_the_slope(77)], example={"n": 5}, examples=2)
    assert (outcome.stage, outcome.sizes) == (Stage.VALUES, {"n": 77})


def test_a_model_that_is_undecided_on_every_input_gets_no_pass(ort, monkeypatch):
    faults.in_export(monkeypatch, reciprocal_for_division)
    declared = Input((100,), low=1 / 3 - 2e-6, high=1 / 3 + 2e-6)
    outcome = ort(Lambda(steep), inputs={"x": declared})
    assert outcome.stage is Stage.VALUES
    assert outcome.inconclusive


@pytest.mark.parametrize(
    ("shift", "undecided"),
    [([0.01, 0], True), ([0.01, 0.01], False), ([0.2, 0], False), ([NAN, 0], False)],
)
def test_only_an_elements_own_noise_makes_it_undecided(shift, undecided):
    expected = expected_on(steep, [1 / 3 + 1e-6, 2])
    verdict = expected.judge([expected.outputs[0] + np.float32(shift)])
    assert not verdict.ok
    assert bool(verdict.undecided) is undecided


@pytest.mark.parametrize("elsewhere", [0, 0.01])
def test_an_undecided_input_alone_does_not_move_the_reference(elsewhere):
    def oracle(model):
        return oracle_of(Lambda(model), **UP_TO_100, samples=[on_the_slope(8)])

    before = fingerprint.take(oracle(lambda x: steep(x) + (0.01 if len(x) == 8 else elsewhere)))
    assert bool(fingerprint.moved(oracle(steep), before)) is bool(elsewhere)


def test_a_precedent_spares_runs_with_noise_and_excuses_no_fault(monkeypatch):
    model = torch.nn.Sequential(torch.nn.Linear(4096, 256), torch.nn.Linear(256, 256))
    oracle = oracle_of(model, {"x": ("batch", 4096)})
    runs, evaluate = [], oracle.variants.evaluate
    monkeypatch.setattr(oracle.variants, "evaluate", lambda *a: runs.append(1) or evaluate(*a))

    def verdict(precedents, seed, floors):
        expected = oracle.expected(Case.at({"batch": 16}, seed))
        want, got = expected.outputs[0], expected.outputs[0].copy()
        got[0, 0] += floors * np.broadcast_to(expected.judges[0].floor(want), want.shape)[0, 0]
        return precedents.judge(expected, [got], hasty=False)

    precedents = Precedents()
    assert verdict(precedents, 0, 1.5).ok
    measured = len(runs)
    assert measured
    assert verdict(precedents, 1, 3).ok
    assert len(runs) == measured
    assert not verdict(precedents, 2, 100).ok
    assert not verdict(precedents, 3, 100).ok
