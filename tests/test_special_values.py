"""Values that random draws would miss, though the declaration allows them."""

import pytest
import torch

from pytest_convert import Input, Stage
from tests.engine import Lambda

exporting = torch.onnx.is_in_onnx_export
TOKENS = {"ids": Input((1, "n"), "int64", low=0, high=32063)}


def dropped(ids):
    return ids * 1.0 if exporting() else torch.where(ids == 32000, -1, ids) * 1.0


def added(ids):
    return torch.where(ids == 32000, -1, ids) * 1.0 if exporting() else ids * 1.0


def off_by_one(ids):
    return ids * (ids > 32000 if exporting() else ids >= 32000) + ids


@pytest.mark.parametrize("function", [dropped, added, off_by_one])
def test_a_number_that_either_side_compares_with_is_tried(ort, function):
    outcome = ort(Lambda(function), inputs=TOKENS)
    assert outcome.stage is Stage.VALUES
    assert "32000" in outcome.values


def test_a_number_outside_the_bounds_is_not(ort):
    tokens = {"ids": Input((1, "n"), "int64", low=0, high=31999)}
    assert ort(Lambda(added), inputs=tokens).stage is None


def normalized(x):
    return x / (x.square().mean() + (1e-7 if exporting() else 1e-12)).sqrt()


def test_quiet_audio_is_tried_within_its_bounds(ort):
    outcome = ort(Lambda(normalized), inputs={"x": Input((8000,), low=-1, high=1)})
    assert outcome.stage is Stage.VALUES
    assert "at most 1e-04" in outcome.values


def test_bounds_that_exclude_zero_keep_it_loud(ort):
    assert ort(Lambda(normalized), inputs={"x": Input((8000,), low=0.5, high=1)}).stage is None
