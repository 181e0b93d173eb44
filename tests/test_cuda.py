"""CUDA. Tests marked `gpu` need one and skip without; the others check the refusal."""

from dataclasses import replace

import pytest
import torch

from models_zoo import carn, dense
from pytest_convert import Status, ZooModel
from pytest_convert.backends.cuda import missing_for_cuda
from pytest_convert.core.errors import SetupError, UsageError
from pytest_convert.core.known import listed
from pytest_convert.plugin.activation import activate
from pytest_convert.spec import zoo
from tests import engine, faults, lengths
from tests.conftest import ORT

ZOO = zoo.discover(["models_zoo"])
GOOD = "def test_good(convert_roundtrip): convert_roundtrip(Good(), **X)"
BATCHED = {"inputs": {"x": ("batch", 4)}, "dims": {"batch": (1, 6)}}
needs_torch_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch sees no GPU")


@pytest.fixture
def no_gpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.fixture(scope="module", params=["onnxruntime", "paddle"])
def gpu_target(request):
    toolchain = activate(request.config).toolchain
    for reason in missing_for_cuda([toolchain.target(request.param)]):
        pytest.skip(reason)
    return request.param


@pytest.fixture
def on_gpu(gpu_target, pytestconfig, tmp_path):
    def check(model):
        toolchain, given = (
            activate(pytestconfig).toolchain,
            {**model.arguments, "targets": gpu_target},
        )
        return engine.check(
            toolchain, tmp_path, model.model, opset=11, device="cuda", **given
        ).targets[gpu_target]

    return check


def test_without_a_gpu_the_run_stops_before_any_test(project, no_gpu):
    project.write(GOOD)
    result = project.run("--device", "cuda")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert "collected" not in result.stdout.str()
    result.stderr.fnmatch_lines(
        ["*device cuda does not work here*", "  onnxruntime: *", "  paddle: *"]
    )


def test_auto_runs_on_the_cpu_and_says_why(project, no_gpu):
    project.write(GOOD)
    result = project.run("--device", "auto", ORT)
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["convert: no CUDA for onnxruntime: *"])


@pytest.mark.parametrize("target", ["onnxruntime", "paddle", "paddle-dygraph"])
def test_each_session_proves_its_own_device(check, target):
    with pytest.raises(SetupError, match=r"CPU|no GPU"):
        check(torch.nn.Tanh(), {"gpu": "-1"}, device="cuda", targets=target, inputs={"x": (1,)})


def test_xdist_workers_spread_over_the_gpus(project, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,7")
    project.pytester.makeconftest(
        "from pytest_convert.backends import cuda\ncuda.missing_for_cuda = lambda _: []"
    )
    project.pytester.makepyfile("""
        from pytest_convert.plugin.run import RUN
        def test_gpu(pytestconfig, worker_id):
            assert pytestconfig.stash[RUN].toolchain.config.gpu == "575"[int(worker_id[2:])]
    """)
    project.run("--device=cuda", "-n3", "--dist=each", process=True).assert_outcomes(passed=3)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ZOO)
def test_the_zoo_on_the_gpu(on_gpu, name):
    outcome = on_gpu(ZOO[name])
    assert outcome.message is None
    assert outcome.placement.on_gpu != ()


@pytest.mark.gpu
def test_shape_arithmetic_is_no_fallback_on_the_gpu(on_gpu):
    model = engine.Lambda(lambda x: x.tanh().reshape(x.shape[0] * 2, -1))
    placement = on_gpu(ZooModel("reshape", lambda: model, BATCHED)).placement
    assert "tanh" in [op.lower() for op in placement.on_gpu]
    assert placement.fell_back == ()


@pytest.mark.gpu
@pytest.mark.parametrize("gpu_target", ["onnxruntime"], indirect=True)
def test_an_op_with_no_cuda_kernel_is_reported_or_refused(on_gpu):
    """ONNX Runtime has no CUDA kernel for Det."""
    square = {"inputs": {"x": ("batch", 3, 3)}, "dims": {"batch": (1, 6)}}
    mixed = ZooModel("mixed", lambda: engine.Lambda(lambda x: x.tanh().det()), square)
    assert on_gpu(mixed).placement.fell_back == ("Det",)
    with pytest.raises(UsageError, match="no real work on the GPU"):
        on_gpu(ZooModel("det", lambda: engine.Lambda(torch.det), square))


@pytest.mark.gpu
@pytest.mark.parametrize("gpu_target", ["paddle-dygraph"], indirect=True)
def test_a_dynamic_graph_shows_its_ops_on_the_gpu(on_gpu):
    assert on_gpu(dense.DENSE).placement.on_gpu != ()


@pytest.mark.gpu
@needs_torch_gpu
@pytest.mark.parametrize("model", [lengths.Packs, lengths.Masks])
def test_lengths_beside_a_model_on_the_gpu(ort, model):
    assert ort(model().cuda(), **lengths.DECLARED).message is None


@pytest.mark.gpu
def test_a_wrong_weight_is_caught_on_the_gpu(on_gpu, monkeypatch):
    faults.in_export(monkeypatch, faults.wrong_weight)
    assert on_gpu(dense.DENSE).status is Status.FAILED


@pytest.mark.gpu
@needs_torch_gpu
@pytest.mark.parametrize("opset", [9, 11])
@pytest.mark.parametrize("name", ZOO)
def test_a_reference_on_the_gpu(ort, name, opset):
    model = replace(ZOO[name], device="cuda")
    known = [failure.stage for failure in model.known_failures if opset in listed(failure.opsets)]
    outcome = ort(model.model, opset=opset, **model.arguments)
    assert list(listed(outcome.stage)) == known, outcome.message
    assert next(model.model.parameters()).is_cuda


@pytest.mark.gpu
@needs_torch_gpu
def test_a_fault_is_diagnosed_with_the_reference_on_the_gpu(ort, monkeypatch):
    faults.in_export(monkeypatch, lambda model: faults.wrong_weight(model, "entry.bias"))
    outcome = ort(carn.CarnM().cuda(), **carn.ZOO[0].arguments)
    assert (outcome.node.module, outcome.tolerance) == ("entry", "float64")
