"""A crash is a result, and leaves nothing behind."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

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
    "load": (("load", "session.py"), "b'.sin' in open(frame.f_locals['path'], 'rb').read()"),
    "run": (("run", "session.py"), "'x2paddle_angle' in frame.f_locals['names']"),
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


def sabotage(project, monkeypatch, stage, action):
    place, condition = PLACES[stage]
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
                found += [path.parent.name] * (mark in path.read_bytes())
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
    limit = ["--convert-timeout=8"] * (action == "hang")
    project.run("--convert-diagnosis=off", *limit).assert_outcomes(failed=1, passed=1)

    targets = project.report["cells"][0]["targets"]
    assert (targets["onnxruntime"]["status"], targets["paddle"]["stage"]) == ("passed", stage)
    assert ACTIONS[action][1] in targets["paddle"]["cause"]
    assert survivors(project) == []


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
