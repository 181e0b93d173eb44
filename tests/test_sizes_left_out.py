"""The range that a dim gets when `dims` leaves it out."""

import pytest
import torch
from torch import nn

from pytest_convert import Input, UsageError
from pytest_convert.core.results import Status
from tests.engine import Lambda
from tests.verdicts.kit import exporting, graph


def script(*shape, **axes):
    dynamic = {"x": {axis: name for name, axis in axes.items()}}
    return {"args": (torch.randn(shape),), "input_names": ["x"], "dynamic_axes": dynamic}


def positions(length):
    return Lambda(
        lambda self, x: x + self.table(torch.arange(x.shape[1])), table=nn.Embedding(length, 2)
    )


def cnn():
    return nn.Sequential(nn.Conv2d(3, 2, 7, 2), nn.Conv2d(2, 2, 3, 2))


def test_it_runs_from_the_smallest_image_to_well_past_the_example(ort):
    outcome = ort(cnn(), **script(1, 3, 40, 48, h=2, w=3), examples=12)
    assert outcome.status is Status.PASSED
    assert outcome.covered.ranges == {"h": (11, 160), "w": (11, 192)}
    assert "dim 'h' was given 11 to 160" in outcome.notes


def test_an_example_is_found_where_the_small_one_is_rejected(ort):
    outcome = ort(cnn(), inputs={"input": ("b", 3, "h", "w")}, examples=12)
    assert outcome.status is Status.PASSED
    assert outcome.covered.ranges["h"][0] == 11
    assert outcome.covered.ranges["b"] == (1, 32)


@pytest.mark.parametrize(("example", "length"), [(5, 12), (20, 50), (50, 50)])
def test_it_stops_at_the_end_of_a_position_table(ort, example, length):
    outcome = ort(positions(length), **script(2, example, 2, seq=1), examples=8)
    assert outcome.status is Status.PASSED
    assert outcome.covered.ranges == {"seq": (1, length)}


@pytest.mark.parametrize(("example", "step"), [(16, 8), (8, 8), (640, 320)])
def test_it_keeps_to_multiples(ort, example, step):
    model = Lambda(lambda x: x.reshape(2, -1, step).tanh())
    outcome = ort(model, **script(2, example, n=1), examples=8)
    assert outcome.status is Status.PASSED
    assert outcome.covered.ranges == {"n": (step, 4 * example)}


def test_a_smallest_size_in_the_hundreds_is_found(ort):
    outcome = ort(nn.Conv1d(1, 1, 400, 160), **script(1, 1, 1600, n=2), examples=4)
    assert outcome.covered.ranges == {"n": (400, 6400)}


def test_dims_that_share_a_table_give_no_false_alarm(ort):
    model = Lambda(lambda self, a, b: self.inner(torch.cat([a, b], 1)), inner=positions(20))
    outcome = ort(model, inputs={"a": (1, "past", 2), "b": (1, "new", 2)}, examples=30)
    assert outcome.status is Status.PASSED
    assert any("PyTorch rejects some sizes" in note for note in outcome.notes)


def test_a_declared_size_that_pytorch_rejects_is_still_a_mistake(ort):
    with pytest.raises(UsageError, match="PyTorch itself rejects"):
        ort(positions(20), inputs={"x": ("b", "seq", 2)}, dims={"seq": (1, 21)})


@pytest.mark.parametrize("wrong", [lambda n: n > 90, lambda n: n == 11], ids=["long", "shortest"])
def test_a_size_at_which_only_the_export_is_wrong_is_found(ort, wrong):
    def forward(self, x):
        y = self.conv(x)
        return y + wrong(x.shape[2]) if exporting() else y

    outcome = ort(Lambda(forward, conv=nn.Conv1d(1, 1, 11)), **script(1, 1, 40, n=2), examples=4)
    assert outcome.status is Status.FAILED
    assert wrong(outcome.sizes["n"])


def test_a_frozen_dim_is_found_in_a_module_and_in_a_file(ort, tmp_path):
    model = Lambda(lambda x: x.reshape(int(x.shape[0]), 4).tanh())
    assert ort(model, **script(40, 4, n=0), examples=4).status is Status.FAILED
    text = "g (float[n,4] x) => (float[m,8] y) <int64[2] to = {-1, 8}> { y = Reshape(x, to) }"
    with pytest.raises(UsageError, match="itself rejects"):
        ort(graph(tmp_path / "m.onnx", text))


def test_it_stays_within_the_memory_limit(check):
    given = script(1, 128, 128, b=0, h=1, w=2)
    result = check(nn.Tanh(), {"memory": 1 << 20}, targets="onnxruntime", examples=12, **given)
    outcome = result.targets["onnxruntime"]
    assert outcome.status is Status.PASSED
    assert outcome.covered.ranges["h"] == (1, 512)
    assert max(b * h * w * 4 for b, h, w, *_ in outcome.tried) <= 1 << 20


def test_a_heavy_model_reaches_twice_its_example(ort):
    model = Lambda(lambda x: (x @ x.transpose(1, 2)).softmax(-1).amax(-1))
    outcome = ort(model, **script(1, 1024, 256, n=1), examples=3, atol=1e-2)
    assert outcome.covered.ranges == {"n": (1, 2048)}


def test_assume_does_not_narrow_it(ort):
    inputs = {"input": Input(("n", 2))}
    outcome = ort(nn.Tanh(), inputs=inputs, assume=lambda sizes: sizes["n"] in (2, 3, 29))
    assert outcome.covered.ranges == {"n": (2, 29)}


def test_a_fault_beside_sizes_that_pytorch_rejects_is_shrunk(ort):
    def forward(self, a, b):
        y = self.inner(torch.cat([a, b], 1))
        return y + (y.shape[1] > 17) if exporting() else y

    model = Lambda(forward, inner=positions(20))
    outcome = ort(model, inputs={"a": (1, "past", 2), "b": (1, "new", 2)})
    assert outcome.status is Status.FAILED
    assert sum(outcome.sizes.values()) == 18
