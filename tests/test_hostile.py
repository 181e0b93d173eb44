"""Odd names, odd paths, huge sizes and no network."""

import os
import random
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch

from pytest_convert import Stage, Status, UsageError
from tests.engine import Lambda


def one_node(path, op, inputs=("x",), output="y", **attributes):
    x, y = (
        onnx.helper.make_tensor_value_info(name, 1, [1, 1, 2, 2]) for name in (inputs[0], output)
    )
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(op, inputs, [output], **attributes)], "g", [x], [y]
    )
    onnx.save(
        onnx.helper.make_model(
            graph, ir_version=7, opset_imports=[onnx.helper.make_opsetid("", 9)]
        ),
        path,
    )
    return path


@pytest.mark.parametrize("name", ["it's", 'a"b', "a\nb", "x=open('ran','w')#"])
def test_a_tensors_name_stays_text(paddle, tmp_path, name):
    path = one_node(tmp_path / "m.onnx", "Tanh", [name], f"{name}/out")
    outcome = paddle(path, examples=2)
    assert outcome.stage == Stage.CONVERT
    assert "not safe" in outcome.cause
    assert outcome.fixed_by == ("safe-names",)


def test_a_string_attribute_stays_text(paddle, tmp_path):
    mode = f"constant'+str(open('{tmp_path}/ran','w'))+'"
    path = one_node(tmp_path / "m.onnx", "Pad", mode=mode, pads=[0] * 8)
    outcome = paddle(path, reference=torch.nn.Identity(), repairs="auto", examples=2)
    assert (outcome.stage, (tmp_path / "ran").exists()) == (Stage.CONVERT, False)


@pytest.mark.parametrize(
    ("repairs", "cause"), [(None, "'to' holds text"), ("auto", "no string tensors")]
)
def test_a_tensor_of_strings_stays_text(paddle, tmp_path, repairs, cause):
    model = onnx.load(path := one_node(tmp_path / "m.onnx", "Resize", ["x", "none", "none", "to"]))
    code = f"len(open('{tmp_path}/ran', 'w').name)".encode()
    model.graph.initializer.append(onnx.helper.make_tensor("none", onnx.TensorProto.FLOAT, [0], []))
    model.graph.initializer.append(
        onnx.helper.make_tensor("to", onnx.TensorProto.STRING, [4], [code] * 4)
    )
    model.opset_import[0].version = 11
    onnx.save(model, path)
    keep = {"keep": tmp_path / "kept"}
    outcome = paddle(path, keep, reference=torch.nn.Identity(), repairs=repairs, examples=2)
    assert (outcome.stage, outcome.reproducer) == (Stage.CONVERT, None)
    assert cause in outcome.cause
    assert not (tmp_path / "ran").exists()


def test_odd_paths_and_test_ids(project, monkeypatch):
    folder = project.pytester.mkdir("my 模型's")
    monkeypatch.setenv("TMPDIR", str(folder))
    project.write("""
        @pytest.mark.parametrize("text", ["it's a/b\\n\\"c\\"", "../../up"])
        def test_it(convert_roundtrip, text):
            convert_roundtrip(torch.nn.Linear(4, 2), name=text, **X)
    """)
    places = [f"--convert-{name}={folder / name}" for name in ("keep", "cache", "html")]
    project.run(*places, process=True).assert_outcomes(passed=2)
    assert len(list(folder.glob("keep/*/paddle/manifest.json"))) == 2


def test_sizes_beyond_the_memory_limit_are_refused_at_once(ort):
    with pytest.raises(
        UsageError, match=r"at a=99999, b=99999 would take 38,146 MiB.*limit is 256"
    ):
        ort(torch.nn.Tanh(), inputs={"x": ("a", "b")}, dims={"a": (1, 99_999), "b": (1, 99_999)})


def test_the_users_random_state_is_left_alone(ort):
    before = random.getstate(), np.random.get_state()[1].tolist(), torch.get_num_threads()
    assert ort(Lambda(lambda x: x + len(x)), inputs={"x": ("n",)}).status is Status.FAILED
    assert before == (random.getstate(), np.random.get_state()[1].tolist(), torch.get_num_threads())


@pytest.mark.skipif(not os.environ.get("LARGE_MODELS"), reason="needs 12 GB: run `make models`")
def test_a_model_above_two_gigabytes(check):
    model = torch.nn.Sequential(*(torch.nn.Linear(8192, 8192, bias=False) for _ in range(9)))
    result = check(model, inputs={"x": ("n", 8192)}, dims={"n": (1, 2)}, examples=2)
    assert result.targets["onnxruntime"].status is Status.PASSED
    assert "2 GB" in result.targets["paddle"].cause
    assert result.targets["paddle"].fixed_by == ("large-models",)


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_run_with_no_network_passes_and_tries_no_connection(project):
    isolated = ["unshare", "--net", "--map-root-user"]
    if subprocess.run([*isolated, "true"], capture_output=True).returncode:
        pytest.skip("cannot make a network namespace here")
    project.write("def test_it(convert_roundtrip): convert_roundtrip(Good(), **X)")
    trace = ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,socketpair", "-o", "calls.txt"]
    subprocess.run([*isolated, *trace, sys.executable, "-m", "pytest"], check=True)
    calls = (project.path / "calls.txt").read_text()
    assert "socketpair(" in calls
    assert "AF_INET" not in calls
