"""A file whose outputs cannot be compared is told so."""

import pytest

from pytest_convert.core.errors import UsageError
from tests.engine import Lambda
from tests.verdicts.kit import graph


@pytest.mark.parametrize("reference", [None, Lambda(lambda x: x)])
@pytest.mark.parametrize(
    ("output", "node", "cause"),
    [
        ("seq(float[1,2])", "SplitToSequence(x)", "is a sequence"),
        ("string[n,2]", "Cast<to=8>(x)", "holds strings"),
    ],
)
def test_an_output_that_is_no_tensor_of_numbers(ort, tmp_path, reference, output, node, cause):
    path = graph(tmp_path / "m.onnx", f"g (float[n,2] x) => ({output} y) {{ y = {node} }}")
    with pytest.raises(UsageError, match=f"output 'y' {cause}"):
        ort(path, reference=reference)


def test_an_output_that_is_a_sequence_of_maps(ort, tmp_path):
    text = """g (float[n,2] x) => (seq(map(int64, float)) y) {
        y = ai.onnx.ml.ZipMap<classlabels_int64s=[0, 1]>(x)
    }"""
    with pytest.raises(UsageError, match=r"a type that cannot be checked \(Map"):
        ort(graph(tmp_path / "m.onnx", text))
