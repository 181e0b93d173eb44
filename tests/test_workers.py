"""A crash is a result, and leaves nothing behind."""

import contextlib
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest

from pytest_convert import Status
from pytest_convert.backends.session import Session
from pytest_convert.core.config import Config
from pytest_convert.engine.toolchain import Toolchain
from pytest_convert.targets import Artifact
from pytest_convert.workers.worker import Worker
from tests.cases import CASES
from tests.conftest import ORT
from tests.test_onnx_files import write

# Stands in for a broken converter or runtime: it strikes where a worker meets a graph with a Sin.
SABOTAGE = """
import os, signal, subprocess, sys, time

def strike():
    open(os.environ["STRUCK"], "w").close()
    subprocess.Popen(["sleep", "600"])
    {action}

def watch(frame, event, arg):
    code = frame.f_code
    if event == "call" and (code.co_name, os.path.basename(code.co_filename)) == {place!r}:
        if {condition}:
            strike()
        if code.co_name != 'run':
            sys.setprofile(None)

if "boot.py" in sys.orig_argv[1]:
    os.register_at_fork(after_in_child=lambda: sys.setprofile(watch))
"""
PLACES = {
    "convert": (
        ("convert", "x2paddle_run.py"),
        "b'Sin' in open(frame.f_locals['path'], 'rb').read()",
    ),
    "load": (("load", "serve.py"), "b'.sin' in open(frame.f_locals['path'], 'rb').read()"),
    "run": (("run", "serve.py"), "'x2paddle_angle' in frame.f_locals['names']"),
}
ONNX_RUNTIME = {
    "load": (("load", "serve.py"), "b'Sin' in open(frame.f_locals['path'], 'rb').read()"),
    "run": (("run", "serve.py"), "'angle' in frame.f_locals['names']"),
    "unload": (("unload", "serve.py"), "'angle' in frame.f_globals['_loaded'][0].inputs"),
}
ACTIONS = {
    "segfault": ("os.kill(os.getpid(), signal.SIGSEGV)", "crashed with SIGSEGV"),
    "kill": ("os.kill(os.getpid(), signal.SIGKILL)", "crashed with SIGKILL"),
    "hang": ("time.sleep(600)", "timed out"),
    "exit": ("os._exit(0)", "exited with status 0"),
}
TESTS = """
    class Sine(torch.nn.Module):
        def forward(self, angle): return angle.sin()
    def test_a(convert_roundtrip): convert_roundtrip(Sine(), inputs={"angle": (2,)}, examples=2)
    def test_b(convert_roundtrip): convert_roundtrip(Good(), **X)
"""


def sabotage(project, monkeypatch, stage, action, places=PLACES):
    place, condition = places[stage]
    source = SABOTAGE.format(place=place, condition=condition, action=action)
    folder = project.pytester.mkdir("sabotage")
    (folder / "sitecustomize.py").write_text(source)
    monkeypatch.setenv("PYTHONPATH", str(folder))
    monkeypatch.setenv("STRUCK", str(project.path / "struck"))
    project.write(TESTS)


def survivors(project):
    """The processes that carry this test's environment, once they have had time to end."""
    mark = f"STRUCK={project.path}".encode()
    for _ in range(200):
        found = []
        for path in Path("/proc").glob("[0-9]*/environ"):
            try:
                if mark in path.read_bytes():
                    found.append(path.parent.name)
            except OSError:
                continue
        if not found:
            break
        time.sleep(0.1)
    return found


@pytest.mark.parametrize(
    ("stage", "action"),
    [
        ("convert", "segfault"),
        ("convert", "exit"),
        *((s, a) for s in PLACES for a in ("kill", "hang")),
    ],
)
def test_a_broken_tool_fails_its_own_cell(project, monkeypatch, stage, action):
    sabotage(project, monkeypatch, stage, ACTIONS[action][0])
    limit = ["--convert-timeout=8"] if action == "hang" else []
    project.run("--convert-diagnosis=off", *limit).assert_outcomes(failed=1, passed=1)

    targets = project.report["cells"][0]["targets"]
    assert (targets["onnxruntime"]["status"], targets["paddle"]["stage"]) == ("passed", stage)
    assert ACTIONS[action][1] in targets["paddle"]["cause"]
    assert survivors(project) == []


@pytest.mark.parametrize("step", ONNX_RUNTIME)
def test_onnx_runtime_killed_at_any_step_fails_its_own_cell(project, monkeypatch, step):
    sabotage(project, monkeypatch, step, ACTIONS["kill"][0], ONNX_RUNTIME)
    project.run(ORT, "--convert-diagnosis=off").assert_outcomes(failed=1, passed=1)

    outcome = project.report["cells"][0]["targets"]["onnxruntime"]
    assert outcome["stage"] == step.replace("unload", "run")
    assert "SIGKILL" in outcome["cause"]
    assert survivors(project) == []


@pytest.fixture
def sessions(tmp_path):
    """Makes sessions of one small model, with a fork server of their own."""
    with contextlib.closing(Toolchain(Config())) as toolchain:
        target, artifact = toolchain.target("onnxruntime"), Artifact(write(tmp_path / "m.onnx"))
        yield lambda: Session(target, artifact, "cpu", {})


def rows(session, count):
    return len(session.run({"x": np.ones((count, 4), np.float32)})[0])


def test_an_answer_that_nobody_waited_for_is_never_the_next_inputs(sessions):
    with sessions() as session:
        session.submit({"x": np.ones((1, 4), np.float32)})
        assert rows(session, 2) == 2


def test_a_first_run_gets_longer_for_a_model_that_was_slow_to_load(sessions, monkeypatch):
    limits, send = [], Worker.send
    monkeypatch.setattr(Worker, "send", lambda w, *a, **k: limits.append(a[1]) or send(w, *a, **k))
    monkeypatch.setattr(f"{Session.__module__}.time", Mock(monotonic=iter([0, 4]).__next__))
    with sessions() as session:
        for _ in range(2):
            session.run({"x": np.ones((1, 4), np.float32)}, 60)
    assert limits == [600, 260, 60]


def test_a_runtime_may_give_only_once_an_output_that_the_graph_lists_twice(sessions, tmp_path):
    source = tmp_path / "by_name.py"
    source.write_text(
        "class Runtime:\n"
        "    inputs, outputs = ['x'], ['b', 'a']\n"
        "    def __init__(self, *_): pass\n"
        "    def run(self, feeds): return [feeds['x'] * 2, feeds['x']]\n"
    )
    target = sessions().target
    target.runtime = f"{source}:Runtime"
    with Session(target, Artifact(source, outputs=["a", "b", "a"]), "cpu", {}) as session:
        assert np.concatenate(session.run({"x": np.ones(1)})).tolist() == [1, 2, 1]


def test_a_killed_fork_server_harms_no_session(sessions):
    with sessions() as old, sessions() as new:
        assert rows(old, 1) == 1
        server = old.target.launcher()._process
        server.kill()
        server.wait()
        assert (rows(old, 2), rows(new, 3)) == (2, 3)
        old.close()
        assert rows(new, 4) == 4
        new.close()
        assert rows(new, 5) == 5


def test_a_corrupted_heap_does_not_reach_later_cells(paddle):
    for case in [CASES["pad_opset9_corrupts_heap"], CASES["control_conv1d"]] * 2:
        outcome = paddle(case.build(), {"diagnosis": False}, opset=case.opset, **case.arguments)
        assert outcome.status is (Status.PASSED if case.control else Status.FAILED)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=str)
def test_ending_pytest_during_a_conversion_leaves_no_process(project, monkeypatch, ending):
    sabotage(project, monkeypatch, "convert", "time.sleep(600)")
    (project.path / "report.json").write_text("{}")
    command = [sys.executable, "-m", "pytest", "--convert-json=report.json"]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, preexec_fn=lambda: signal.signal(2, signal.SIG_DFL)
    ) as run:
        while not (project.path / "struck").exists():
            assert run.poll() is None
            time.sleep(0.1)
        os.kill(run.pid, ending)
        assert run.wait() != 0
    assert survivors(project) == []
    assert project.report.get("cells", []) == []
    assert list(project.path.glob(".pytest_cache/d/convert/conversions/*")) == []
