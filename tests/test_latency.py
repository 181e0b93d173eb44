"""Timing targets. The runtime here sets its worker's clock, so no test depends on real time."""

import random

import pytest

from pytest_convert.cli import main
from pytest_convert.upgrades import timing
from tests.manual import block
from tests.wheels import write_wheel

CLOCKED = "--convert-targets=clocked"
RUNTIME = """
import time
from pytest_convert.backends.onnxruntime.runner import Runner

try:
    from layers import COST
except ImportError:
    COST = 0.002


class Clocked(Runner):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.now = 0
        time.perf_counter = lambda: self.now

    def run(self, feeds):
        self.now += COST * len(feeds["x"])
        return super().run(feeds)
"""
CONFTEST = """
from pathlib import Path
from pytest_convert.targets import Target

class Clocked(Target):
    name = title = "clocked"
    runtime = f"{Path(__file__).with_name('clocked.py')}:Clocked"

def pytest_convert_targets():
    return [Clocked]
"""


@pytest.fixture
def suite(project, monkeypatch):
    """Release 2 takes half as long again as release 1, or as having none."""
    folder = project.pytester.mkdir("index")
    for number, cost in ((1, 0.002), (2, 0.003)):
        write_wheel(folder, number, f"COST = {cost}")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(folder))
    project.pytester.makepyfile(clocked=RUNTIME, conftest=CONFTEST)
    project.write("def test_it(convert_roundtrip): convert_roundtrip(Good(), **X)")
    return project


def test_the_reports_have_the_times_at_the_example_and_at_the_largest_sizes(suite):
    run = suite.run(CLOCKED, "--convert-latency", "--convert-html=page.html")
    words = "a run takes 4 ms at batch=2, and 12 ms at batch=6"
    assert words in run.stdout.str()
    assert words in (suite.path / "page.html").read_text()
    times = suite.report["cells"][0]["targets"]["clocked"]["latency"]
    assert [each["seconds"] for each in times] == pytest.approx([0.004, 0.012])
    suite.run(CLOCKED)
    assert suite.report["cells"][0]["targets"]["clocked"]["latency"] == []


def test_the_manual_s_try_fails_on_a_slowdown(suite, capsys):
    _, verb, _, *options = block("docs/gate.md", "slowdown").text.split()
    assert main([verb, "layers==2", *options, "--", CLOCKED]) == 1
    line = "slower: test_it.py::test_it[opset15-cpu] clocked at batch=6: 1.50 times as long"
    assert line in capsys.readouterr().out


@pytest.mark.slow
def test_bisect_minds_the_suite_s_own_limit(suite, capsys):
    assert main(["bisect", "layers", "1", "2", "--", CLOCKED, "--convert-max-slowdown=1.4"]) == 0
    assert "layers 2 is the first release that breaks" in capsys.readouterr().out


def pairs(ratios, scatter):
    """Eight turns in each pair of processes, whose own ratio is one of `ratios`."""
    rng = random.Random(0)
    return [[(1.0, r * rng.lognormvariate(0, scatter)) for _ in range(8)] for r in ratios]


@pytest.mark.parametrize(
    ("ratios", "scatter", "is_slower"),
    [
        ((1.5, 1.5, 1.5), 0.1, True),
        ((1.2, 1.2, 1.2), 0.01, False),
        ((1.6, 1.6, 0.95), 0.01, False),
        ((1.3, 1.3, 1.3), 1.0, False),
    ],
)
def test_a_slowdown_must_be_past_the_limit_and_clear_of_the_noise(ratios, scatter, is_slower):
    assert timing.is_slower(pairs(ratios, scatter), limit=1.25) is is_slower


def test_one_turn_at_the_old_speed_shows_that_the_load_was_at_fault():
    turns = pairs((1.7, 1.7, 1.7), 0.01)
    turns[2][5] = (1.0, 1.01)
    assert not timing.is_slower(turns, limit=1.25)
