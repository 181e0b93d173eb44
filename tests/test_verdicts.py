"""The verdicts benchmark: its instruments, and a quick, seeded part of each half."""

import contextlib
import copy
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
import torch

from benchmarks.verdicts import faults, gated, mutants, sound
from benchmarks.verdicts.domain import Array, Domain, Floats, between
from benchmarks.verdicts.evidence import Errors
from benchmarks.verdicts.harness import Conversion, Harness
from benchmarks.verdicts.model import DTYPES, run_module
from benchmarks.verdicts.models import MODELS
from benchmarks.verdicts.screening import Screen
from benchmarks.verdicts.simulated.gpu import Gpu
from benchmarks.verdicts.simulated.interpreter import Interpreter, plain_session
from benchmarks.verdicts.simulated.sequential import Sequential, average_pool
from benchmarks.verdicts.simulated.winograd import Winograd
from pytest_convert.core.results import Stage

SEED = 0


@pytest.fixture(scope="module")
def harness(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Harness]:
    with pytest.MonkeyPatch.context() as patch:
        # The workers import the simulated runtimes from this checkout.
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=os.pathsep)
        with contextlib.closing(Harness(tmp_path_factory.mktemp("cache"))) as harness:
            yield harness


def parsed(text: str) -> onnx.ModelProto:
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> graph {text}')


def interpret(runtime: type[Interpreter], text: str, folder: Path, x: Array) -> Array:
    onnx.save(parsed(text), folder / "graph.onnx")
    return runtime(str(folder / "graph.onnx"), "cpu", {}).run({"x": x})[0]


@pytest.mark.parametrize(
    ("runtime", "op", "name"),
    [
        (Winograd, "Conv", "conv2d"),
        (Winograd, "Conv", "conv2d-reflect"),
        (Winograd, "Conv", "conv2d-256-channels"),
        (Sequential, "Conv", "conv1d-dilated"),
        (Sequential, "Conv", "conv2d-pointwise"),
        (Sequential, "Conv", "conv2d-grouped"),
        (Sequential, "Gemm", "linear-25088"),
        (Sequential, "MatMul", "causal-attention"),
        (Sequential, "GlobalAveragePool", "global-avg-pool2d"),
        (Sequential, "InstanceNormalization", "instance-norm2d-any-size"),
        (Sequential, "LayerNormalization", "layer-norm-of-map"),
        (Sequential, "LogSoftmax", "log-softmax-50000"),
        (Sequential, "Softmax", "softmax-50000"),
        (Sequential, "ReduceL1", "l1-normalize"),
        (Sequential, "ReduceL2", "l2-norm"),
        (Sequential, "ReduceMean", "mean-of-photo"),
        (Sequential, "ReduceSum", "sum-of-audio"),
    ],
)
def test_a_simulated_kernel_computes_its_op_and_rounds_in_its_own_way(
    runtime: type[Interpreter], op: str, name: str, tmp_path: Path
) -> None:
    conversion = Conversion.exported(MODELS[name], "float32", tmp_path)
    feeds = conversion.model.example("float32")
    wide = {name: x.astype(np.float64) for name, x in feeds.items()}
    [truth] = run_module(copy.deepcopy(conversion.module).double(), wide)
    answers = []

    def kernel(*operands: Array, **attributes: object) -> Array | None:
        answers.append(runtime.kernels[op](*operands, **attributes))
        return answers[-1]

    class OneKernel(Interpreter):
        kernels = {op: kernel}

    [simulated] = OneKernel(str(conversion.path), "cpu", {}).run(feeds)
    [pytorch] = run_module(conversion.module, feeds)
    assert any(answer is not None for answer in answers)
    assert simulated.dtype == np.float32
    np.testing.assert_allclose(simulated, truth, rtol=0, atol=1e-4 * np.abs(truth).max())
    assert not np.array_equal(simulated, pytorch)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    "name",
    [
        "conv1d-dilated",
        "conv2d-grouped",
        "conv-transpose2d",
        "linear-25088",
        "causal-attention",
        "batch-norm2d",
        "instance-norm2d-any-size",
        "layer-norm-of-map",
        "log-softmax-50000",
        "global-avg-pool2d",
        "mean-of-photo",
    ],
)
def test_the_gpus_kernels_compute_their_ops(name: str, device: str, tmp_path: Path) -> None:
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("torch sees no GPU")
    conversion = Conversion.exported(MODELS[name], "float32", tmp_path)
    feeds = conversion.model.example("float32")
    [expected] = run_module(conversion.module, feeds)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        runtime = Gpu(str(conversion.path), "cpu", {})
        runtime.device = device
        [actual] = runtime.run(feeds)
    assert sound.targets_of(conversion, "kernels") == ["gpu-kernels"]
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4 * np.abs(expected).max())


def test_a_sequential_pool_averages_each_window(tmp_path: Path) -> None:
    conversion = Conversion.exported(MODELS["avg-pool1d"], "float32", tmp_path)
    feeds = conversion.model.example("float32")
    pooled = average_pool(feeds["x"], [400], strides=[160])
    np.testing.assert_allclose(pooled, run_module(conversion.module, feeds)[0], rtol=0, atol=1e-6)


def test_a_sequential_sum_loses_each_term_below_half_a_rounding(tmp_path: Path) -> None:
    text = "(float[n] x) => (float y) { y = ReduceSum<keepdims=0>(x) }"
    terms = np.array([2**24, *[1] * 1000], np.float32)
    assert interpret(Sequential, text, tmp_path, terms) == 2**24
    assert interpret(Sequential, text, tmp_path, terms[::-1].copy()) == 2**24 + 1000


def test_winograd_is_several_times_further_off_than_a_direct_convolution(tmp_path: Path) -> None:
    conversion = Conversion.exported(MODELS["conv2d-256-channels"], "float32", tmp_path)
    feeds = conversion.model.example("float32")
    [truth] = run_module(conversion.module.double(), {"x": feeds["x"].astype(np.float64)})
    [direct] = plain_session(onnx.load(conversion.path)).run(None, feeds)
    [winograd] = Winograd(str(conversion.path), "cpu", {}).run(feeds)
    assert np.abs(winograd - truth).max() > 4 * np.abs(direct - truth).max()


def test_float16_is_summed_in_float32_and_rounded_after_each_node(tmp_path: Path) -> None:
    total = "(float16[n] x) => (float16 y) { y = ReduceSum<keepdims=0>(x) }"
    square = "(float16[n] x) => (float16[n] y) { s = Mul(x, x) y = Sqrt(s) }"
    assert interpret(Sequential, total, tmp_path, np.ones(4096, np.float16)) == 4096
    assert interpret(Sequential, square, tmp_path, np.array([300], np.float16)) == np.inf


@pytest.mark.parametrize("name", ["local-response-norm", "embedding-bag"])
def test_the_interpreter_runs_branches_and_loops(name: str, tmp_path: Path) -> None:
    conversion = Conversion.exported(MODELS[name], "float32", tmp_path)
    graph, feeds = onnx.load(conversion.path), conversion.model.example("float32")
    assert {"If", "Loop"} & {node.op_type for node in graph.graph.node}
    interpreted = Interpreter(str(conversion.path), "cpu", {}).run(feeds)
    np.testing.assert_array_equal(interpreted, plain_session(graph).run(None, feeds))


PAIRS = Domain({"x": Floats(("batch", 2))}, {"batch": between(1, 20_000)})


def scaled(factors: str) -> onnx.ModelProto:
    return parsed(
        f"(float[n,2] x) => (float[n,2] y) <float[2] w = {{{factors}}}> {{ y = Mul(x, w) }}"
    )


def ranked(factors: str) -> onnx.ModelProto:
    body = "s = Mul(x, w) y = ArgMax<axis=1, keepdims=0>(s)"
    return parsed(f"(float[n,2] x) => (int64[n] y) <float[2] w = {{{factors}}}> {{ {body} }}")


@pytest.mark.parametrize(
    ("factors", "visible"),
    [
        ("1000, 0.001", False),
        ("1004, 0.001", False),
        ("1006, 0.001", True),
        ("1000, 0.00101", True),
    ],
)
def test_a_float_is_screened_by_the_scale_of_its_own_column(factors: str, visible: bool) -> None:
    assert Screen(scaled("1000, 0.001"), PAIRS, "float32").is_visible(scaled(factors)) is visible


def test_an_index_that_flips_only_at_ties_is_not_visible() -> None:
    screen = Screen(ranked("1, 1"), PAIRS, "float32")
    assert not screen.is_visible(ranked("1, 1.00001"))
    assert screen.is_visible(ranked("1, 1.01"))


def test_a_listed_fault_excuses_only_what_float64_shows() -> None:
    cell = ("log-sigmoid", "float32", "onnxruntime")
    far = Errors(0, target=1e-3, pytorch=1e-6, file=None, largest_value=9, largest_input=9)
    assert faults.reason_for(*cell, Stage.VALUES, far)
    assert faults.reason_for(*cell, Stage.VALUES, replace(far, target=2e-6)) is None
    assert faults.reason_for(*cell, Stage.VALUES, None) is None
    assert faults.reason_for(*cell, Stage.LOAD, far) is None
    assert faults.reason_for("sigmoid", *cell[1:], Stage.VALUES, far) is None


def test_an_alarm_is_reported_with_its_errors_against_float64(
    harness: Harness, tmp_path: Path
) -> None:
    model = replace(MODELS["tanh"], paddle=False)
    other = Conversion.exported(MODELS["sigmoid"], "float32", tmp_path)
    wrong = replace(Conversion.exported(model, "float32", tmp_path), path=other.path)
    verdicts = sound.check_cell(harness, wrong, "file+module", ["onnxruntime"], SEED)
    assert all("against float64, output 0" in verdict.alarm for verdict in verdicts)
    assert not sound.report(verdicts)


def test_the_catalogue_is_large_enough() -> None:
    assert len(MODELS) >= 150


@pytest.mark.parametrize(
    "name", ["conv2d-256-channels", "global-avg-pool2d", "instance-norm2d", "argsort", "bert"]
)
@pytest.mark.slow
def test_a_sound_conversion_passes(harness: Harness, name: str) -> None:
    verdicts = sound.check_model(harness, MODELS[name], [SEED], DTYPES)
    assert {verdict.target for verdict in verdicts} >= {"onnxruntime", "paddle", "sequential"}
    assert [str(verdict) for verdict in verdicts if verdict.alarm] == []


@pytest.mark.parametrize("name", ["mixed-units", "top5", "layer-norm-opset13"])
@pytest.mark.slow
def test_every_mutant_is_caught(harness: Harness, name: str) -> None:
    verdicts = mutants.check_model(harness, MODELS[name], SEED, DTYPES)
    assert {verdict.dtype for verdict in verdicts} == set(DTYPES)
    assert [str(verdict) for verdict in verdicts if verdict.fate is not mutants.Fate.CAUGHT] == []


@pytest.mark.parametrize("past", gated.PASTS)
@pytest.mark.parametrize("name", ["gru", "hardswish"])
@pytest.mark.slow
def test_the_gate_shows_no_change_until_a_mutant_turns_it_red(harness, name, past):
    verdicts = gated.check_model(harness, MODELS[name], SEED, ["float32"], past)
    assert {verdict.past for verdict in verdicts} == {past}
    assert len(verdicts) > 2
    assert [str(verdict) for verdict in verdicts if not verdict.holds] == []
