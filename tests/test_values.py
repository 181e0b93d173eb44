"""The values of generated inputs: their scales, their masks, and how a failure names them."""

import numpy as np
import pytest
import torch

from pytest_convert import Input, Stage, Status, UsageError
from pytest_convert.search.plan import BUDGET, Plan
from pytest_convert.spec.signature import Case, Signature
from pytest_convert.spec.tensor import declare, digest
from pytest_convert.spec.values import banded_draw, ordinary_draw, scaled_draws
from tests.engine import Lambda

exporting = torch.onnx.is_in_onnx_export
LARGE, SMALL, FIRST_LARGE, *_ = scaled_draws(2)
ZEROS, LOW, SPARSE = 3, 4, 6


def signature_of(**inputs):
    return Signature.build(declare(inputs))


def test_a_stored_draw_keeps_its_values():
    signature = signature_of(
        x=("n", 3),
        positive=Input(("n",), low=1),
        share=Input(("n",), low=0, high=1),
        ids=Input(("n",), "int64", 0, 99),
        mask=Input.mask(("n", 5)),
    )
    cases = [Case.at({"n": 4}, 5, draw) for draw in [*range(200), 7000, 10**6]]
    arrays = [array for case in cases for array in signature.arrays(case).values()]
    assert digest(arrays) == "303115053772d2d1"


def test_no_scaled_draw_is_ordinary():
    assert not any(Case((), draw=draw).ordinary for draw in scaled_draws(30))
    assert all(Case((), draw=ordinary_draw(turn)).ordinary for turn in range(1001))


def test_scales_respect_the_bounds_that_there_are():
    signature = signature_of(
        free=(500,),
        above=Input((500,), low=2),
        below=Input((500,), high=0),
        both=Input((500,), low=0, high=1),
    )
    made = [signature.arrays(Case((), draw=draw)) for draw in scaled_draws(3)]
    assert {round(np.log10(arrays["free"].std())) for arrays in made} == set(range(-4, 4))
    assert min(arrays["above"].min() for arrays in made) >= 2
    assert max(arrays["above"].max() for arrays in made) > 1000
    assert max(arrays["below"].max() for arrays in made) <= 0
    assert max(arrays["both"].max() for arrays in made) <= 1


@pytest.mark.parametrize("shape", [(3,), ("a",), ("a", "b"), ("a", "b", "c", "d")], ids=len)
@pytest.mark.parametrize("examples", [None, 4, 5, 8, 40])
def test_even_a_short_plan_has_both_extremes_and_both_corners(shape, examples):
    signature = signature_of(x=shape)
    space, example = signature.space, signature.example.sizes
    cases = list(Plan(space, example, (), lambda _: 100 * BUDGET, 0, examples, scalable=1).cases())
    assert {LARGE, SMALL} <= {case.draw for case in cases}
    assert {Case.at(space.lowest), Case.at(space.highest)} <= set(cases)
    assert len(set(cases)) == (examples or 24)


def test_one_input_is_scaled_while_another_is_not(ort):
    def ratio(a, b):
        share = a.abs().sum() / b.abs().sum()
        return share.clamp(max=500) if exporting() else share

    outcome = ort(Lambda(ratio), inputs={"a": Input((64,), low=1), "b": Input((64,), low=0)})
    assert outcome.stage is Stage.VALUES


def test_a_failure_at_one_scale_shrinks_and_replays(ort):
    model = Lambda(lambda x: x.clamp(max=500) if exporting() else x + 0)
    outcome = ort(model, inputs={"x": ("n", 64)})
    assert (outcome.sizes, outcome.draw) == ({"n": 1}, LARGE)
    assert "depends on the values" in outcome.message
    replayed = ort(model, {"sizes": {"n": 1}, "draw": LARGE}, inputs={"x": ("n", 64)})
    assert replayed.max_abs_error == outcome.max_abs_error


IDS = Input((50,), "int64", 1, 9)


@pytest.mark.parametrize(
    ("inputs", "draw", "words"),
    [
        ({"x": (50,)}, LARGE, "values near 1e3"),
        ({"x": (50,), "y": (2,)}, SMALL, "values near 1e-4"),
        ({"x": (50,), "y": (2,)}, FIRST_LARGE, "values near 1e3 in 'x'"),
        ({"x": Input((50,), low=1)}, SMALL, "values about 1e-4 above 1"),
        ({"ids": IDS, "x": (50,)}, LARGE, "values near 1e3 in 'x'"),
        ({"x": (50,)}, ZEROS, "all zeros"),
        ({"x": (50,), "ids": IDS}, ZEROS, "all zeros in 'x'; all 1 in 'ids'"),
        ({"x": (50,), "mask": Input.mask((50,))}, ZEROS, "all zeros in 'x'"),
        ({"x": (50,)}, LOW, "all negative"),
        ({"x": Input((50,), low=0, high=1)}, LOW, "values in the lower half of the range"),
        ({"x": Input((50,), "bool")}, LOW, "all false"),
        ({"x": (3, 900)}, banded_draw(1), "values that are constant along some axes"),
        ({"x": (50,)}, SPARSE, "mostly zeros"),
    ],
)
def test_unusual_values_in_words(inputs, draw, words):
    assert signature_of(**inputs).describe(Case((), draw=draw))[0] == words


def test_ordinary_values_and_samples_have_no_words():
    signature = Signature.build(declare({"x": (3,)}), [{"x": np.zeros(3)}])
    assert signature.describe(Case((), draw=ordinary_draw(2))) is None
    assert signature.describe(signature.sample_cases[0]) is None


@pytest.mark.parametrize(
    ("rare", "advice", "declared"),
    [
        (lambda x: x.abs().max() > 99, "low=-3, high=3", Input((50,), low=-3, high=3)),
        (lambda x: 0 < x.abs().max() < 0.01, "`low` and a `high`", Input((50,), low=0.1, high=3)),
        (lambda x: not x.any(), "a `make`", Input((50,), make=lambda rng, *_: rng.normal(size=50))),
    ],
)
def test_the_advice_declares_the_values_out(ort, rare, advice, declared):
    model = Lambda(lambda x: x + float(rare(x)))
    outcome = ort(model, inputs={"x": (50,)})
    assert advice in outcome.values
    assert ort(model, inputs={"x": declared}).status is Status.PASSED


@pytest.mark.parametrize(
    ("side", "padded"), [("right", {-1}), ("left", {0}), ("both", {0, -1})], ids=str
)
def test_a_mask_is_padded_on_its_side(side, padded):
    signature = signature_of(mask=Input.mask((4, 9), side=side))
    rows = np.concatenate([signature.arrays(Case((), seed))["mask"] for seed in range(20)])
    assert {end for end in (0, -1) if not rows[:, end].all()} == padded
    assert rows.any(1).all()
    assert np.abs(np.diff(rows)).sum(1).max() == 1


def test_an_unknown_side_is_refused():
    with pytest.raises(UsageError, match="unknown side 'top': use one of right, left, both"):
        Input.mask((4, 9), side="top")
