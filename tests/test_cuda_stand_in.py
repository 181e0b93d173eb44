"""CUDA against the stand-in of fake_gpu/, which puts the real CPU builds behind a GPU's face."""

import contextlib
import json
import os
import subprocess
import sys
from dataclasses import replace
from importlib import metadata
from pathlib import Path

import onnx.parser
import pytest
import torch
from packaging.version import Version

from pytest_convert import Input, Stage, Status, Tool
from pytest_convert.backends.cuda import missing_for_cuda
from pytest_convert.core.config import Config
from pytest_convert.core.errors import SetupError, UsageError
from pytest_convert.core.results import Placement
from pytest_convert.engine.toolchain import Toolchain
from tests import engine, faults
from tests.conftest import ORT
from tests.engine import Lambda

X = {"inputs": {"x": ("batch", 4)}, "dims": {"batch": (1, 6)}, "examples": 2}
GOOD = "def test_good(convert_roundtrip): convert_roundtrip(Good(), **X)"
TANH = {"onnxruntime": "Tanh", "paddle": "tanh", "paddle-dygraph": "tanh", "pytorch2paddle": "tanh"}
RUNTIME = {"onnxruntime": Tool.ONNXRUNTIME, "paddle": "paddle"}


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(4, 4)

    def forward(self, x):
        return self.linear(torch.tanh(x))


class Gpu:
    def __init__(self, path):
        self.path = path

    def behaves(self, **ways):
        self.path.write_text(json.dumps(ways))
        self.path.with_suffix(".log").write_text("")

    @property
    def sessions(self):
        return [json.loads(line) for line in self.path.with_suffix(".log").read_text().splitlines()]


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    """Each process that starts from here on has the stand-in."""
    path = tmp_path_factory.mktemp("gpu") / "gpu.json"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).with_name("fake_gpu")), os.pathsep)
        patch.setenv("FAKE_GPU", str(path))
        patch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        with contextlib.closing(Toolchain(Config())) as toolchain:
            yield Gpu(path), toolchain


@pytest.fixture
def gpu(machine):
    machine[0].behaves()
    return machine[0]


@pytest.fixture
def on_cuda(machine, gpu, tmp_path):
    def check(target, source, options=None, device="cuda", **given):
        toolchain = machine[1]
        toolchain.config = replace(Config(seed=1, targets=(target,)), **(options or {}))
        return engine.check(toolchain, tmp_path, source, device=device, **given).targets[target]

    torch.manual_seed(0)
    return check


def reproduce(outcome, **environment):
    script = Path(outcome.reproducer, "reproduce.py")
    return subprocess.run(
        [sys.executable, script], env=os.environ | environment, capture_output=True, text=True
    )


@pytest.mark.parametrize("target", TANH)
def test_a_pass_names_the_ops_that_fell_back(gpu, on_cuda, target):
    gpu.behaves(no_kernel=[TANH[target]])
    outcome = on_cuda(target, Net(), **X)
    assert outcome.status is Status.PASSED
    assert outcome.placement.fell_back == (TANH[target],)
    assert TANH[target] not in outcome.placement.on_gpu


@pytest.mark.parametrize("target", TANH)
def test_a_session_with_all_its_work_on_the_cpu_is_refused(gpu, on_cuda, target):
    gpu.behaves(no_kernel="all")
    with pytest.raises(UsageError, match=f"no real work on the GPU: it ran .*{TANH[target]}"):
        on_cuda(target, Net(), **X)


@pytest.mark.parametrize("target", ["onnxruntime", "paddle", "paddle-dygraph"])
def test_moving_values_about_on_the_gpu_is_no_real_work(gpu, on_cuda, target):
    gpu.behaves(no_kernel=[TANH[target]])
    with pytest.raises(UsageError, match="no real work on the GPU"):
        on_cuda(target, Lambda(lambda x: x.t().tanh().reshape(x.shape[0] * 2, 2)), **X)


@pytest.mark.parametrize("target", ["onnxruntime", "paddle", "paddle-dygraph"])
def test_shape_arithmetic_on_the_cpu_is_no_fallback(on_cuda, target):
    model = Lambda(lambda x: x.tanh().reshape(x.shape[0] * 2, -1))
    placement = on_cuda(target, model, **X).placement
    assert placement.fell_back == ()
    assert TANH[target] in placement.on_gpu
    assert placement.shape_arithmetic != ()


def test_shape_arithmetic_in_floats_is_no_fallback(on_cuda):
    model = Lambda(lambda x: x / torch._shape_as_tensor(x)[0].float().sqrt())
    placement = on_cuda("onnxruntime", model, **X).placement
    assert placement.fell_back == ()
    assert "Sqrt" in placement.shape_arithmetic


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_data_as_small_as_a_shape_is_still_data(gpu, on_cuda, dtype):
    gpu.behaves(no_kernel="all")
    with pytest.raises(UsageError, match="it ran Mul on the CPU"):
        on_cuda("onnxruntime", Lambda(lambda x: x * x), inputs={"x": Input((3,), dtype, 1, 9)})


def test_a_graph_with_no_work_anywhere_passes(on_cuda, tmp_path):
    text = '<ir_version: 7, opset_import: ["": 13]> g (float[N,4] x) => (float[N,4] y)'
    onnx.save(onnx.parser.parse_model(text + "{ y = Identity(x) }"), tmp_path / "same.onnx")
    outcome = on_cuda("onnxruntime", tmp_path / "same.onnx", examples=2)
    assert outcome.status is Status.PASSED
    assert outcome.placement == Placement()


def test_a_pass_on_the_cpu_claims_no_placement(on_cuda):
    assert on_cuda("onnxruntime", Net(), device="cpu", **X).placement is None


def test_the_reports_name_the_fallbacks(gpu, project):
    gpu.behaves(no_kernel=["Tanh"])
    project.write("""
        def test_it(convert_roundtrip):
            convert_roundtrip(torch.nn.Sequential(Good(), torch.nn.Linear(4, 4)), **X)
    """)
    project.run(ORT, "--device=cuda").stdout.fnmatch_lines(["*: Tanh fell back to the CPU"])
    verbose = project.run(ORT, "--device=cuda", "-v")
    verbose.stdout.fnmatch_lines(["* inputs at *; on the GPU, but Tanh fell back to the CPU"])
    for cell in project.report["cells"]:
        assert cell["targets"]["onnxruntime"]["placement"]["fell_back"] == ["Tanh"]


def test_no_marker_or_baseline_absorbs_the_refusal(gpu, project):
    gpu.behaves(no_kernel=["Tanh"])
    project.write("@pytest.mark.convert_xfail('anything')\n" + GOOD)
    project.run(ORT, "--device=cuda", "--opsets=13").assert_outcomes(failed=1)
    project.write(GOOD)
    gated = (ORT, "--device=cuda", "--opsets=13", "--convert-baseline=baseline.json")
    project.run(*gated, "--convert-update-baseline").assert_outcomes(failed=1)
    assert project.run(*gated).ret != pytest.ExitCode.OK


@pytest.mark.parametrize("target", RUNTIME)
@pytest.mark.parametrize(("fault", "stage"), [("wrong", Stage.VALUES), ("refuses", Stage.LOAD)])
def test_a_failure_on_cuda_alone_is_the_runtimes(gpu, on_cuda, target, fault, stage):
    gpu.behaves(**{fault: True})
    outcome = on_cuda(target, torch.nn.Tanh(), inputs={"x": (2, 4)}, examples=1)
    assert outcome.stage is stage
    assert outcome.tool is RUNTIME[target]
    assert "on CUDA alone" in outcome.message


def test_a_wrong_export_is_still_the_exporters_on_cuda(on_cuda, monkeypatch):
    faults.in_export(monkeypatch, faults.wrong_weight)
    outcome = on_cuda("onnxruntime", Net(), **X)
    assert outcome.tool == Tool.EXPORTER
    assert not outcome.cuda_only


def test_gradients_that_cuda_alone_loses_are_paddles(gpu, on_cuda):
    gpu.behaves(no_backward=True)
    outcome = on_cuda("paddle-dygraph", Net(), **X)
    assert outcome.stage is Stage.RUN
    assert outcome.tool == "paddle"


@pytest.mark.parametrize("target", RUNTIME)
@pytest.mark.slow
def test_the_reproducer_runs_on_the_gpu_or_says_that_it_cannot(gpu, on_cuda, target, tmp_path):
    gpu.behaves(wrong=True)
    given = {"inputs": {"x": (2, 4)}, "examples": 1, "settings": {target: {"threads": 2}}}
    outcome = on_cuda(target, torch.nn.Tanh(), {"keep": tmp_path / "kept"}, **given)
    as_the_run = gpu.sessions[0]
    gpu.behaves(wrong=True)
    assert "FAULT: got" in reproduce(outcome).stderr
    assert gpu.sessions == [as_the_run]

    for trouble in ({"no_driver": True}, {"no_kernel": "all"}):
        gpu.behaves(**trouble)
        assert reproduce(outcome).returncode == 2
    assert reproduce(outcome, CUDA_VISIBLE_DEVICES="").returncode == 2
    gpu.behaves()
    assert reproduce(outcome).returncode == 0


def test_the_reproducer_has_the_runs_settings_on_the_cpu(gpu, on_cuda, tmp_path):
    gpu.behaves(wrong=True)
    given = {"inputs": {"x": (2, 4)}, "examples": 1, "settings": {"onnxruntime": {"threads": 2}}}
    outcome = on_cuda("onnxruntime", torch.nn.Tanh(), {"keep": tmp_path / "kept"}, **given)
    case = Path(outcome.reproducer, "case.json")
    on_cpu = {"device": "cpu", "accelerator": None, "providers": ["CPUExecutionProvider"]}
    case.write_text(json.dumps(json.loads(case.read_text()) | on_cpu))
    gpu.behaves()
    assert reproduce(outcome).returncode == 0
    assert [session["threads"] for session in gpu.sessions] == [2]


def test_the_refusal_names_the_missing_library(gpu, project):
    gpu.behaves(missing="libcudnn.so.9")
    project.write(GOOD)
    result = project.run(ORT, "--device=cuda")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["  onnxruntime: *libcudnn.so.9: cannot open shared object file"])


def test_a_driver_that_fails_later_is_no_fault_of_the_model(gpu, on_cuda):
    gpu.behaves(no_driver=True)
    with pytest.raises(SetupError, match="CUDA failure 35: CUDA driver version is insufficient"):
        on_cuda("onnxruntime", Net(), **X)


@pytest.mark.skipif(
    Version(metadata.version("onnxruntime")) < Version("1.23"),
    reason="its constructor has no switch for that",
)
def test_onnxruntimes_constructor_does_not_retry_on_the_cpu(gpu, machine):
    gpu.behaves(no_driver=True)
    assert missing_for_cuda([machine[1].target("onnxruntime")]) != []
    assert len(gpu.sessions) == 1


@pytest.mark.parametrize(("majors", "clash"), [((12, 13), True), ((12,), False)])
def test_two_cudnns_in_one_environment_are_named(gpu, project, monkeypatch, majors, clash):
    for major in majors:
        folder = project.path / "site" / f"nvidia_cudnn_cu{major}-9.1.dist-info"
        folder.mkdir(parents=True)
        (folder / "METADATA").write_text(f"Name: nvidia-cudnn-cu{major}\nVersion: 9.1\n")
    monkeypatch.setenv("PYTHONPATH", str(project.path / "site"), os.pathsep)
    project.write(GOOD)
    result = project.run(ORT, "--device=cuda", "--opsets=13")
    named = "nvidia-cudnn-cu12 and nvidia-cudnn-cu13 are both installed" in result.stderr.str()
    assert named is clash
    assert result.ret == (pytest.ExitCode.USAGE_ERROR if clash else pytest.ExitCode.OK)
