"""Declarations: how inputs bind, what is generated, and what is refused."""

import copy
import dataclasses
import random

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from models_zoo.dense import Dense
from pytest_convert import Dim, Input, Status, UsageError
from pytest_convert.spec.expression import Expression
from pytest_convert.spec.signature import Case, Signature
from pytest_convert.spec.tensor import declare
from tests.engine import Lambda

SEEDED = settings(derandomize=True, max_examples=60, deadline=None, database=None)


class Ordered(torch.nn.Module):
    """Any mix-up of its inputs trips an assertion, in PyTorch or as a difference."""

    def forward(self, small, large, *, scale=1.0):
        if not torch.jit.is_tracing():
            assert small.max() <= 1 < 10 <= large.min()
        return small - large * scale


def test_inputs_bind_by_name_in_any_order(check):
    inputs = {"large": Input(("n",), low=10, high=11), "small": Input(("n",), low=0, high=1)}
    assert check(Ordered(), inputs=inputs, examples=6).ok


def test_other_names_bind_by_position(ort):
    inputs = {"b": Input(("n",), low=0, high=1), "a": Input(("n",), low=10, high=11)}
    assert ort(Ordered(), inputs=inputs, kwargs={"scale": 2.0}).status is Status.PASSED


class Plain(Ordered):
    def forward(self, small, large):
        return super().forward(small, large)


def test_keywords_in_args_take_names_in_the_order_of_forward(check):
    args = ({"large": torch.full((3,), 10.0), "small": torch.zeros(3)},)
    inputs = {"first": Input((3,), low=0, high=1), "second": Input((3,), low=10, high=11)}
    assert check(Plain(), args=args, input_names=["first", "second"], inputs=inputs, examples=4).ok


def test_nested_inputs_keep_their_places(check):
    def step(x, state):
        h, [c] = state
        if not torch.jit.is_tracing():
            assert isinstance(state, tuple)
            assert h.max() <= 0 < 5 <= c.min()
        return x + h - 2 * c

    state = (Input(("batch", 2), low=-1, high=0), [Input(("batch", 2), low=5, high=6)])
    assert check(Lambda(step), inputs={"x": ("batch", 2), "state": state}, examples=6).ok


def test_arithmetic_on_dims_with_an_empty_past(ort):
    seen = set()

    def step(past, new, mask):
        if not torch.jit.is_tracing():
            seen.add((past.shape[1], new.shape[1], mask.shape[1]))
        return torch.cat([past, new], 1) * mask

    inputs = {"past": (1, "past"), "new": (1, "seq"), "mask": (1, "past+seq")}
    outcome = ort(Lambda(step), inputs=inputs, dims={"past": (0, 5), "seq": (1, 3)})
    assert outcome.status is Status.PASSED
    assert seen == {(past, seq, past + seq) for past in range(6) for seq in range(1, 4)}


def test_export_script_form_checks_args_and_then_varies_the_sizes(ort):
    ids = torch.tensor([[3, 9, 5]])
    outcome = ort(
        torch.nn.Embedding(10, 4),
        args=ids,
        input_names=["ids"],
        output_names=["out"],
        dynamic_axes={"ids": {0: "batch size", 1: "seq"}, "out": [0, 1]},
    )
    assert (outcome.status, outcome.samples) == (Status.PASSED, 1)
    assert outcome.covered.ranges == {"batch size": (1, 32), "seq": (1, 32)}


def test_outputs_may_be_any_nest(check):
    @dataclasses.dataclass
    class Output:
        scores: torch.Tensor
        absent: None
        rest: dict

    model = Lambda(lambda x: Output(x * 2, None, {"pair": [x + 1, x.tanh()]}))
    assert check(model, inputs={"x": ("n", 2)}, atol={"rest.pair.1": 1e-3}, examples=4).ok


def test_a_scripted_model(ort):
    outcome = ort(torch.jit.script(torch.nn.Linear(3, 2)), inputs={"input": ("n", 3)})
    assert (outcome.status, outcome.tolerance) == (Status.PASSED, "perturbation")


def test_samples_alone(ort):
    samples = [{"x": np.ones((2, 3))}, {"x": torch.zeros(40, 3)}]
    outcome = ort(torch.nn.Tanh(), inputs={"x": ("n", 3)}, samples=samples, examples=0)
    assert (outcome.samples, outcome.examples, outcome.covered.ranges) == (2, 0, {"n": (2, 40)})


def test_an_encoder_is_held_to_what_training_saw_at_padded_positions(ort):
    layer = torch.nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    model = Lambda(
        lambda self, x, mask: self.encoder(x, src_key_padding_mask=mask == 0),
        encoder=torch.nn.TransformerEncoder(layer, 1),
    )
    inputs = {"x": (2, 5, 8), "mask": Input.mask((2, 5))}
    assert ort(model, inputs=inputs, opset=17).message is None


def test_the_model_and_torch_are_handed_back_as_they_came(ort):
    model = torch.nn.Sequential(torch.nn.BatchNorm1d(3), torch.nn.Dropout(), torch.nn.Linear(3, 3))
    model[2].eval()
    before, state = copy.deepcopy(model.state_dict()), torch.get_rng_state()

    assert ort(model, inputs={"x": ("n", 3)}).status is Status.PASSED
    assert [module.training for module in model.modules()] == [True, True, True, False]
    assert all(torch.equal(before[name], value) for name, value in model.state_dict().items())
    assert torch.equal(state, torch.get_rng_state())
    assert torch.backends.cudnn.allow_tf32
    assert torch.backends.mha.get_fastpath_enabled()


def test_an_input_changed_in_place_and_an_unused_one(check):
    model = Lambda(lambda x, unused: x.mul_(2) + 1)
    assert check(model, inputs={"x": ("n", 2), "unused": ("n",)}, examples=4).ok


class Counter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, x):
        self.calls += 1
        return x + self.calls


def test_state_between_calls_is_refused_and_restored(ort):
    model = Counter()
    with pytest.raises(UsageError, match="different outputs for the same input"):
        ort(model, inputs={"x": ("n",)})
    assert model.calls == 0


class Scaled(torch.nn.Module):
    def forward(self, x, scale):
        return x * scale


X = {"inputs": {"x": ("n", 2)}}
IDS = {"args": torch.ones(2, 768), "input_names": ["ids"]}
TANH = torch.nn.Tanh()
MISTAKES = {
    "unknown dim 'm': use one of n": (TANH, {**X, "dims": {"m": (1, 2)}}),
    "dim 'n': .* is an empty range": (TANH, {**X, "dims": {"n": (5, 2)}}),
    "unknown repair 'gur'": (TANH, {**X, "repairs": ["gur"]}),
    "unknown argument 'dim'": (TANH, {**X, "dim": {}}),
    "unknown setting of onnxruntime 'fast'": (
        TANH,
        {**X, "settings": {"onnxruntime": {"fast": 1}}},
    ),
    "unknown output in `atol` 'y'": (TANH, {**X, "atol": {"y": 1}}),
    "`rtol` must be a finite": (TANH, {**X, "rtol": float("inf")}),
    "'x' needs bounds": (TANH, {"inputs": {"x": Input(("n",), dtype="int64")}}),
    "'x' has an empty range": (TANH, {"inputs": {"x": Input(("n",), low=2, high=1)}}),
    "cannot read the size": (TANH, {"inputs": {"x": ("__import__('os')",)}}),
    "'scale'.* pass it in `kwargs`": (Scaled(), X),
    "would be frozen": (Scaled(), {**X, "kwargs": {"scale": torch.ones(1)}}),
    "to the fixture itself": (TANH, {**X, "export": {"opset_version": 11}}),
    "would check nothing": (TANH, {**X, "examples": 0}),
    "`assume` allows no": (TANH, {**X, "assume": lambda sizes: False}),
    "`make` gives input 'x' the shape": (
        TANH,
        {"inputs": {"x": Input(("n",), make=lambda *_: [1])}},
    ),
    "'a' .* and 'b' .* must match": (Lambda(torch.add), {"inputs": {"x": ("a",), "y": ("b",)}}),
    r"'width' \(axis 1 of input 'ids'\) works only at 768": (
        Dense(),
        {"inputs": {"ids": ("n", "width")}},
    ),
    r"'features' \(axis 1 of input 'ids'\) works only at 768": (
        Dense(),
        {**IDS, "dynamic_axes": {"ids": {0: "batch", 1: "features"}}},
    ),
    "unknown name in `dynamic_axes` 'id'": (Dense(), {**IDS, "dynamic_axes": {"id": [0]}}),
    "'n' .* works at 4 but not at 1": (
        torch.nn.Conv1d(2, 2, 3),
        {"inputs": {"x": (1, 2, "n")}, "dims": {"n": (1, 32)}, "example": {"n": 4}},
    ),
    "different outputs for the same input": (Lambda(lambda x: x + 1e-4 * torch.rand_like(x)), X),
    "empty or all NaN": (Lambda(lambda x: (-1 - x.abs()).sqrt()), X),
    "output 1 .* empty or all NaN": (Lambda(lambda x: (x + 1, x[x > 99])), X),
    "output 1 is a object": (Lambda(lambda x: (x, object())), X),
    "must be a torch.nn.Module": (Dense, X),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_in_the_test_names_its_fix(ort, message):
    model, arguments = MISTAKES[message]
    with pytest.raises(UsageError, match=message):
        ort(model, **arguments)


def test_the_example_is_small_above_one_and_all_different():
    signature = Signature.build(declare({"x": ("a", 3, "b", "c")}), dims={"c": Dim(1, 9, 2)})
    assert signature.example.sizes == {"c": 2, "a": 4, "b": 5}


@SEEDED
@given(st.integers(0, 50), st.integers(1, 50))
def test_expressions_are_pythons_arithmetic(a, b):
    assert (
        Expression.of("2*a + (b - 1)//b - -a % b")({"a": a, "b": b})
        == 2 * a + (b - 1) // b - -a % b
    )


@SEEDED
@given(st.integers(1, 6), st.integers(1, 9), st.integers(0, 99), st.integers(0, 99))
def test_generated_values_stay_within_the_declaration(batch, seq, seed, draw):
    inputs = {
        "ids": Input(("batch", "seq"), dtype="int32", low=-3, high="seq-1"),
        "share": Input(("batch",), low=0.25, high=0.75),
        "positive": Input(("seq",), dtype=torch.float64, low=1),
        "lengths": Input.lengths("batch", max="seq", sorted=True),
        "mask": Input.mask(("batch", "seq")),
        "twice": Input(("batch",), dtype="int64", make=lambda rng, s, e: 2 * e["lengths"]),
    }
    signature, case = (
        Signature.build(declare(inputs)),
        Case.at({"batch": batch, "seq": seq}, seed, draw),
    )
    made = signature.arrays(case)

    assert -3 <= made["ids"].min() <= made["ids"].max() < seq
    assert 0.25 <= made["share"].min() <= made["share"].max() <= 0.75
    assert made["positive"].min() >= 1
    assert seq >= made["lengths"][0] >= made["lengths"][-1] >= 1
    assert (np.diff(made["lengths"]) <= 0).all()
    assert made["mask"][:, 0].all()
    assert (np.diff(made["mask"]) <= 0).all()
    assert (made["twice"] == 2 * made["lengths"]).all()
    assert (made["ids"].dtype, made["positive"].dtype) == (np.int32, np.float64)
    assert all(np.array_equal(array, signature.arrays(case)[name]) for name, array in made.items())


@pytest.mark.parametrize(
    "draw",
    [lambda: [random.random()], lambda: np.random.rand(1), lambda: torch.rand(1)],
    ids=["python", "numpy", "torch"],
)
def test_a_make_that_uses_a_global_generator_gives_the_same_input_again(draw):
    signature = Signature.build(declare({"x": Input((1,), make=lambda *_: draw())}))

    def made(seed):
        return signature.arrays(Case.at({}, seed))["x"].item()

    assert made(1) == made(1) != made(2)
    after = [float(draw()[0]) for _ in range(2) if made(1)]
    assert after[0] != after[1]
