"""The baseline: each kind of regression fails the gate, and nothing else does."""

import json

import pytest

from tests.conftest import ORT

pytestmark = pytest.mark.usefixtures("warm_workers")
GATE = "--convert-baseline=baseline.json"
UPDATE = "--convert-update-baseline"
SUITE = """
    import os
    def flag(name): return name in os.environ.get("CHANGE", "").split()

    class Model(torch.nn.Module):
        def __init__(self, wrong):
            super().__init__()
            self.wrong = wrong
            self.scale = torch.nn.Parameter(torch.tensor(2.0 + flag("weights")))
        def forward(self, x):
            y = x * self.scale + 1e-3 * flag("torch")
            if torch.onnx.is_in_onnx_export():
                size = x.shape[0]
                y = y + sum((size == n).float() for n in self.wrong)
                return y[:, 1:] if self.wrong and flag("stage") else y
            return y

    def test_passing(convert_roundtrip):
        if flag("skip"): pytest.skip()
        if flag("interrupt"): raise KeyboardInterrupt
        if not flag("silent"): convert_roundtrip(Model([3] if flag("break") else []), **X)

    def test_failing(convert_roundtrip):
        wrong = [] if flag("fix") else [4]
        if flag("spread"): wrong.append(6)
        convert_roundtrip(Model(wrong), **X)

    if flag("new"):
        def test_new(convert_roundtrip): convert_roundtrip(Frozen(), **X)
    if flag("gone"):
        del test_passing
"""


@pytest.fixture
def gated(project, monkeypatch):
    project.write(SUITE)
    project.run(ORT, GATE, UPDATE).assert_outcomes(passed=1, xfailed=1)
    project.baseline = project.path / "baseline.json"
    project.saved = project.baseline.read_bytes()
    project.change = lambda names: monkeypatch.setenv("CHANGE", names)
    return project


def kinds(project):
    return [change["kind"] for change in project.report["gate"]["changes"]]


def test_with_nothing_changed_it_passes_and_an_update_leaves_no_diff(gated):
    result = gated.run(ORT, GATE)
    assert (result.ret, kinds(gated)) == (0, [])
    result.stdout.fnmatch_lines(["Versions changed: none", "No regressions in 2 cells compared."])
    assert gated.run(ORT, GATE, UPDATE, "-n2", process=True).ret == 0
    assert gated.baseline.read_bytes() == gated.saved
    failing = json.loads(gated.saved)["cells"][0]["targets"]["onnxruntime"]
    assert (failing["stage"], failing["failing"]["sizes"]) == ("values", {"batch": 4})
    assert {"batch": 6} in [point["sizes"] for point in failing["passing"]]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("break", ["broke"]),
        ("stage", ["worse"]),
        ("spread", ["worse"]),
        ("new", ["new failure"]),
        ("skip", ["missing"]),
        ("silent", ["missing"]),
        ("gone", ["missing"]),
        ("torch", ["reference moved"] * 2),
    ],
)
def test_a_regression_fails_until_it_is_accepted(gated, change, expected):
    gated.change(change)
    assert (gated.run(ORT, GATE).ret, kinds(gated)) == (1, expected)
    assert gated.baseline.read_bytes() == gated.saved
    assert gated.run(ORT, GATE, UPDATE).ret == 0
    assert (gated.run(ORT, GATE).ret, kinds(gated)) == (0, [])


def test_a_fix_is_reported_with_the_command_that_accepts_it(gated):
    gated.change("fix")
    gated.baseline.write_bytes(gated.saved.replace(b'"torch": "', b'"torch": "0.1+'))
    result = gated.run(ORT, GATE)
    assert result.ret == 0
    result.stdout.fnmatch_lines(
        [
            "*against the baseline*",
            "Versions changed: torch 0.1+* -> *",
            "fixed: *test_failing*",
            f"To accept*pytest *{UPDATE}",
        ]
    )


def test_recorded_sizes_are_replayed_where_the_search_would_not_look(gated):
    source = gated.path / "test_it.py"
    source.write_text(source.read_text().replace('"examples": 8', '"examples": 1'))
    gated.run(ORT, GATE).assert_outcomes(passed=1, xfailed=1)


def test_new_weights_leave_the_reference_uncompared(gated):
    gated.change("weights torch")
    assert (gated.run(ORT, GATE).ret, kinds(gated)) == (0, ["reference not compared"] * 2)


def test_a_repair_that_has_become_necessary(project, monkeypatch):
    project.write("""
        import os
        def test_it(convert_roundtrip):
            model = torch.nn.GRU(3, 4) if "GRU" in os.environ else torch.nn.Tanh()
            convert_roundtrip(model, inputs={"input": ("n", 2, 3)}, repairs="auto", examples=2)
    """)
    project.run(GATE, UPDATE)
    monkeypatch.setenv("GRU", "1")
    assert (project.run(GATE).ret, kinds(project)[-1]) == (1, "needs repair")


@pytest.mark.parametrize(
    "partial", [["-k", "failing"], ["test_it.py::test_failing"], ["--opsets=9"]]
)
def test_a_partial_run_misses_nothing_and_drops_nothing(gated, partial):
    assert gated.run(ORT, GATE, UPDATE, *partial).ret == 0
    assert (gated.run(ORT, GATE, *partial).ret, kinds(gated)) == (0, [])
    before, after = (
        json.loads(text)["cells"] for text in (gated.saved, gated.baseline.read_text())
    )
    assert [cell for cell in after if cell["opset"] == 15] == before


def test_an_interrupted_update_drops_nothing(gated):
    gated.change("interrupt")
    assert gated.run(ORT, GATE, UPDATE, process=True).ret == pytest.ExitCode.INTERRUPTED
    assert gated.baseline.read_bytes() == gated.saved


def test_a_baseline_as_windows_saves_it(gated):
    gated.baseline.write_bytes(b"\xef\xbb\xbf" + gated.saved.replace(b"\n", b"\r\n"))
    assert (gated.run(ORT, GATE).ret, gated.report["gate"]["compared"]) == (0, 2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"format": 1, "seed": 0, "cel', "is truncated"),
        ('{\n<<<<<<< HEAD\n"seed": 1\n=======\n"seed": 2\n>>>>>>> other\n}', "merge conflict"),
        ('{"format": 3}', "newer format 3"),
        ('{"format": 1, "cells": [{}]}', "is damaged"),
        ('{"format": 2, "seed": "7"}', "is damaged: seed: Expected `int`, got `str`"),
    ],
)
def test_a_damaged_baseline_is_named_and_left_alone(project, content, message):
    (project.path / "baseline.json").write_text(content)
    result = project.run(GATE, UPDATE)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert message in result.stderr.str()
    assert (project.path / "baseline.json").read_text() == content
