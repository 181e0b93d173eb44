"""A reference is computed once for the cells of a test that have the same model, and no others."""

import argparse
import functools
import os
import textwrap
import types

import numpy as np
import pytest
import torch
from torch import nn

from models_zoo import bilstm, carn
from pytest_convert.reference import identity, shared
from pytest_convert.reference.module import ModuleReference
from tests.conftest import ORT
from tests.test_transformers import build

pytestmark = pytest.mark.usefixtures("warm_workers")
LIMIT, TABLE = 9, {"limit": 9}
SETTINGS = types.ModuleType("settings")
SETTINGS.limit = 9


class Slots:
    __slots__ = ["limit"]


def helper():
    return LIMIT


class Model(nn.Module):
    shared_limit = 9

    def __init__(self):
        super().__init__()
        self.linear, self.limit, self.slots = nn.Linear(2, 2), 9, Slots()
        self.config = argparse.Namespace(nested=[{"limit": 9}])
        self.table, self.clip = np.zeros(9999), functools.partial(min, 9)
        self.slots.limit = 9
        bound = [9]
        self.bound = lambda: bound

    def forward(self, x):
        limits = helper(), TABLE["limit"], getattr(SETTINGS, "limit"), int(os.getenv("LIMIT", "9"))  # noqa: B009
        return self.linear(x[: min(limits)])


def model():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return Model()


CHANGES = {
    "attribute": lambda it, patch: setattr(it, "limit", 5),
    "its type": lambda it, patch: setattr(it, "limit", 9.0),
    "nested": lambda it, patch: it.config.nested[0].update(limit=5),
    "slot": lambda it, patch: setattr(it.slots, "limit", 5),
    "array": lambda it, patch: it.table.put(5000, 1),
    "weight": lambda it, patch: it.linear.bias.data.add_(1e-6),
    "partial": lambda it, patch: setattr(it, "clip", functools.partial(min, 5)),
    "closure": lambda it, patch: it.bound().append(5),
    "hook": lambda it, patch: it.register_forward_hook(lambda *_: None),
    "class attribute": lambda it, patch: patch.setattr(Model, "shared_limit", 5),
    "method": lambda it, patch: patch.setattr(Model, "forward", lambda self, x: x),
    "global of a helper": lambda it, patch: patch.setitem(globals(), "LIMIT", 5),
    "global table": lambda it, patch: patch.setitem(TABLE, "limit", 5),
    "other module": lambda it, patch: patch.setattr(SETTINGS, "limit", 5),
    "environment": lambda it, patch: patch.setenv("LIMIT", "5"),
    "torch's class": lambda it, patch: patch.setattr(nn.Linear, "forward", lambda self, x: x),
    "torch's function": lambda it, patch: patch.setattr(nn.functional, "linear", torch.add),
}


@pytest.mark.parametrize("change", CHANGES)
def test_any_change_makes_another_model(change, monkeypatch):
    it = model()
    before = identity.of(it)
    assert before is not None
    assert identity.of(model()) == before
    CHANGES[change](it, monkeypatch)
    assert identity.of(it) != before


@pytest.mark.parametrize("make", [carn.CarnM, bilstm.Tagger, lambda: build("BertModel")])
def test_a_real_model_that_is_built_again_is_the_same(make):
    found = []
    for _ in range(2):
        with torch.random.fork_rng():
            torch.manual_seed(0)
            found.append(identity.of(make()))
    assert found[0] is not None
    assert found[0] == found[1]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_scripted_model_cannot_be_known_again():
    assert identity.of(torch.jit.trace(nn.Tanh(), torch.ones(1))) is None


def test_a_further_opset_does_not_run_the_model_again(project, monkeypatch):
    rows, run = [], ModuleReference.run

    def counted(self, arrays, *watch):
        if not watch:
            rows.append(len(arrays["x"]))
        return run(self, arrays, *watch)

    monkeypatch.setattr(ModuleReference, "run", counted)
    project.write("""
        @pytest.mark.parametrize("n", ["first", "second"])
        def test(convert_roundtrip, request, n): convert_roundtrip(Good(), **X)
    """)
    project.run(ORT, "--convert-seed=0", "--opsets=11", "-k", "first").assert_outcomes(passed=1)
    alone = rows.count(6)
    rows.clear()
    project.run(ORT, "--convert-seed=0", "--opsets=11,13").assert_outcomes(passed=4)
    assert rows.count(6) == 2 * alone > 0


@pytest.mark.parametrize("limits", [[100, 5], [5, 100]])
def test_a_model_that_differs_only_at_other_sizes_gets_its_own_reference(project, limits):
    project.write(f"""
        LIMITS = {limits}

        class Branches(torch.nn.Module):
            def forward(self, x):
                return x * (2 if len(x) > self.limit else 1)

        def test(convert_roundtrip):
            model = Branches()
            model.limit = LIMITS.pop(0)
            convert_roundtrip(model, **X)
    """)
    project.run(ORT, "--opsets=11,13", "--convert-diagnosis=off")
    stages = [cell["targets"]["onnxruntime"]["stage"] for cell in project.report["cells"]]
    assert stages == [{100: None, 5: "values"}[limit] for limit in limits]


@pytest.mark.parametrize(
    "tests",
    [
        "def test_a(convert_roundtrip): check(convert_roundtrip, 100)\n"
        "def test_b(convert_roundtrip): check(convert_roundtrip, 5)",
        "@pytest.mark.parametrize('limit', [100, 5])\n"
        "def test(convert_roundtrip, limit): check(convert_roundtrip, limit)",
        "def test(convert_roundtrip): check(convert_roundtrip, 100); check(convert_roundtrip, 5)",
        "@pytest.mark.parametrize('turn', 'ab')\n"
        "def test(convert_roundtrip, convert_opset, turn):\n"
        "    check(convert_roundtrip, {11: 100, 13: 5}[convert_opset])",
        "@pytest.fixture\n"
        "def limit(convert_opset): return {11: 100, 13: 5}[convert_opset]\n"
        "@pytest.mark.parametrize('turn', 'ab')\n"
        "def test(convert_roundtrip, limit, turn): check(convert_roundtrip, limit)",
    ],
    ids=["two tests", "two parameters", "two calls", "by opset", "by opset in a fixture"],
)
def test_models_that_differ_only_outside_python_get_their_own_references(project, tests):
    reads_a_file = """
        class Branches(torch.nn.Module):
            def forward(self, x):
                with open("limit") as file:
                    return x * (2 if len(x) > int(file.read()) else 1)

        def check(convert_roundtrip, limit):
            with open("limit", "w") as file:
                file.write(str(limit))
            convert_roundtrip(Branches(), **X)
    """
    project.write(textwrap.dedent(reads_a_file) + tests)
    project.run(ORT, "--opsets=11,13", "--convert-diagnosis=off")
    stages = [cell["targets"]["onnxruntime"]["stage"] for cell in project.report["cells"]]
    assert (stages.count(None), stages.count("values")) == (2, 2)


def test_other_models_make_room_for_the_present_one(monkeypatch):
    monkeypatch.setattr(shared, "MOST_BYTES", 16)
    store, runs = shared.SharedOutputs(), []
    for name in "abacab":
        store.turn_to(name)
        store.get("plain", {}, lambda name=name: runs.append(name) or [np.zeros(1)])
    assert runs == list("abcb")
    assert not store.is_full
