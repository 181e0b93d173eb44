"""Ordinary projects: their torch flags, their kinds of test, their TOML and their numbers."""

import json

import numpy as np
import pytest
import torch
from torch.onnx._constants import ONNX_MAX_OPSET

from pytest_convert import Dim, Input
from tests.conftest import ORT
from tests.verdicts.kit import needs_dynamo

pytestmark = pytest.mark.usefixtures("warm_workers")
FLAGS = """
from operator import attrgetter

NAMES = ["cudnn.allow_tf32", "cuda.matmul.allow_tf32", "fp32_precision"] + [
    f"{part}.fp32_precision"
    for part in "cudnn cudnn.conv cudnn.rnn cuda.matmul mkldnn mkldnn.matmul mkldnn.conv".split()
]

def read(getter, *args):
    try:
        return getter(*args)
    except (RuntimeError, AttributeError):
        return "unreadable"

def flags():
    found = {name: read(attrgetter(name), torch.backends) for name in NAMES}
    found["matmul"] = read(torch.get_float32_matmul_precision)
    return found | {"frozen": torch.backends.flags_frozen()}

class Watching(Good):
    def forward(self, x):
        if not torch.onnx.is_in_onnx_export():
            assert {"tf32", "bf16", "high", "medium"}.isdisjoint(flags().values())
            assert torch.backends.cudnn.allow_tf32 is False
        return x.tanh()

@pytest.mark.convert_opsets(18)
@pytest.mark.parametrize("setup", SETUPS)
def test_it(convert_roundtrip, setup):
    exec(setup)
    before = flags()
    convert_roundtrip(Watching(), **X)
    assert flags() == before
"""
OLD_FLAGS = [
    "pass",
    "torch.set_float32_matmul_precision('medium')",
    "torch.backends.disable_global_flags()",
]
NEW_FLAGS = [
    "torch.backends.fp32_precision = 'tf32'",
    "torch.backends.fp32_precision = 'ieee'",
    "torch.backends.cudnn.conv.fp32_precision = 'ieee'",
    "torch.backends.cuda.matmul.fp32_precision = 'tf32'",
    "torch.backends.mkldnn.conv.fp32_precision = 'bf16'",
    "torch.backends.cudnn.allow_tf32 = False",
    *OLD_FLAGS[1:],
]


@pytest.mark.parametrize(
    ("exporter", "setups"),
    [("legacy", OLD_FLAGS), pytest.param("both", NEW_FLAGS, marks=needs_dynamo)],
)
def test_the_reference_is_exact_and_torchs_flags_come_back(project, exporter, setups):
    """The setups add up, so the later ones mix the two sets of flags."""
    project.write(FLAGS.replace("SETUPS", repr(setups)))
    result = project.run(ORT, f"--convert-exporter={exporter}", process=True)
    result.assert_outcomes(passed=len(setups) * (2 if exporter == "both" else 1))


UNITTEST = """
    import unittest
    class Test(unittest.TestCase):
        @pytest.fixture(autouse=True)
        def _check(self, convert_roundtrip):
            self.check = convert_roundtrip
        MARKER
        def test_it(self):
            self.check(MODEL(), **X)
"""
ON_REQUEST = """
    MARKER
    def test_it(request):
        request.getfixturevalue("convert_roundtrip")(MODEL(), **X)
"""
unparametrized = pytest.mark.parametrize("source", [UNITTEST, ON_REQUEST], ids=["unit", "request"])


def written(source, model="Good", marker=""):
    return source.replace("MODEL", model).replace("MARKER", marker)


@unparametrized
def test_an_unparametrized_test_needs_no_option(project, source):
    project.write(written(source).replace("**X", "targets='onnxruntime', **X"))
    result = project.pytester.runpytest_inprocess()
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["*conversions (seed *"])


@unparametrized
def test_an_unparametrized_test_runs_each_opset_even_after_one_fails(project, source):
    project.write(
        written(source, "FromOpset11")
        + """
    class FromOpset11(torch.nn.Module):
        def forward(self, x):
            return x.cumsum(1)
    """
    )
    project.run(ORT, "--opsets=9,11,13").assert_outcomes(failed=1)
    found = {c["opset"]: c["targets"]["onnxruntime"]["status"] for c in project.report["cells"]}
    assert found == {9: "failed", 11: "passed", 13: "passed"}


@needs_dynamo
@unparametrized
def test_an_unparametrized_test_runs_each_exporter(project, warm_dynamo, source):
    project.write(written(source))
    result = project.run(ORT, "--opsets=18", "--convert-exporter=both")
    result.assert_outcomes(passed=1)
    assert {cell["exporter"] for cell in project.report["cells"]} == {"legacy", "dynamo"}


@unparametrized
def test_an_unparametrized_test_obeys_its_markers(project, source):
    project.write(written(source, marker="@pytest.mark.convert_opsets(11, 12)"))
    project.run(ORT).assert_outcomes(passed=1)
    assert [cell["opset"] for cell in project.report["cells"]] == [11, 12]
    project.run(ORT, "--opsets=13").assert_outcomes(skipped=1)


@unparametrized
def test_the_baseline_holds_each_cell_of_an_unparametrized_test(project, source):
    project.write(written(source).replace("Good()", "torch.nn.Linear(4, 4)"))
    options = [ORT, "--opsets=11,13", "--convert-baseline=base.json"]
    project.run(*options, "--convert-update-baseline").assert_outcomes(passed=1)
    assert len(json.loads((project.path / "base.json").read_text())["cells"]) == 2
    assert project.run(*options).ret == pytest.ExitCode.OK
    assert project.report["gate"]["changes"] == []


def test_one_value_cannot_stand_for_several_opsets(project):
    project.write("def test_it(request): assert request.getfixturevalue('convert_opset') == 11")
    project.run(ORT, "--opsets=11").assert_outcomes(passed=1)
    result = project.run(ORT, "--opsets=11,13")
    result.assert_outcomes(failed=1)
    result.stdout.fnmatch_lines(["*`convert_opset` has 2 values in this run*"])


TOML = """
convert_opsets = [11, 13]
convert_device = ["cpu"]
convert_targets = ["onnxruntime"]
convert_exporter = ["legacy"]
convert_repairs = ["gru", "rnn"]
convert_seed = 0
convert_examples = 3
convert_timeout = 90.5
convert_max_input_mb = 8
convert_diagnosis = false
convert_update_baseline = false
convert_zoo = "models_zoo"
"""


@pytest.mark.parametrize("table", ["tool.pytest", "tool.pytest.ini_options"])
def test_options_as_toml_writes_them(project, table):
    if table == "tool.pytest" and pytest.version_tuple < (9,):
        pytest.skip("this pytest reads only ini_options")
    project.pytester.makepyprojecttoml(f"[{table}]{TOML}")
    project.write("def test_it(convert_roundtrip): convert_roundtrip(Good(), X['inputs'])")
    project.run("-W", "error::pytest.PytestWarning").assert_outcomes(passed=2)
    assert project.report["seed"] == 0
    assert [cell["opset"] for cell in project.report["cells"]] == [11, 13]
    assert project.report["cells"][0]["targets"]["onnxruntime"]["examples"] == 3


def test_numpys_numbers_reach_the_report_and_the_baseline(project):
    project.write(
        """
        import numpy as np
        @pytest.mark.convert_opsets(np.int64(11), np.arange(12, 13), max=np.int32(12))
        @pytest.mark.convert_xfail("frozen", opsets=np.arange(11, 13))
        def test_it(convert_roundtrip):
            shape = ("batch", np.int64(4), torch.tensor(2))
            convert_roundtrip(
                Frozen(),
                inputs={"x": Input(shape, low=np.float32(-1), high=np.int8(2))},
                dims={"batch": np.array([1, 6])},
                example={"batch": np.uint8(3)},
                examples=np.int64(6),
                atol=np.float32(1e-4),
                rtol={"0": np.float16(1e-3)},
                settings={"onnxruntime": {"threads": np.int64(1)}},
            )
        """
    )
    options = [ORT, "--convert-baseline=base.json", "--convert-keep=kept"]
    project.run(*options, "--convert-update-baseline").assert_outcomes(xfailed=2)
    assert project.report["cells"][0]["example"] == {"batch": 3}
    assert project.run(*options).ret == pytest.ExitCode.OK


def test_a_torch_size_is_a_shape_and_a_range(ort):
    inputs = {"input": Input(torch.Size([2, 4]), low=torch.tensor(0.5))}
    assert ort(torch.nn.Tanh(), inputs=inputs, examples=2).stage is None
    dims = {"a": torch.Size([2, 4]), "b": Dim(np.uint8(250), np.uint8(255), np.uint8(5))}
    outcome = ort(torch.nn.Tanh(), inputs={"input": ("a", "b")}, dims=dims, examples=8)
    assert outcome.covered.ranges == {"a": (2, 4), "b": (250, 255)}


def test_opsets_end_where_the_installed_torch_does(project):
    project.write(
        """
        @pytest.mark.convert_opsets(min=11)
        def test_it(convert_opset): pass
        """
    )
    project.run(f"--opsets=20-{ONNX_MAX_OPSET}").assert_outcomes(passed=ONNX_MAX_OPSET - 19)
    result = project.run(f"--opsets={ONNX_MAX_OPSET + 1}")
    result.stderr.fnmatch_lines([f"*torch exports 7 to {ONNX_MAX_OPSET}"])
