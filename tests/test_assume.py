"""`assume` hides no end of a range, and is asked about few of the grid's points."""

import itertools

import pytest

from pytest_convert.search import suspects
from pytest_convert.search.plan import BUDGET, Plan
from pytest_convert.spec.space import Space
from tests.engine import Lambda

RULES = {
    "h <= w": (2048, 2048),
    "h == w": (2048, 2048),
    "w == 2 * h": (1024, 2048),
    "w == 3 * h + 1": (682, 2047),
    "16 * h == 9 * w": (1152, 2048),
    "h * w <= 8192": (2048, 2048),
    "h + w == 1000": (999, 999),
    "h == w and h * w <= 10**6": (1000, 1000),
    "h % 7 == 3 and w % 32 == 0": (2047, 2048),
    "h in (5, 77, 1500)": (1500, 2048),
}
OTHERS = [{}, {"batch": range(1, 9)}, {"batch": range(1, 65), "depth": range(1, 4097)}]


def space_of(rule, others, asked=None):
    code = compile(rule, "rule", "eval")

    def assume(sizes):
        if asked is not None:
            asked.append(None)
        return eval(code, {}, sizes)

    return Space({**others, "h": range(1, 2049), "w": range(1, 2049)}, assume)


@pytest.mark.parametrize("others", OTHERS, ids=len)
@pytest.mark.parametrize("rule", RULES)
def test_the_bounds_reach_the_top_of_each_dim(rule, others):
    space = space_of(rule, others)
    bounds = suspects.bounds(space, space.example({}, ()))
    assert all(map(space.allows, bounds))
    assert (max(s["h"] for s in bounds), max(s["w"] for s in bounds)) == RULES[rule]


@pytest.mark.parametrize("rule", RULES)
def test_a_whole_plan_asks_about_few_points(rule):
    asked = []
    space = space_of(rule, OTHERS[-1], asked)
    cases = list(Plan(space, space.example({}, ()), (), lambda sizes: BUDGET / 800, 0).cases())
    assert len(asked) < 150_000
    assert len({case.point for case in cases}) > 300
    assert all(space.allows(case.sizes) for case in cases)


def test_three_dims_that_are_equal():
    dims = dict.fromkeys("abc", range(1, 5001))
    space = Space({"n": range(1, 9), **dims}, lambda s: s["a"] == s["b"] == s["c"])
    found = space.nearest({"n": 2, "a": 3001, "b": 3, "c": 4}, "a")
    assert found == {"n": 2, "a": 3001, "b": 3001, "c": 3001}


@pytest.mark.parametrize("assume", [None, lambda s: (s["a"] * s["b"]) % 7 == 3])
def test_a_small_grid_is_walked_whole_and_nearest_first(assume):
    space = Space({"a": range(1, 30), "b": range(2, 40, 2)}, assume)
    grid = [{"a": a, "b": b} for a, b in itertools.product(*space.dims.values())]
    allowed = sorted(filter(space.allows, grid), key=lambda s: abs(s["a"] - 9) + abs(s["b"] - 8))
    assert list(space.around({"a": 9, "b": 8})) == allowed


def test_a_failure_shrinks_along_dims_that_are_tied(ort):
    model = Lambda(lambda x: x[:1, :1] + (1.0 if int(x.shape[1]) > 600 else 0.0))
    outcome = ort(
        model,
        inputs={"x": ("h", "w")},
        dims={"h": (1, 1024), "w": (1, 1024)},
        assume=lambda s: s["w"] == 2 * s["h"],
    )
    assert outcome.sizes == {"h": 301, "w": 602}
