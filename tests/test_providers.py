"""The `providers` setting of `onnxruntime`, on the real CPU build and on the stand-in GPU."""

import pytest
import torch

from pytest_convert import Stage, Status, Tool
from pytest_convert.backends.host import Host
from pytest_convert.backends.onnxruntime.target import OnnxRuntime
from pytest_convert.core.errors import UsageError
from pytest_convert.workers.pool import Pool
from tests import faults, test_cuda_stand_in
from tests.engine import Lambda
from tests.test_cuda_stand_in import Net, X, reproduce

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
AZURE, TENSORRT = "AzureExecutionProvider", "TensorrtExecutionProvider"
machine, gpu = test_cuda_stand_in.machine, test_cuda_stand_in.gpu
on_cuda = test_cuda_stand_in.on_cuda


def using(providers):
    return {"settings": {"onnxruntime": {"providers": providers}}, **X}


@pytest.fixture
def on_gpu(on_cuda):
    def on_gpu(providers, model=None, options=None):
        return on_cuda("onnxruntime", model or Net(), options, **using(providers))

    return on_gpu


@pytest.mark.parametrize("providers", [[CPU], ((CPU, {}),)], ids=str)
def test_the_cpu_provider_is_just_the_cpu(ort, providers):
    outcome = ort(Net(), **using(providers))
    assert outcome.status is Status.PASSED
    assert outcome.placement is None


def test_a_real_provider_that_takes_no_node_is_refused(ort):
    with pytest.raises(UsageError, match=f"no real work on {AZURE}: it ran Gemm, Tanh on the CPU"):
        ort(Net(), **using([AZURE, CPU]))


@pytest.mark.parametrize("providers", [["QNNExecutionProvider"], [CPU, "Qnn"]], ids=str)
def test_a_provider_that_the_build_lacks_is_refused(ort, providers):
    with pytest.raises(UsageError, match=f"has no {providers[-1]}.*use one of .*{CPU}"):
        ort(Net(), **using(providers))


@pytest.mark.parametrize(
    "providers",
    [CPU, [], None, [1], [(CPU,)], [(CPU, "a")], [(CPU, {"a": None})], (CPU, {}), [CPU, CPU]],
    ids=str,
)
def test_a_malformed_value_is_refused(ort, providers):
    with pytest.raises(UsageError, match="'providers'"):
        ort(Net(), **using(providers))


@pytest.mark.parametrize("providers", [[TENSORRT], [CPU, CUDA]], ids=str)
def test_a_gpu_provider_is_refused_in_a_cpu_cell(ort, providers):
    with pytest.raises(UsageError, match="Use --device cuda"):
        ort(Net(), **using(providers))


@pytest.mark.parametrize("providers", [[CPU], [CPU, CUDA]], ids=str)
def test_a_cuda_cell_must_start_with_a_gpu_provider(on_gpu, providers):
    with pytest.raises(UsageError, match="would say nothing about CUDA"):
        on_gpu(providers)


@pytest.mark.parametrize("providers", [[TENSORRT, CUDA], [CUDA, TENSORRT]], ids=str)
def test_a_provider_that_is_silently_dropped_is_refused(gpu, on_gpu, providers):
    gpu.behaves(no_tensorrt=True)
    with pytest.raises(UsageError, match=f"could not start {TENSORRT}.*libnvinfer"):
        on_gpu(providers)


def test_the_ops_that_a_later_provider_ran_fell_back(gpu, on_gpu):
    gpu.behaves(not_compiled=["Tanh"])
    placement = on_gpu([TENSORRT, CUDA, CPU]).placement
    assert placement.on_gpu == ("Gemm",)
    assert placement.fell_back == ("Tanh",)
    assert placement.accelerator == TENSORRT
    assert placement.fallback == f"{CUDA} or the CPU"


def test_work_on_a_later_gpu_provider_is_not_the_first_ones(gpu, on_gpu):
    gpu.behaves(not_compiled="all")
    with pytest.raises(UsageError, match=f"no real work on {TENSORRT}"):
        on_gpu([TENSORRT, CUDA])


def test_a_subgraph_of_moves_and_shape_arithmetic_is_no_real_work(gpu, on_gpu):
    gpu.behaves(not_compiled=["Tanh"])
    with pytest.raises(UsageError, match=f"no real work on {TENSORRT}: it ran Tanh"):
        on_gpu([TENSORRT], Lambda(lambda x: x.t().tanh().reshape(x.shape[0] * 2, 2)))


def test_a_subgraph_whose_ops_are_not_told_has_a_steady_name(gpu, on_gpu):
    gpu.behaves(no_assignment=True)
    assert on_gpu([TENSORRT]).placement.on_gpu == ("compiled subgraph",)


def test_cuda_keeps_tf32_and_exhaustive_search_off(gpu, on_gpu):
    outcome = on_gpu([(CUDA, {"device_id": 0})])
    options = {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC", "device_id": "0"}
    assert gpu.sessions[0]["providers"] == [[CUDA, options]]
    assert gpu.sessions[0]["tf32"] == "0"
    assert "TF32 is off" in outcome.notes


def test_the_users_options_can_turn_them_on(gpu, on_gpu, tmp_path):
    gpu.behaves(wrong=True)
    options = {"use_tf32": "1", "cudnn_conv_algo_search": "EXHAUSTIVE"}
    outcome = on_gpu([(CUDA, options)], options={"keep": tmp_path / "kept"})
    as_the_run = gpu.sessions[0]
    assert as_the_run["providers"] == [[CUDA, options]]
    assert as_the_run["tf32"] is None
    assert "TF32 is off" not in outcome.notes
    gpu.behaves(wrong=True)
    assert reproduce(outcome).returncode == 1
    assert gpu.sessions == [as_the_run]


def test_a_fault_of_one_provider_says_so_and_its_reproducer_proves_it(gpu, on_gpu, tmp_path):
    gpu.behaves(wrong=True)
    providers = [(TENSORRT, {"trt_fp16_enable": True}), CUDA]
    outcome = on_gpu(providers, torch.nn.Tanh(), {"keep": tmp_path / "kept"})
    assert outcome.stage is Stage.VALUES
    assert outcome.tool is Tool.ONNXRUNTIME
    assert f"It shows on {TENSORRT} alone" in outcome.message
    assert "cuDNN" not in outcome.message

    as_the_run = gpu.sessions[0]
    gpu.behaves(wrong=True)
    assert "FAULT: got" in reproduce(outcome).stderr
    assert gpu.sessions == [as_the_run]
    for trouble in ({"no_tensorrt": True}, {"not_compiled": "all"}):
        gpu.behaves(**trouble)
        assert reproduce(outcome).returncode == 2
    assert reproduce(outcome, CUDA_VISIBLE_DEVICES="").returncode == 2
    gpu.behaves()
    assert reproduce(outcome).returncode == 0


def test_a_wrong_export_is_not_the_providers_fault(on_gpu, monkeypatch):
    faults.in_export(monkeypatch, faults.wrong_weight)
    outcome = on_gpu([TENSORRT])
    assert outcome.tool == Tool.EXPORTER
    assert not outcome.cuda_only


@pytest.mark.parametrize("build", ["openvino", "directml", "qnn"])
def test_another_build_gives_its_version(monkeypatch, build):
    monkeypatch.setattr(Pool, "installed", lambda *_: {f"onnxruntime-{build}": "1.2.3"})
    assert OnnxRuntime(Host(Pool())).versions() == {"onnxruntime": "1.2.3"}
