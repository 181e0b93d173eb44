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


def test_small_amounts_are_tried_between_wide_bounds(ort):
    model = Lambda(lambda x: (x.floor() if exporting() else x).log1p())
    outcome = ort(model, inputs={"x": Input(("n", 4), low=1, high=1e9)})
    assert outcome.stage is Stage.VALUES


def test_an_id_that_the_model_clamps_may_be_padding(ort):
    def forward(self, ids):
        return self.table(ids.clamp(min=0)) * (1 if exporting() else (ids >= 0)[..., None])

    model = Lambda(forward, table=torch.nn.Embedding(100, 4))
    assert ort(model, args=(torch.ones(1, 6).long(),), input_names=["ids"]).stage is Stage.VALUES


def test_each_of_a_list_of_resolutions_is_tried(ort):
    cameras = {(240, 320), (480, 640), (720, 1280)}
    outcome = ort(
        Lambda(lambda x: x * 2 if x.shape[0] < 700 else x + 0),
        inputs={"x": ("h", "w")},
        dims={"h": (240, 1080), "w": (320, 1920)},
        assume=lambda sizes: (sizes["h"], sizes["w"]) in cameras,
    )
    assert outcome.sizes == {"h": 720, "w": 1280}


def test_frames_of_zeros_are_tried_among_real_ones(ort):
    def mean_of_real_frames(x):
        real = x.abs().sum(-1, keepdim=True).sign()
        return x.sum(1) / (x.shape[1] if exporting() else real.sum(1).clamp(min=1))

    outcome = ort(Lambda(mean_of_real_frames), inputs={"x": (2, "frames", 80)})
    assert "padded with zeros" in outcome.values


def test_the_size_that_the_models_code_compares_with_is_tried(ort):
    model = Lambda(lambda x: x + 0 if x.shape[0] == 518 and x.shape[1] == 518 else x * 2)
    outcome = ort(model, inputs={"x": ("h", "w")}, dims={"h": (100, 700), "w": (100, 700)})
    assert outcome.sizes == {"h": 518, "w": 518}


def test_a_leading_id_with_a_small_table_does_not_narrow_the_tokens(ort):
    def forward(self, ids):
        tokens = ids[:, 1:].clamp(max=500) if exporting() else ids[:, 1:]
        return self.words(tokens).sum(1) + self.languages(ids[:, 0])

    model = Lambda(forward, words=torch.nn.Embedding(1000, 4), languages=torch.nn.Embedding(4, 4))
    axes = {"ids": {1: "n"}}
    outcome = ort(model, args=(torch.ones(1, 8).long(),), input_names=["ids"], dynamic_axes=axes)
    assert outcome.stage is Stage.VALUES


@pytest.mark.parametrize("seed", range(3))
def test_a_scale_is_also_tried_at_the_largest_sizes(ort, seed):
    model = Lambda(lambda x: x * 2 if len(x) > 20 and x.abs().max() < 0.01 and x.all() else x + 0)
    assert "1e-" in ort(model, {"seed": seed}, inputs={"x": ("n", 8)}).values
