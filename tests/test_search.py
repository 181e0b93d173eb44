"""Which inputs are tried, and what becomes of a failure."""

import itertools

import pytest
import torch

from pytest_convert import Dim, Input, Stage, Status
from pytest_convert.backends.session import Session
from pytest_convert.core.errors import StageError
from pytest_convert.search import draws
from pytest_convert.search.plan import BUDGET, Plan
from pytest_convert.spec.space import Space
from tests.engine import Lambda

SPACE = Space({"batch": range(1, 9), "seq": range(1, 201)})
EXAMPLE = {"batch": 2, "seq": 3}


def planned(work, space=SPACE, example=EXAMPLE, numbers=(), seed=0, **rest):
    return list(Plan(space, example, numbers, lambda sizes: work, seed, **rest).cases())


def test_a_cheap_model_gets_every_value_of_each_dim():
    cases = [case for case in planned(BUDGET / 800) if case.draw == 0]
    for name, values in SPACE.dims.items():
        assert {case.sizes[name] for case in cases} == set(values)


def test_a_heavy_model_gets_its_bounds_and_little_more():
    sizes = [tuple(case.sizes.values()) for case in planned(100 * BUDGET)]
    assert {(1, 1), (8, 200), (1, 3), (8, 3), (2, 1), (2, 200)} <= set(sizes)
    assert len(sizes) == 24


def test_sizes_beside_the_graphs_constants_come_early():
    early = {case.sizes["seq"] for case in planned(BUDGET / 60, numbers={77})}
    assert {76, 77, 78, 129} <= early


def test_one_seed_gives_one_plan():
    assert planned(BUDGET / 100) == planned(BUDGET / 100) != planned(BUDGET / 100, seed=1)


@pytest.mark.parametrize("count", [1, 7, 150])
def test_examples_are_all_at_different_sizes(count):
    assert len({case.point for case in planned(1, examples=count)}) == count


def test_examples_get_new_values_where_sizes_run_out():
    cases = planned(1, Space({"n": range(1, 4)}), {"n": 2}, examples=10)
    assert len(set(cases)) == 10
    assert len({case.point for case in cases}) == 3


def test_steps_and_assumptions_hold_for_every_input(ort):
    seen = set()
    model = Lambda(lambda x: seen.add(tuple(map(int, x.shape))) or x + 1)
    dims = {"h": Dim(3, 12, multiple_of=4), "w": (1, 9)}
    ort(model, inputs={"x": ("h", "w")}, dims=dims, assume=lambda s: s["w"] > s["h"])
    assert seen == {(4, 5), (4, 6), (4, 7), (4, 8), (4, 9), (8, 9)}


def wrong_where(condition):
    return Lambda(lambda x: x + (1.0 if condition(*map(int, x.shape)) else 0.0))


def test_shrinks_to_the_smallest_of_scattered_failures(ort):
    model = wrong_where(lambda a, b: a > 1 and b in (41, 90, 129))
    outcome = ort(model, inputs={"x": ("a", "b")}, dims={"a": (1, 4), "b": (1, 200)})
    assert outcome.sizes == {"a": 2, "b": 41}


def test_shrinks_in_a_range_too_wide_to_walk(ort):
    outcome = ort(wrong_where(lambda n: n > 30_000), inputs={"x": ("n",)}, dims={"n": (1, 99_999)})
    assert outcome.sizes == {"n": 30_001}


@pytest.mark.parametrize(
    ("declared", "rare"),
    [
        (Input((50,)), lambda x: (x == 0).all()),
        (Input((50,)), lambda x: (x < 0).all()),
        (Input((50,)), lambda x: (x[1:] == x[:-1]).any()),
        (Input((3,), dtype="int64", low=-9999, high=9999), lambda x: (x == 9999).any()),
        (Input((3,), dtype="int64", low=-9999, high=9999), lambda x: (x == -9999).any()),
        (Input((50,), dtype="bool"), lambda x: not x.any()),
    ],
)
def test_unusual_values_are_tried(ort, declared, rare):
    outcome = ort(Lambda(lambda x: x.float() + float(rare(x))), inputs={"x": declared})
    assert (outcome.stage, outcome.frozen.dims) == (Stage.VALUES, ())


def test_a_failure_is_tried_first_on_the_next_run(ort, tmp_path):
    given = {"inputs": {"x": ("n",)}, "dims": {"n": (1, 99)}}
    model, cache = wrong_where(lambda n: n == 58), tmp_path / "cache"
    assert ort(model, {"cache": cache}, examples=2, **given).status is Status.PASSED
    assert ort(model, {"cache": cache}, **given).sizes == {"n": 58}
    assert ort(model, {"cache": cache, "seed": 5}, examples=2, **given).sizes == {"n": 58}


@pytest.mark.parametrize(("refusals", "flaky"), [(1, True), (99, False)])
def test_a_load_that_fails_only_once_is_flaky_and_still_fails(ort, monkeypatch, refusals, flaky):
    submit, loads = Session.submit, itertools.count()

    def refusing(*given):
        if next(loads) < refusals:
            raise StageError(Stage.LOAD, "refused")
        submit(*given)

    monkeypatch.setattr(Session, "submit", refusing)
    outcome = ort(torch.nn.Tanh(), inputs={"x": ("n",)})
    assert (outcome.status, outcome.stage, outcome.flaky) == (Status.FAILED, Stage.LOAD, flaky)
    assert ("flaky" in outcome.message) is flaky


def test_a_failure_that_does_not_repeat_is_flaky_and_still_fails(ort, monkeypatch):
    collect, runs = Session.collect, itertools.count()
    monkeypatch.setattr(Session, "collect", lambda s: [collect(s)[0] + (next(runs) == 3)])
    outcome = ort(torch.nn.Tanh(), inputs={"x": ("n",)})
    assert (outcome.status, outcome.flaky) == (Status.FAILED, True)
    assert "flaky" in outcome.message


def test_shrinking_keeps_the_order_of_the_dims():
    space, seen = Space({name: range(1, 99) for name in "cab"}), []

    def fails(sizes):
        seen.append(tuple(sizes))
        return sum(sizes.values()) > 40

    for seed in range(4):
        draws.shrink(space, dict.fromkeys("cab", 90), fails, seed)
    assert set(seen) == {("c", "a", "b")}
