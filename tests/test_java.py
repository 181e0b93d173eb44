"""The `onnxruntime-java` target, on a real JVM. `make jar` fetches what it needs."""

import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch

from pytest_convert import Stage, Status, Tool, UsageError
from pytest_convert.backends.cuda import missing_for_cuda
from pytest_convert.backends.java import CLASS_PATH, jvm
from pytest_convert.backends.session import Session
from pytest_convert.cli import main
from pytest_convert.core.config import Config
from pytest_convert.core.errors import StageError
from pytest_convert.core.options import Given
from pytest_convert.targets import Artifact
from pytest_convert.workers.worker import Worker
from tests import faults
from tests.conftest import ORT
from tests.engine import Lambda
from tests.test_onnx_files import WEIGHT, write
from tests.test_workers import survivors
from tests.verdicts.kit import graph

JAVA = "onnxruntime-java"
SELECTED = f"--convert-targets={JAVA}"
X = {"inputs": {"x": ("batch", 4)}, "dims": {"batch": (1, 6)}, "examples": 4}
FED = ["bool", "int8", "int16", "int32", "int64", "uint8", "float16", "float32", "float64"]
ONLY_READ = ["uint16", "uint32", "uint64"]
# Ahead of the jar on a class path, it takes the place of the class that widens bfloat16 outputs.
PLANTED = """
package ai.onnxruntime.platform;
import java.nio.*;
public class Fp16Conversions {
  public static ShortBuffer convertFloatBufferToBf16Buffer(FloatBuffer wide) { return null; }
  public static FloatBuffer convertBf16BufferToFloatBuffer(ShortBuffer narrow) throws Exception {
    if (System.getenv("HANG") != null) {
      new java.io.File(System.getenv("STRUCK")).createNewFile();
      Thread.sleep(600_000);
    }
    FloatBuffer wide = FloatBuffer.allocate(narrow.remaining());
    while (narrow.hasRemaining()) wide.put(-Float.intBitsToFloat(narrow.get() << 16));
    return wide.flip();
  }
}
"""
NARROWING = "g (float[n,4] x) => (bfloat16[n,4] y) { t = Tanh(x) y = Cast<to=16>(t) }"


@pytest.fixture(scope="module")
def jar():
    """The one that `make test` names, or else one that `make jar` fetched."""
    named = Path(os.environ.get("CLASSPATH", ""))
    if named.match("onnxruntime-*.jar"):
        return named.absolute()
    for fetched in Path(__file__).parents[1].glob("build/onnxruntime-*.jar"):
        return fetched
    pytest.skip("run `make jar` first")


@pytest.fixture(scope="module")
def planted(jar, tmp_path_factory):
    """A class path on which ONNX Runtime for Java negates each bfloat16 output."""
    folder = tmp_path_factory.mktemp("planted")
    (folder / "Fp16Conversions.java").write_text(PLANTED)
    # The worker is compiled along with it, to hold it to Java 11.
    sources = [folder / "Fp16Conversions.java", jvm.SOURCE]
    classes = ["-cp", jar, "-d", folder]
    subprocess.run(["javac", "--release=11", *classes, *sources], check=True)
    return f"{folder}{os.pathsep}{jar}"


@pytest.fixture
def target(shared_toolchain, jar):
    shared_toolchain.config = Config(backend_options={CLASS_PATH.name: str(jar)})
    return shared_toolchain.target(JAVA)


@pytest.fixture
def java(check, jar):
    """Runs one cell, for this target's outcome."""

    def java(source, class_path=jar, options=None, **given):
        options = {"backend_options": {CLASS_PATH.name: str(class_path)}, **(options or {})}
        return check(source, options, targets=JAVA, **given).targets[JAVA]

    return java


def casts(path, pairs):
    """A model with an input and an output for each pair of dtypes, at any shape."""
    nodes, inputs, outputs = [], [], []
    for index, pair in enumerate(pairs):
        source, result = (
            onnx.TensorProto.BFLOAT16
            if dtype == "bfloat16"
            else onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
            for dtype in pair
        )
        inputs.append(onnx.helper.make_tensor_value_info(f"x{index}", source, None))
        outputs.append(onnx.helper.make_tensor_value_info(f"y{index}", result, None))
        nodes.append(onnx.helper.make_node("Cast", [f"x{index}"], [f"y{index}"], to=result))
    made = onnx.helper.make_graph(nodes, "g", inputs, outputs)
    opsets = [onnx.helper.make_opsetid("", 13)]
    onnx.save(onnx.helper.make_model(made, ir_version=8, opset_imports=opsets), path)
    return Artifact(path)


def reproduce(folder, **environment):
    """Runs a reproducer where pytest_convert cannot be imported."""
    program = (
        "import runpy, sys; sys.modules['pytest_convert'] = None; "
        "runpy.run_path(sys.argv[1], run_name='__main__')"
    )
    inherited = {name: value for name, value in os.environ.items() if name != "CLASSPATH"}
    command = [sys.executable, "-c", program, Path(folder, "reproduce.py")]
    return subprocess.run(command, env=inherited | environment, capture_output=True, text=True)


def test_every_dtype_crosses_bit_for_bit_at_every_kind_of_shape(target, tmp_path):
    pairs = [(dtype, dtype) for dtype in FED] + [(dtype[1:], dtype) for dtype in ONLY_READ]
    random = np.random.default_rng(0)
    with Session(target, casts(tmp_path / "m.onnx", pairs), "cpu", {}) as session:
        for shape in [(2, 3), (), (0,), (3, 0, 2), (300, 200), (1,) * 9]:
            feeds = {}
            for index, (dtype, _) in enumerate(pairs):
                size = int(np.prod(shape)) * np.dtype(dtype).itemsize
                bits = random.integers(0, 2 if dtype == "bool" else 256, size, np.uint8)
                feeds[f"x{index}"] = bits.view(dtype).reshape(shape)
            outputs = session.run(feeds)
            assert [output.dtype.name for output in outputs] == [dtype for _, dtype in pairs]
            assert {output.shape for output in outputs} == {shape}
            assert [output.tobytes() for output in outputs] == [x.tobytes() for x in feeds.values()]


def test_bfloat16_is_fed_and_returned_as_float32(target, tmp_path):
    model = casts(tmp_path / "m.onnx", [("bfloat16", "float32"), ("float32", "bfloat16")])
    with Session(target, model, "cpu", {}) as session:
        for values in (torch.randn(5, 7), torch.tensor(-1.01), torch.ones(0, 2)):
            rounded = values.bfloat16().float().numpy()
            widened, narrowed = session.run({"x0": values.numpy(), "x1": rounded})
            np.testing.assert_array_equal(widened, rounded, strict=True)
            np.testing.assert_array_equal(narrowed, rounded, strict=True)


@pytest.mark.parametrize(
    ("pair", "cause"),
    [
        (("uint16", "float32"), "input 'x0' is uint16, and the Java API cannot make such a tensor"),
        (("float32", "object"), "output 'y0' is string, which the Java API cannot read as numbers"),
    ],
)
def test_a_dtype_that_the_java_api_lacks_is_named(target, tmp_path, pair, cause):
    session = Session(target, casts(tmp_path / "m.onnx", [pair]), "cpu", {})
    with session, pytest.raises(StageError, match=f"^{cause}$"):
        session.run({"x0": np.ones(2, pair[0])})


def test_a_graph_may_list_an_output_twice(java, tmp_path):
    text = "g (float[n,4] x) => (float[n,4] y, float[n,4] z, float[n,4] y) {y=Tanh(x) z=Neg(x)}"
    assert java(graph(tmp_path / "m.onnx", text), examples=2).status is Status.PASSED


def test_settings_reach_the_session(java):
    settings = {JAVA: {"optimization": "none", "threads": 1}}
    assert java(Lambda(torch.tanh), settings=settings, **X).status is Status.PASSED
    with pytest.raises(UsageError, match="must be a number of threads"):
        java(Lambda(torch.tanh), settings={JAVA: {"threads": 1 << 40}}, **X)


def test_it_says_that_it_has_no_cuda(target):
    assert missing_for_cuda([target]) == [f"{JAVA}: it runs on the CPU only"]


def test_a_fault_in_java_alone_is_blamed_on_it_and_reproduced(java, planted, jar, tmp_path):
    model = graph(tmp_path / "m.onnx", NARROWING)
    outcome = java(model, planted, {"keep": tmp_path / "kept 模型"}, examples=2)
    assert outcome.stage is Stage.VALUES
    assert outcome.tool == JAVA

    shown = reproduce(outcome.reproducer)
    assert shown.returncode == 1
    assert "FAULT: got" in shown.stderr
    assert reproduce(outcome.reproducer, CLASSPATH=str(jar)).returncode == 0
    assert reproduce(outcome.reproducer, CLASSPATH=str(tmp_path / "no.jar")).returncode == 2
    assert reproduce(outcome.reproducer, JAVA_HOME=str(tmp_path)).returncode == 2


def test_a_fault_of_the_export_is_blamed_on_the_export(java, monkeypatch):
    faults.in_export(monkeypatch, faults.wrong_weight)
    outcome = java(Lambda(lambda s, x: s.layer(x), layer=torch.nn.Linear(4, 3)), **X)
    assert outcome.stage is Stage.VALUES
    assert outcome.tool == Tool.EXPORTER


def test_a_kernel_that_python_lacks_too_is_blamed_on_onnx_runtime(java):
    outcome = java(Lambda(lambda x: x.double().tan().float()), **X)
    assert outcome.stage is Stage.LOAD
    assert outcome.cause.startswith("Could not find an implementation for Tan")
    assert outcome.tool == Tool.ONNXRUNTIME


@pytest.mark.parametrize(
    ("stage", "ending", "named"),
    [
        (Stage.LOAD, signal.SIGKILL, "SIGKILL"),
        (Stage.RUN, signal.SIGKILL, "SIGKILL"),
        (Stage.RUN, signal.SIGSEGV, "SIGABRT"),  # The JVM catches it, and aborts.
    ],
)
def test_a_killed_jvm_fails_one_cell_and_leaves_nothing(
    java, target, monkeypatch, tmp_path, stage, ending, named
):
    target.require_installed()
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    killed, send = [], Worker.send

    def send_and_kill(worker, at, *args, **kwargs):
        if at is stage and worker._process.program == target.command()[0]:
            process = worker._process._process
            killed.append(process.pid)
            process.send_signal(ending)
            process.wait()
        send(worker, at, *args, **kwargs)

    with monkeypatch.context() as patch:
        patch.setattr(Worker, "send", send_and_kill)
        outcome = java(Lambda(torch.tanh), options={"diagnosis": False}, **X)
    assert outcome.stage is stage
    assert f"crashed with {named}" in outcome.cause
    assert java(Lambda(torch.tanh), **X).status is Status.PASSED

    assert list(temporary.iterdir()) == []
    for pid in killed:
        assert not Path(f"/proc/{pid}").exists()
        assert list(Path("/tmp").glob(f"hsperfdata_*/{pid}")) == []


def test_killing_pytest_during_a_run_leaves_no_jvm(project, planted):
    graph(project.path / "m.onnx", NARROWING)
    project.write("def test_it(convert_onnx): convert_onnx('m.onnx')")
    struck = project.path / "struck"
    variables = {"HANG": "1", "STRUCK": str(struck), "CLASSPATH": planted}
    environment = os.environ | variables | {"TMPDIR": str(project.path)}
    command = [sys.executable, "-m", "pytest", SELECTED]
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as run:
        while not struck.exists():
            assert run.poll() is None
            time.sleep(0.1)
        run.kill()
    assert survivors(project) == []


def test_versions_are_reported_recorded_and_can_be_named(project, jar):
    (project.pytester.mkdir("lib") / jar.name).symlink_to(jar)
    project.pytester.makepyprojecttoml(
        '[tool.pytest.ini_options]\nconvert_java_classpath = ["classes", "lib/*"]'
    )
    project.write("""
        @pytest.mark.convert_xfail("known", versions="onnxruntime-java>=1.29")
        def test_known(convert_roundtrip): convert_roundtrip(Frozen(), **X)
        @pytest.mark.convert_xfail("fixed", versions="onnxruntime-java<1.29")
        def test_fixed(convert_roundtrip): convert_roundtrip(Good(), **X)
    """)
    baseline = ["--convert-baseline=baseline.json", "--convert-update-baseline"]
    assert project.run(SELECTED, "--convert-diagnosis=off", *baseline).ret == pytest.ExitCode.OK

    assert project.statuses == [{JAVA: "passed"}, {JAVA: "xfailed"}]
    recorded = json.loads((project.path / "baseline.json").read_text())
    for versions in (project.report["versions"], recorded["versions"]):
        assert f"onnxruntime-{versions[JAVA]}.jar" == jar.name
        assert int(versions["java"].partition(".")[0]) >= 11


def test_the_command_takes_odd_names_in_a_c_locale_with_a_talkative_jvm(
    jar, tmp_path, monkeypatch, capsys
):
    folder = tmp_path / "a 'b\" $c 模型"
    folder.mkdir()
    shutil.copyfile(jar, folder / "库.jar")
    model = onnx.load(write(tmp_path / "m.onnx"))
    model.graph.input[0].name = model.graph.node[0].input[0] = '输入 "\\é'
    model.graph.output[0].name = model.graph.node[1].output[0] = "输出\t"
    onnx.save(model, folder / "模型.onnx")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("LC_ALL", "C")
    monkeypatch.setenv("JAVA_TOOL_OPTIONS", "-XX:+PrintCommandLineFlags")
    monkeypatch.setenv("_JAVA_OPTIONS", "-verbose:gc")
    options = [f"--targets={JAVA}", "--java-classpath=库.jar", "--examples=3"]
    assert main(["check", "模型.onnx", *options]) == 0
    assert f"{JAVA} passes: 3 inputs" in capsys.readouterr().out


def test_a_path_may_hold_characters_that_jni_garbles(target, tmp_path):
    path = write(tmp_path / "🙂" / "🙂.onnx", save_as_external_data=True, location="weights.bin")
    with Session(target, Artifact(path), "cpu", {}) as session:
        (output,) = session.run({"x": np.eye(4, dtype=np.float32)})
    np.testing.assert_allclose(output, np.tanh(WEIGHT), atol=1e-6)


@pytest.mark.parametrize(
    ("value", "entries"),
    [
        ("a.jar:/b/*:lib/*", ["/base/a.jar", "/b/*", "/base/lib/*"]),
        (["a,b.jar", "c:d"], ["/base/a,b.jar", "/base/c", "/base/d"]),
        ("\na.jar\nb.jar", ["/base/a.jar", "/base/b.jar"]),
        ("a.jar:", ["/base/a.jar", "/base"]),
    ],
)
def test_entries_start_from_where_they_were_written(value, entries):
    assert CLASS_PATH.parse(Given(value, "key", Path("/base"))).split(os.pathsep) == entries


def test_a_class_path_that_is_no_text_is_refused():
    with pytest.raises(UsageError, match="key: give a class path"):
        CLASS_PATH.read(lambda _: Given([1], "key", Path()))


def refusal(project, *options):
    """The one message with which a run of two cells stops."""
    project.write("""
        def test_a(convert_roundtrip): convert_roundtrip(Good(), **X)
        def test_b(convert_roundtrip): convert_roundtrip(Good(), **X)
    """)
    result = project.run(SELECTED, *options)
    assert result.ret != pytest.ExitCode.OK
    assert sum(result.parseoutcomes().values()) == 1
    said = [line for line in result.outlines if f"target {JAVA} needs" in line]
    assert "leave the target out with --convert-targets" in said[0]
    return said[0]


def test_a_missing_jvm_stops_the_run(project, monkeypatch):
    monkeypatch.delenv("JAVA_HOME", raising=False)
    monkeypatch.setenv("PATH", str(project.path))
    assert "there is no java on PATH. Install one" in refusal(project)


def test_a_wrong_java_home_is_not_passed_over(project, monkeypatch):
    monkeypatch.setenv("JAVA_HOME", str(project.path))
    assert f"JAVA_HOME is {project.path}, which has no bin/java" in refusal(project)


def test_a_jre_stops_the_run(project, jar, monkeypatch):
    java = project.pytester.mkdir("bin") / "java"
    java.write_text(f'#!/bin/sh\nexec {shutil.which("java")} --limit-modules=java.base "$@"')
    java.chmod(0o755)
    monkeypatch.setenv("JAVA_HOME", str(project.path))
    message = refusal(project, f"--convert-java-classpath={jar}")
    assert "is a JRE, which has no compiler" in message


@pytest.mark.usefixtures("jar")
@pytest.mark.parametrize(
    ("class_path", "cause"),
    [
        ("", "has no class path"),
        ("absent.jar", "there is no {folder}/absent.jar"),
        ("text.jar", "does not find it in {folder}/text.jar"),
        ("other.jar", "does not find it in {folder}/other.jar"),
    ],
)
def test_a_missing_or_wrong_jar_stops_the_run(project, monkeypatch, class_path, cause):
    (project.path / "text.jar").write_text("404 Not Found")
    zipfile.ZipFile(project.path / "other.jar", "w").close()
    monkeypatch.setenv("CLASSPATH", class_path)
    message = refusal(project)
    assert cause.format(folder=project.path) in message
    assert "Name the jar in --convert-java-classpath or CLASSPATH" in message


def test_a_run_that_does_not_select_the_target_starts_no_jvm(project, monkeypatch):
    monkeypatch.setattr(jvm, "build", lambda *_: pytest.fail("a JVM"))
    project.write("def test_it(convert_roundtrip): convert_roundtrip(Good(), **X)")
    project.run(ORT, "--convert-java-classpath=a.jar").assert_outcomes(passed=1)
