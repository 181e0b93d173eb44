"""A reproducer's script runs X2Paddle unguarded, so its graph holds no text that could run."""

import subprocess
import sys
from pathlib import Path

import onnx
import pytest

from pytest_convert import Stage
from tests.verdicts.kit import graph

CODE = "x=open('ran','w')#"
# X2Paddle has no Det, and no repair adds it.
UNSUPPORTED = "g (float[n,2,2] x) => (float[n] y) { t = Tanh(x) y = Det(t) }"


def with_name(path, text, old, new):
    model = onnx.load(graph(path, text))
    for value in (*model.graph.input, *model.graph.output):
        if value.name == old:
            value.name = new
    for node in model.graph.node:
        for names in (node.input, node.output):
            names[:] = [new if name == old else name for name in names]
    onnx.save(model, path)
    return path


@pytest.mark.parametrize("tensor", ["x", "t", "y"])
def test_the_graph_has_the_safe_names_that_the_conversion_used(paddle, tmp_path, tensor):
    path = with_name(tmp_path / "m.onnx", UNSUPPORTED, tensor, CODE)
    outcome = paddle(path, {"keep": tmp_path / "kept"}, repairs="auto", examples=2)
    assert outcome.cause == "X2Paddle does not support Det"
    shipped = onnx.load(Path(outcome.reproducer, "model.onnx")).graph
    assert CODE not in {name for node in shipped.node for name in (*node.input, *node.output)}


def test_the_renamed_graph_still_shows_the_fault(paddle, tmp_path):
    path = with_name(tmp_path / "m.onnx", UNSUPPORTED, "t", CODE)
    outcome = paddle(path, {"keep": tmp_path / "kept"}, repairs="auto", examples=2)
    script = Path(outcome.reproducer, "reproduce.py")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 1
    assert "= Det =" in done.stdout + done.stderr
    assert not (tmp_path / "ran").exists()


def test_without_the_repair_there_is_no_reproducer(paddle, tmp_path):
    path = with_name(tmp_path / "m.onnx", UNSUPPORTED, "t", CODE)
    outcome = paddle(path, {"keep": tmp_path / "kept"}, examples=2)
    assert outcome.stage is Stage.CONVERT
    assert outcome.reproducer is None
    assert list(tmp_path.glob("kept/*/reproducer-*")) == []
