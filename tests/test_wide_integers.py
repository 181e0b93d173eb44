"""Inputs that span all of int64 or uint64."""

import numpy as np
import pytest

from pytest_convert import Input
from pytest_convert.core.results import Status
from pytest_convert.spec import values
from pytest_convert.spec.tensor import Tensor
from tests.engine import Lambda
from tests.verdicts.kit import graph

FULL = [("uint64", 0, 2**64 - 1), ("int64", -(2**63), 2**63 - 1)]
DRAWS = [*range(14), values.banded_draw(0), values.padded_draw(0), values.landmark_draw(7)]


@pytest.mark.parametrize(("dtype", "low", "high"), [*FULL, ("uint64", 2**63 - 3, 2**63 + 3)])
def test_every_style_stays_within_the_bounds_and_the_ends_are_exact(dtype, low, high):
    tensor = Tensor.declared("x", Input(("n",), dtype=dtype, low=low, high=high))
    seen = set()
    for draw in DRAWS:
        seen.update(values.generate(tensor, {"n": 99}, draw, 0, np.random.default_rng(0)).tolist())
    assert sorted(seen)[:2] == [low, low + 1]
    assert sorted(seen)[-2:] == [high - 1, high]


@pytest.mark.parametrize(("dtype", "low", "high"), FULL)
@pytest.mark.parametrize(
    ("body", "status"),
    [("y = Identity(x)", Status.PASSED), ("d = Cast<to=11>(x) y = CastLike(d, x)", Status.FAILED)],
)
def test_the_last_bits_are_checked(ort, tmp_path, dtype, low, high, body, status):
    path = graph(tmp_path / "m.onnx", f"g ({dtype}[n] x) => ({dtype}[n] y) {{ {body} }}", 15)
    inputs = {"x": Input(("n",), dtype=dtype, low=low, high=high)}
    assert ort(path, inputs=inputs, reference=Lambda(lambda x: x), examples=20).status is status
