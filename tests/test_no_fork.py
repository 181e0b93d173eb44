"""Where there is no `fork`, each Python worker is a command of its own."""

import os
import signal
import subprocess
import sys
import time

import pytest

from tests.conftest import ORT
from tests.test_workers import survivors

TARGET = """
import os, sys, time
from pytest_convert.targets import Target

vars(os).pop("fork", None)

class Model:
    inputs = ["x"]
    def __init__(self, path, device, settings):
        import numpy
        self.tanh = numpy.tanh
    def run(self, feeds):
        os.write(1, b"a library prints")
        if feeds["x"].shape[1] == 5:
            open(os.environ["STRUCK"], "w").close()
            {action}
        return [self.tanh(feeds["x"])]

class Mine(Target):
    name = title = "mine"
    runtime = f"{{__file__}}:Model"

def pytest_convert_targets():
    return [Mine]
"""
TESTS = """
    def test_a(convert_roundtrip): convert_roundtrip(Good(), inputs={"x": (2, 5)}, examples=2)
    def test_b(convert_roundtrip): convert_roundtrip(Good(), **X)
"""


@pytest.fixture
def striking(project, monkeypatch):
    """A project whose first test meets a fault of the runtime."""
    monkeypatch.delattr(os, "fork")
    monkeypatch.setenv("STRUCK", str(project.path / "struck"))
    project.write(TESTS)
    return lambda action: project.pytester.makeconftest(TARGET.format(action=action))


def test_the_default_targets_pass_and_a_fault_is_diagnosed(project, monkeypatch):
    monkeypatch.delattr(os, "fork")
    project.write("def test_it(convert_roundtrip): convert_roundtrip(Good(), **X)")
    project.run().assert_outcomes(passed=1)

    project.write("def test_it(convert_roundtrip): convert_roundtrip(Frozen(), **X)")
    project.run(ORT).assert_outcomes(failed=1)
    assert project.report["cells"][0]["targets"]["onnxruntime"]["tool"] == "exporter"


@pytest.mark.parametrize(
    ("action", "cause"),
    [
        ("os.abort()", "crashed with SIGABRT, after printing"),
        ("os._exit(3)", "exited with status 3"),
        ("time.sleep(600)", "timed out"),
    ],
)
def test_a_broken_runtime_fails_its_own_cell(project, striking, action, cause):
    striking(action)
    timeout = "--convert-timeout=8" if cause == "timed out" else "--convert-timeout=600"
    result = project.run("--convert-targets=mine", "--convert-diagnosis=off", timeout)
    result.assert_outcomes(failed=1, passed=1)
    assert cause in project.report["cells"][0]["targets"]["mine"]["cause"]
    assert survivors(project) == []


def test_killing_pytest_ends_a_worker_that_hangs(project, striking):
    striking("time.sleep(600)")
    command = [sys.executable, "-m", "pytest", "--convert-targets=mine"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as run:
        while not (project.path / "struck").exists():
            assert run.poll() is None
            time.sleep(0.1)
        run.send_signal(signal.SIGKILL)
    assert survivors(project) == []


def test_a_command_that_prints_is_not_waited_for(project):
    project.pytester.makeconftest(
        """
        from pytest_convert.targets import Target

        class Chatty(Target):
            name = title = "chatty"
            def command(self):
                return ["sh", "-c", "echo Welcome; sleep 600"]

        def pytest_convert_targets():
            return [Chatty]
        """
    )
    project.write("def test_it(convert_roundtrip): convert_roundtrip(Good(), **X)")
    project.run("--convert-targets=chatty").assert_outcomes(failed=1)
    assert "no message: 'Welc'" in project.report["cells"][0]["targets"]["chatty"]["cause"]
