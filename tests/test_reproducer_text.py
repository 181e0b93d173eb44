"""A reproducer's script runs X2Paddle unguarded, so its graph holds no text that could run."""

import subprocess
import sys
from pathlib import Path

import onnx
import pytest

from pytest_convert import Stage
from tests import faults
from tests.verdicts.kit import graph

CODE = "x=open('ran','w')#"
WEIGHTED = "g (float[n,2] x) => (float[n,2] y) <float[2] w = {1, 2}> { t = Mul(x, w) y = Neg(t) }"
# X2Paddle has no Det.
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
def test_a_reproducer_of_the_direct_converters_model_runs_no_name(
    paddle, tmp_path, monkeypatch, tensor
):
    faults.in_conversion(monkeypatch, faults.wrong_weight)
    path = with_name(tmp_path / "m.onnx", WEIGHTED, tensor, CODE)
    outcome = paddle(path, {"keep": tmp_path / "kept"}, repairs="auto", examples=2)
    assert (outcome.stage, outcome.tool) == (Stage.VALUES, "direct")
    script = Path(outcome.reproducer, "reproduce.py")
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    assert not (tmp_path / "ran").exists()


def test_without_the_repair_there_is_no_reproducer(paddle, tmp_path):
    path = with_name(tmp_path / "m.onnx", UNSUPPORTED, "t", CODE)
    outcome = paddle(path, {"keep": tmp_path / "kept"}, examples=2)
    assert outcome.stage is Stage.CONVERT
    assert outcome.reproducer is None
    assert list(tmp_path.glob("kept/*/reproducer-*")) == []
