"""The `openvino` target, on the real OpenVINO."""

import json
import re
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
import torch

from pytest_convert import Input, Stage, Status, Tool
from pytest_convert.backends.artifact import Artifact
from pytest_convert.backends.cuda import missing_for_cuda
from pytest_convert.backends.openvino import errors
from pytest_convert.backends.openvino.target import OpenVino
from pytest_convert.backends.session import Session
from pytest_convert.cli import main
from pytest_convert.core.errors import UsageError
from pytest_convert.graph import Graph
from tests import faults
from tests.engine import Lambda

X = {"inputs": {"x": ("batch", 16)}, "dims": {"batch": (1, 6)}, "examples": 4}
TARGET = "--convert-targets=openvino"


def net():
    return torch.nn.Sequential(torch.nn.Linear(16, 16), torch.nn.Tanh(), torch.nn.Linear(16, 4))


@pytest.fixture
def openvino(check):
    def openvino(source, options=None, settings=None, **given):
        settings = {"openvino": settings or {}}
        result = check(source, options, targets="openvino", settings=settings, **given)
        return result.targets["openvino"]

    return openvino


@pytest.fixture
def saved(tmp_path):
    """Writes a graph from ONNX's text format, and names each node after its op."""

    def saved(text, name="model.onnx", weights=()):
        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {text}')
        for index, node in enumerate(model.graph.node):
            node.name = f"/{node.op_type}_{index}"
        model.graph.initializer.extend(weights)
        onnx.save(model, tmp_path / name)
        return tmp_path / name

    return saved


def reproduce(outcome):
    """Runs the reproducer where this package cannot be imported."""
    program = (
        "import runpy, sys; sys.modules['pytest_convert'] = None; "
        "runpy.run_path(sys.argv[1], run_name='__main__')"
    )
    command = [sys.executable, "-c", program, Path(outcome.reproducer, "reproduce.py")]
    return subprocess.run(command, capture_output=True, text=True)


def converted(model, folder):
    assert main(["convert", str(model), "--targets=openvino", "--examples=3", f"-o{folder}"]) == 0
    return folder / "model.xml"


def test_a_pass_is_in_f32_and_says_how_to_deploy_it(openvino):
    outcome = openvino(net(), settings={"threads": 1}, **X)
    assert outcome.status is Status.PASSED
    assert outcome.settings["precision"] == "f32"
    assert outcome.settings["threads"] == 1
    (caveat,) = outcome.caveats
    assert "INFERENCE_PRECISION_HINT=f32" in caveat
    assert ("OpenVINO picks" in caveat) is (outcome.settings["default_precision"] != "f32")


@pytest.mark.parametrize(
    "text",
    [
        "(float[N] x) => (float[N] z, float[N] y, float[N] a) "
        "{ z = Tanh(x) y = Neg(x) a = Identity(z) }",
        "(float[N] w, float[N] x) => (float[N] y, float[N] x) { y = Sub(w, x) }",
        "(float[N] u, float[N] x) => (float[N] y) { y = Neg(x) }",
        "(float[N] x, float[N] w) => (float[N] y) { a = Dropout(x) y = Sub(a, w) }",
        "(float[N] x) => (float[N] z, float[N] y) { z = Dropout(x) y = Dropout(x) }",
    ],
    ids=["duplicated output", "input as output", "unused input", "renamed input", "merged names"],
)
def test_inputs_and_outputs_are_matched(openvino, saved, text):
    assert openvino(saved(text), examples=3).status is Status.PASSED


@pytest.mark.parametrize("shape", [(), (0, 2), (3, 2)], ids=["scalar", "empty", "matrix"])
def test_each_dtype_crosses(shared_toolchain, saved, tmp_path, shape):
    axes = "[N,2]" if shape else ""
    kinds = {"b": "bool", "i": "int64", "h": "float16", "n": "bfloat16", "f": "float"}
    inputs = ", ".join(f"{kind}{axes} {name}" for name, kind in kinds.items())
    outputs = ", ".join(f"{kind}{axes} {name}2" for name, kind in kinds.items())
    body = "b2 = Not(b) i2 = Neg(i) h2 = Neg(h) n2 = Neg(n) f2 = Neg(f)"
    graph = Graph(saved(f"({inputs}) => ({outputs}) {{ {body} }}"))
    values = np.arange(1, 1 + np.prod(shape, dtype=int)).reshape(shape)
    feeds = {"b": values > 2, "i": values, "h": values.astype("e"), "f": values.astype("f")}
    feeds = {name: np.asarray(array) for name, array in feeds.items()}
    feeds["n"] = np.asarray(values * 2.0**40, "f")  # Beyond float16.

    target = shared_toolchain.target("openvino")
    artifact = target.prepare(graph, tmp_path / "ir", [])
    with Session(target, artifact, "cpu", {}) as session:
        outputs = session.run(feeds)
    for name, output in zip(kinds, outputs, strict=True):
        wanted = ~feeds[name] if name == "b" else -feeds[name]
        np.testing.assert_array_equal(output, wanted, strict=True)


def test_8_bit_weights_do_not_quantize_the_activations(shared_toolchain, saved):
    rng = np.random.default_rng(0)
    weight, x = rng.integers(0, 255, (256, 64), np.uint8), rng.standard_normal((3, 256), "f")
    constants = {"q": weight, "scale": np.full(64, 0.01, "f"), "zero": np.full(64, 128, np.uint8)}
    model = saved(
        "(float[N,256] x) => (float[N,64] y)"
        "{ w = DequantizeLinear<axis = 1>(q, scale, zero) y = MatMul(x, w) }",
        weights=[onnx.numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    with Session(shared_toolchain.target("openvino"), Artifact(model), "cpu", {}) as session:
        (output,) = session.run({"x": x})
    np.testing.assert_allclose(output, x @ ((weight - 128.0) * 0.01), atol=1e-4)


def test_a_planted_fault_is_openvinos_and_has_a_reproducer(openvino, monkeypatch, tmp_path):
    # Its runtime is the real one, and its converter takes Tanh for Sigmoid.
    file, _, function = OpenVino.converter.rpartition(":")
    right = Path(file).read_text()
    wrong = right.replace(
        '    return "model.xml"',
        '    xml = Path(folder, "model.xml")\n'
        """    xml.write_text(xml.read_text().replace('type="Tanh"', 'type="Sigmoid"'))\n"""
        '    return "model.xml"',
    )
    (tmp_path / "wrong.py").write_text(wrong)
    monkeypatch.setattr(OpenVino, "converter", f"{tmp_path / 'wrong.py'}:{function}")
    outcome = openvino(net(), {"keep": tmp_path / "kept"}, **X)
    assert outcome.stage is Stage.VALUES
    assert outcome.tool == "openvino"
    assert outcome.node.op == "Tanh"
    assert outcome.fixed_by_settings is None
    assert "The fault is in OpenVINO" in outcome.message

    shown = reproduce(outcome)
    assert "FAULT: got" in shown.stderr
    assert shown.returncode == 1
    Path(outcome.reproducer, "converter.py").write_text(right)
    assert reproduce(outcome).returncode == 0


def test_a_wrong_export_is_still_the_exporters(openvino, monkeypatch):
    faults.in_export(monkeypatch, faults.wrong_weight)
    assert openvino(net(), **X).tool == Tool.EXPORTER


def test_an_unsupported_op_is_named(openvino, tmp_path):
    model = Lambda(lambda x: x.tanh().det())
    inputs = {"x": Input(("batch", 2, 2), low=-1, high=1)}
    outcome = openvino(model, {"keep": tmp_path / "kept"}, inputs=inputs, examples=2)
    assert outcome.stage is Stage.CONVERT
    assert outcome.tool == "openvino-converter"
    assert re.fullmatch(r"[\w ]+ operations: Det(-\d+)?", outcome.cause)
    assert outcome.node.op == "Det"
    shown = reproduce(outcome)
    assert "operations: Det" in shown.stderr
    assert shown.returncode == 1


def test_a_node_that_the_cpu_plugin_refuses_is_named(openvino, saved):
    text = "(float[N,M] x) => (float[] y) { a = Tanh(x) b = Squeeze(a) y = Neg(b) }"
    outcome = openvino(saved(text), examples=2)
    assert outcome.stage is Stage.LOAD
    assert outcome.tool == "openvino"
    assert outcome.cause.startswith("Unexpected: CPU plug-in doesn't support Squeeze")
    assert outcome.node.name == "/Squeeze_1"


def test_a_refused_node_is_read_from_the_converters_error():
    message = (
        "Check 'false' failed at src/frontends/common_translators/src/report.cpp:150:\n"
        "FrontEnd API failed with OpConversionFailure:\n"
        "Model wasn't fully converted. Failed operations detailed log:\n"
        "-- GridSample-17 with a message:\n[ONNX Frontend] Conversion failed for GridSample-17\n"
        "Check '(rank.get_length() == 4)' failed at src/frontends/onnx/grid_sample.cpp:20:\n"
        "While validating ONNX node '<Node(GridSample): y>':\n"
        "GridSample is only supported for 4D input tensors. Got rank: 5\n\n"
        "Summary:\n-- Conversion is failed for: GridSample-17\n"
    )
    assert errors.explain(message) == (
        "While validating ONNX node '<Node(GridSample): y>': "
        "GridSample is only supported for 4D input tensors. Got rank: 5"
    )
    assert errors.suspects(message).values == ("y",)


def test_a_conversion_is_cached(openvino, saved, monkeypatch, tmp_path):
    model, options = (
        saved("(float[N] x) => (float[N] y) { y = Tanh(x) }"),
        {"cache": tmp_path / "c"},
    )
    assert openvino(model, options, examples=2).status is Status.PASSED
    monkeypatch.setattr(OpenVino, "_convert", lambda *_: pytest.fail("it converted again"))
    assert openvino(model, options, examples=2).status is Status.PASSED


def test_its_version_is_in_the_report_and_the_baseline(project):
    project.write("def test_it(convert_roundtrip): convert_roundtrip(Good(), **X)")
    gated = ("--convert-baseline=baseline.json", "--convert-update-baseline")
    result = project.run(TARGET, "--opsets=11,13", *gated)
    result.assert_outcomes(passed=2)
    assert result.stdout.str().count("INFERENCE_PRECISION_HINT=f32") == 1
    baseline = json.loads((project.path / "baseline.json").read_text())
    assert project.report["versions"]["openvino"] == metadata.version("openvino")
    assert baseline["versions"]["openvino"] == metadata.version("openvino")


def test_auto_records_what_openvino_picked(openvino):
    outcome = openvino(net(), settings={"precision": "auto"}, atol=0.1, **X)
    picked = outcome.settings["default_precision"]
    assert outcome.settings["precision"] == picked
    assert f"INFERENCE_PRECISION_HINT={picked}" in outcome.caveats[0]


@pytest.mark.parametrize("precision", ["bf16", "f16"])
def test_a_lower_precision_is_refused_or_is_cured_by_f32(openvino, precision):
    try:
        outcome = openvino(net(), settings={"precision": precision}, **X)
    except UsageError as error:
        assert f"cannot compute in {precision} on this CPU" in str(error)  # noqa: PT017
        return
    assert outcome.stage is Stage.VALUES
    assert outcome.settings["precision"] == precision
    assert outcome.fixed_by_settings == {"precision": "f32"}
    assert "The fault is in the lower precision" in outcome.message


@pytest.mark.parametrize("settings", [{"precision": "int8"}, {"threads": -1}, {"threads": True}])
def test_a_wrong_setting_is_a_usage_error(openvino, settings):
    with pytest.raises(UsageError, match=next(iter(settings))):
        openvino(net(), settings=settings, **X)


def test_it_is_refused_on_cuda(shared_toolchain):
    (missing,) = missing_for_cuda([shared_toolchain.target("openvino")])
    assert "CPU only" in missing


def test_the_command_hands_over_an_ir_that_can_be_checked(openvino, saved, tmp_path):
    text = "(float[N,2] x) => (float[N,2] y) <float[2] w = {0.1, %s}> { y = Mul(x, w) }"
    model, other = saved(text % 0.3), saved(text % 0.4, "other.onnx")
    xml = converted(model, tmp_path / "out")
    assert 'shape="?,2"' in xml.read_text()
    assert np.float32([0.1, 0.3]).tobytes() in xml.with_suffix(".bin").read_bytes()
    manifest = json.loads(xml.with_name("manifest.json").read_text())
    assert manifest["model"] == "model.xml"
    assert manifest["settings"]["precision"] == "f32"

    given = {"artifacts": {"openvino": xml}, "examples": 3}
    assert openvino(model, **given).status is Status.PASSED
    stale = openvino(other, {"keep": tmp_path / "kept"}, **given)
    assert stale.stage is Stage.VALUES
    assert "FAULT: got" in reproduce(stale).stderr
    with pytest.raises(UsageError, match=r"not the \.xml"):
        openvino(model, artifacts={"openvino": model})


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
@pytest.mark.parametrize("consent", [None, "1"], ids=["never asked", "opted in"])
def test_nothing_is_sent_or_written_at_home(project, saved, tmp_path, monkeypatch, consent):
    isolated = ["unshare", "--net", "--map-root-user"]
    if subprocess.run([*isolated, "true"], capture_output=True).returncode:
        pytest.skip("cannot make a network namespace here")
    (home := tmp_path / "home").mkdir()
    if consent:
        (home / "intel").mkdir()
        (home / "intel/openvino_telemetry").write_text(consent)
    before = sorted(home.rglob("*"))
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.delenv("OPENVINO_TELEMETRY_OPTOUT", raising=False)

    def traced(*command):
        trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=socket,execve", "-o", "calls.txt"]
        done = subprocess.run([*isolated, *trace, sys.executable, *command], capture_output=True)
        calls = (project.path / "calls.txt").read_text()
        assert "execve(" in calls
        assert "AF_INET" not in calls
        assert sorted(home.rglob("*")) == before
        return done.stdout + done.stderr

    # It converts, and then fails to load, which leaves a reproducer.
    model = saved("(float[N,M] x) => (float[] y) { y = Squeeze(x) }")
    command = "import sys; from pytest_convert.cli import main; main(sys.argv[1:])"
    traced("-c", command, "check", model, "--targets=openvino", "--examples=1", "--keep=kept")
    (script,) = project.path.glob("kept/*/reproducer-openvino/reproduce.py")
    assert b"dynamic rank" in traced(script)
