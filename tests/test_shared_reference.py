"""A test's reference is computed once for all its opsets, but only if its model is the same."""

import pytest

from tests.conftest import ORT

MODELS = """
from pytest_convert import ZooModel
LARGEST = []

class Counted(torch.nn.Module):
    def __init__(self, factor=1):
        super().__init__()
        self.factor = factor

    def forward(self, x):
        if len(x) == 6:
            LARGEST.append(1)
            return x * self.factor
        return x * 1

"""


@pytest.mark.parametrize(
    "test",
    [
        "def test(convert_roundtrip, tmp_path): convert_roundtrip(Counted(), **X)",
        "@pytest.mark.parametrize('n', [1])\n"
        "def test(convert_roundtrip, n): convert_roundtrip(Counted(n), **X)",
        "def test(convert_roundtrip, request): convert_roundtrip(ZooModel('it', Counted, X))",
    ],
    ids=["tmp_path", "parametrized", "zoo"],
)
def test_a_further_opset_does_not_run_the_model_again(project, test):
    project.write(f"{MODELS}\n{test}\ndef teardown_function(): print('runs:', len(LARGEST))")
    result = project.run(ORT, "--opsets=11,13", "-s")
    result.assert_outcomes(passed=2)
    first, second = (int(line.split()[-1]) for line in result.outlines if "runs:" in line)
    assert first == second > 0


@pytest.mark.parametrize(
    "test",
    [
        "def test(convert_roundtrip, convert_opset):\n"
        "    convert_roundtrip(Counted(convert_opset - 10), **X)",
        "def test(convert_roundtrip, request):\n"
        "    it = ZooModel('it', Counted, X)\n"
        "    it.model.factor = request.getfixturevalue('convert_opset') - 10\n"
        "    convert_roundtrip(it)",
        "def test(convert_roundtrip, request):\n"
        "    factor = request.getfixturevalue('convert_opset') - 10\n"
        "    convert_roundtrip(ZooModel('it', lambda: Counted(factor), X))",
        "@pytest.mark.parametrize('n', [\n"
        "    pytest.param(n - 10, id=f'opset{n}', marks=pytest.mark.convert_opsets(n))\n"
        "    for n in (11, 13)])\n"
        "def test(convert_roundtrip, n): convert_roundtrip(Counted(n), **X)",
    ],
    ids=["opset", "changed", "built", "named"],
)
def test_a_model_that_differs_by_opset_gets_its_own_reference(project, test):
    """At opset 13 it takes a branch that its trace lacks."""
    project.write(f"{MODELS}\n{test}")
    project.run(ORT, "--opsets=11,13", "--convert-diagnosis=off")
    assert project.statuses == [{"onnxruntime": "passed"}, {"onnxruntime": "failed"}]
