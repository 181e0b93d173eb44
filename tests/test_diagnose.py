"""Which tool, which node, which sizes."""

import functools
import subprocess
import sys
from pathlib import Path

import onnx
import pytest
import torch

from models_zoo import bigru, bilstm, carn, dense
from pytest_convert import Stage, Status
from pytest_convert.engine.diagnose import divergence
from pytest_convert.engine.diagnose.pattern import in_words
from tests import faults
from tests.cases import CASES
from tests.engine import Lambda

NODES = {
    carn.ZOO[0]: [
        "/shifter/Conv",
        "/entry/Conv",
        "/b1/b1/body/body.0/Conv",
        "/b1/b1/Add",
        "/b1/Concat",
        "/b2/b1/body/body.1_1/Relu",
        "/c2/body/body.0/Conv",
        "/up2/body/body.2/DepthToSpace",
    ],
    bigru.ZOO[1]: ["/GRU", "/Transpose", "/Reshape"],
    bilstm.BILSTM: [
        "/embedding/Gather",
        "/lstm/LSTM",
        "/lstm/Transpose",
        "/head/MatMul",
        "/head/Add",
    ],
    dense.THREE_OUTPUTS: ["/linear/MatMul", "/Tanh", "/ReduceMean"],
    bilstm.BILSTM_UNSORTED: ["/Gather_2"],
}


def planted():
    for model, (*others, last) in NODES.items():
        yield from (pytest.param(model, node, marks=pytest.mark.slow) for node in others)
        yield model, last


@pytest.mark.parametrize(("model", "node"), list(planted()), ids=str)
def test_a_fault_planted_in_a_node_is_traced_to_it(paddle, monkeypatch, model, node):
    faults.in_conversion(monkeypatch, functools.partial(faults.wrong_node, name=node))
    dims = dict.fromkeys(model.arguments["dims"], (2, 2))
    outcome = paddle(model.model, opset=11, **{**model.arguments, "dims": dims})
    converter = "direct" if model.arguments.get("repairs") else "x2paddle"
    assert (outcome.stage, outcome.tool, outcome.node.name) == (Stage.VALUES, converter, node)


def test_a_wrong_weight_in_the_export_is_traced_to_its_module_and_line(ort, monkeypatch):
    faults.in_export(monkeypatch, lambda model: faults.wrong_weight(model, "b2.c1.body.0.weight"))
    model = carn.ZOO[0]
    node = ort(model.model, **{**model.arguments, "examples": 1}).node
    assert (node.op, node.module, node.code) == (
        "Conv",
        "b2.c1.body.0",
        "result: Tensor = self.body(x)",
    )
    assert node.source.rpartition(":")[0].endswith("carn.py")


def test_unsupported_ops_are_listed_at_once(paddle):
    outcome = paddle(Lambda(lambda x: x.tan() + x.atan()), inputs={"x": ("n",)})
    assert outcome.cause == "X2Paddle does not support Atan, Tan"


def test_onnx_runtimes_optimizer_is_told_from_the_exporter(ort):
    def normalize(x):  # ONNX Runtime fuses this into a layer norm, whatever the exponent.
        centred = x - x.mean(-1, keepdim=True)
        spread = (centred.pow(4).mean(-1, keepdim=True) + 1e-5).sqrt()
        return centred / spread * torch.arange(1.0, 5) + torch.arange(4.0)

    outcome = ort(Lambda(normalize), inputs={"x": ("n", 4)})
    assert (outcome.tool, outcome.stage) == ("onnxruntime-optimizer", Stage.VALUES)
    settings = {"onnxruntime": outcome.fixed_by_settings}
    assert ort(Lambda(normalize), inputs={"x": ("n", 4)}, settings=settings).status is Status.PASSED


def test_the_settings_that_a_failure_names_do_fix_it(paddle):
    case = CASES["avgpool_ceil_divisor"]
    given = {"opset": case.opset, "examples": 12, **case.arguments}
    assert paddle(case.build(), **given).fixed_by_settings == {"onednn": False}
    outcome = paddle(case.build(), settings={"paddle": {"onednn": False}}, **given)
    assert (outcome.status, outcome.settings) == (Status.PASSED, {"onednn": False})


def two_faults(x):
    """X2Paddle refuses the one outright. The other shows only at odd sizes."""
    return torch.nn.functional.avg_pool2d(x, 2, ceil_mode=True).tanh().tan()


def test_a_cure_holds_beyond_the_first_inputs(paddle):
    given = {"opset": 11, "examples": 30, **CASES["avgpool_ceil_divisor"].arguments}
    fixed_by = paddle(Lambda(two_faults), **given).fixed_by
    assert fixed_by == ("missing-ops",)
    assert paddle(Lambda(two_faults), repairs=fixed_by, **given).status is Status.PASSED


def test_an_error_in_the_diagnosis_leaves_the_failure(paddle, monkeypatch):
    monkeypatch.setattr(divergence, "site", lambda inquiry: 1 / 0)
    outcome = paddle(Lambda(torch.tan), inputs={"x": ("n",)})
    assert (outcome.stage, outcome.node) == (Stage.CONVERT, None)
    assert "could not find the node: ZeroDivisionError" in outcome.message


@pytest.mark.parametrize(
    ("fails", "words"),
    [
        (lambda b, n: True, "every size"),
        (lambda b, n: b != 2, "every batch but 2"),
        (lambda b, n: n % 2, "odd length"),
        (lambda b, n: n > 64, "length above 64"),
        (lambda b, n: n % 8, "length not a multiple of 8"),
        (lambda b, n: b != n, "batch differs from length"),
        (lambda b, n: b > 1 and n < 9, "batch above 1 and length below 9"),
        (lambda b, n: b == 1 or n == 1, "batch 1 or length 1"),
        (lambda b, n: n in (5, 6, 9), "length 5, 6, 9"),
        (lambda b, n: (b * n) % 7 == 3, "40 of 280 sizes, by no simple rule"),
    ],
)
def test_failing_sizes_in_words(fails, words):
    grid = [(b, n) for b in range(1, 5) for n in range(1, 71)]
    assert in_words([({"batch": b, "length": n}, bool(fails(b, n))) for b, n in grid]) == words


@pytest.mark.parametrize(
    ("name", "op"),
    [("log_softmax_clipped", "LogSoftmax"), ("scatter_add_duplicates", "ScatterElements")],
)
def test_a_reproducer_is_small_and_shows_the_fault_alone(check, tmp_path, name, op):
    case = CASES[name]
    result = check(case.build(), {"keep": tmp_path / "kept"}, opset=case.opset, **case.arguments)
    folder = Path(result.targets[case.target].reproducer)

    ops = [node.op_type for node in onnx.load(folder / "model.onnx").graph.node]
    assert ops[0] == op
    assert len(ops) < 3
    assert "pytest" not in (folder / "reproduce.py").read_text()
    done = subprocess.run([sys.executable, folder / "reproduce.py"], capture_output=True, text=True)
    assert done.returncode == 1
    assert "FAULT: got" in done.stderr
