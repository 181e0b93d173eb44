"""`carry` and `steps`: each target carries its own state."""

import json

import numpy as np
import pytest
import torch
from torch import nn

from pytest_convert import Input, UsageError
from tests.conftest import ORT
from tests.engine import Lambda
from tests.lossy import edited, scaling, to_float16
from tests.recurrent import DecoderStep
from tests.verdicts.kit import exporting

STREAM = {
    "inputs": {"x": ("batch", 4), "h0": ("batch", 4)},
    "dims": {"batch": (1, 3)},
    "output_names": ["y", "hn"],
    "carry": {"h0": "hn"},
    "examples": 4,
}


def cache_that_breaks_at(length):
    def forward(x, cache):
        cache = torch.cat([cache, x[:, None]], 1)
        read = cache[:, 1 - length :] if exporting() else cache
        return read.sum(1), cache

    inputs = {"x": ("batch", 4), "h0": ("batch", "past", 4)}
    given = {"inputs": inputs, "dims": {"batch": (1, 3), "past": (0, 0)}, "example": {"past": 2}}
    return Lambda(forward), STREAM | given


def test_a_cache_that_goes_wrong_at_step_40_shrinks_to_it(ort):
    model, given = cache_that_breaks_at(40)
    assert ort(model, steps=39, **given).status == "passed"
    outcome = ort(model, steps=64, **given | {"examples": 1})
    assert outcome.sizes == {"batch": 1, "past": 0, "steps": 40}
    assert "output y at step 40" in outcome.cause
    assert outcome.tool == "exporter"


def test_a_fault_at_one_step_in_the_middle_is_seen(ort):
    def forward(x, count):
        return x + (count == 17) * (1 if exporting() else 0), count + 1

    inputs = {"x": ("batch", 4), "h0": Input(("batch", 1), "int64", low=0, high=0)}
    assert ort(Lambda(forward), steps=30, **STREAM | {"inputs": inputs}).sizes["steps"] == 18


def test_drift_shows_where_one_step_passes(ort):
    model = Lambda(lambda x, h: (x.tanh(), h + (0.0101 if exporting() else 0.01) + 0 * x))
    given = STREAM | {"atol": 1e-3}
    assert ort(model, **given | {"carry": None}).status == "passed"
    outcome = ort(model, steps=32, **given)
    assert outcome.sizes["steps"] in (10, 11)
    assert "the state drifts" in outcome.message


def test_rounding_that_a_state_gathers_is_no_fault(check):
    cell = nn.LSTMCell(4, 4)
    model = Lambda(lambda self, x, state: (x.sin(), self.cell(x, state)), cell=cell)
    inputs = {"x": ("batch", 4), "state": (("batch", 4), ("batch", 4))}
    result = check(
        model, inputs=inputs, carry={"state": "1"}, steps=100, examples=6, repairs="auto"
    )
    assert result.ok
    assert result.targets["paddle"].covered.ranges["steps"][1] == 100
    manifest = json.loads((result.artifacts["paddle"] / "manifest.json").read_text())
    assert manifest["carry"] == {"state_0": "1.0", "state_1": "1.1"}


def test_other_inputs_follow_a_cache_as_it_grows(check):
    past = ("batch", 2, "past", 4)
    inputs = {
        "x": ("batch", "seq", 8),
        "cache": (past, past),
        "mask": Input.mask(("batch", "past+seq")),
    }
    dims = {"batch": (1, 2), "seq": (1, 3), "past": (0, 4)}
    given = {"inputs": inputs, "dims": dims, "carry": {"cache": "1"}, "opset": 14}
    assert check(DecoderStep(), steps=12, examples=5, repairs="auto", **given).ok


def test_a_make_is_told_the_step(ort):
    def forward(x, h, position):
        return x * (position.clamp(max=5) if exporting() else position), h.tanh()

    position = Input((1,), make=lambda rng, sizes, _: [sizes["steps"]])
    inputs = {**STREAM["inputs"], "position": position}
    assert ort(Lambda(forward), steps=9, **STREAM | {"inputs": inputs}).sizes["steps"] == 6


def gru():
    return Lambda(lambda self, x, h: (x + h, self.cell(x, h)), cell=nn.GRUCell(4, 4))


def test_steps_go_with_a_transform_and_with_a_sample(ort):
    sample = {"x": np.ones((1, 4), np.float32), "h0": np.zeros((1, 4), np.float32)}
    assert ort(gru(), steps=8, transform=to_float16, samples=[sample], **STREAM).stage is None
    wrong = edited(scaling("weight_hh", 2))
    outcome = ort(gru(), steps=8, transform=wrong, samples=[sample], **STREAM)
    assert outcome.tool == "transform"
    assert outcome.node.op == "Gemm"


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"carry": {"h": "hn"}}, "unknown input in `carry`"),
        ({"carry": {"h0": "h"}}, "unknown output in `carry`"),
        ({"carry": {"h0": "y"}}, "Name the output that holds that state"),
        ({"carry": None, "steps": 4}, "steps need `carry`"),
        ({"steps": 0}, "1 or more"),
    ],
)
def test_mistakes_are_usage_errors(ort, given, words):
    with pytest.raises(UsageError, match=words):
        ort(Lambda(lambda x, h: (x.sum(1), h + x)), **STREAM | given)


def test_a_failure_replays_and_the_gate_minds_the_steps(project):
    source = """
    from tests.verdicts.test_steps import cache_that_breaks_at
    def test_it(convert_roundtrip):
        model, given = cache_that_breaks_at({})
        convert_roundtrip(model, steps={}, **given)
    """
    project.write(source.format(6, 9))
    replay = project.run(ORT).stdout.str().partition("replay      pytest ")[2].splitlines()[0]
    assert "steps=6" in replay
    assert "output y at step 6" in project.run(*replay.replace("'", "").split()).stdout.str()
    gate = [ORT, "--convert-baseline=baseline.json"]
    assert project.run(*gate, "--convert-update-baseline").ret == 0
    assert project.run(*gate).ret == 0
    project.write(source.format(3, 9))
    project.run(*gate).stdout.fnmatch_lines(["worse: *"])
    project.write(source.format(6, 5))
    project.run(*gate).stdout.fnmatch_lines(["weaker: *dim 'steps' was 1 to 9, and is now 1 to 5"])


RANDOM = {
    "normal": lambda x, gain: x + gain * torch.randn_like(x),
    "uniform": lambda x, gain: x * torch.rand(x.shape[0], 1) * gain,
    "sampled": lambda x, gain: torch.normal(x, gain + x.abs()),
    "bernoulli": lambda x, gain: gain * torch.bernoulli(x.sigmoid()),
    "dropout": lambda x, gain: nn.functional.dropout(x, 0.2 * gain, training=True),
}


@pytest.mark.parametrize("name", RANDOM)
def test_a_random_model_is_checked_on_fixed_numbers(ort, name):
    given = {"inputs": {"x": ("batch", 16)}, "examples": 6, "opset": 15}
    sound = Lambda(lambda x: RANDOM[name](x, 1.0))
    with pytest.raises(UsageError, match="fix_random=True"):
        ort(sound, **given)
    assert ort(sound, fix_random=True, **given).status == "passed"
    louder = Lambda(lambda x: RANDOM[name](x, 1.1 if exporting() else 1.0))
    assert ort(louder, {"diagnosis": False}, fix_random=True, **given).stage == "values"


def test_a_model_with_fixed_numbers_is_not_handed_over_and_frozen_noise_fails(check, ort):
    given = {"inputs": {"x": ("batch", 4)}, "examples": 4, "fix_random": True}
    result = check(Lambda(lambda x: x + torch.randn_like(x)), repairs="auto", **given)
    assert result.ok
    assert list(result.artifacts) == ["onnx"]
    assert b"fixed_random" not in result.artifacts["onnx"].read_bytes()
    assert ort(result.artifacts["onnx"], fix_random=True, examples=4).status == "passed"
    frozen = Lambda(lambda x: x + torch.tensor(torch.randn(4).tolist()))
    assert ort(frozen, **given).stage == "values"
