"""The model is exported and run in the state in which it came, and is handed back in it."""

import collections
import types

import numpy as np
import pytest
import torch
from torch import nn

from pytest_convert import Input, UsageError
from pytest_convert.reference import state
from tests.verdicts.kit import ORT, Model, export, exporting, fails

ROWS = {"inputs": {"x": ("n", 4)}, "examples": 8, **ORT}


def in_a_list(self, x):
    self.history.append(x.mean())
    return x + sum(self.history)


def in_a_dict(self, x):
    return x - self.memory.setdefault("first", x.mean())


def in_a_helper(self, x):
    self.stream.offset += 1
    return x + self.stream.offset


def in_an_array(self, x):
    self.counts[0] += 1
    return x * float(self.counts[0])


def behind_data(self, x):
    self.layer.bias.data += 0.1
    return self.layer(x)


def after_a_warm_up(self, x):
    self.step += 1
    return x * (2 if self.step > 5 else 1)


def after_a_long_input(self, x):
    if x.shape[0] > self.longest:
        self.longest = x.shape[0]
    return x / self.longest


CARRIERS = {
    "history": lambda: Model(in_a_list, history=[]),
    "memory.first": lambda: Model(in_a_dict, memory={}),
    "stream.offset": lambda: Model(in_a_helper, stream=types.SimpleNamespace(offset=0)),
    "counts": lambda: Model(in_an_array, counts=np.zeros(1)),
    "layer.bias": lambda: Model(behind_data, layer=nn.Linear(4, 4)),
    "step": lambda: Model(after_a_warm_up, step=0),
    "longest": lambda: Model(after_a_long_input, longest=16),
}


@pytest.mark.parametrize("name", CARRIERS)
def test_carried_state_is_named_and_the_counter_beside_it_is_not(convert_roundtrip, name):
    def counted(self, x):
        self.calls += 1
        return self.inner(x)

    with pytest.raises(UsageError, match=f"carries state in `inner.{name}`\\."):
        convert_roundtrip(Model(counted, inner=CARRIERS[name](), calls=0), **ROWS)


def test_carried_state_in_a_files_reference(convert_onnx, tmp_path):
    path = export(CARRIERS["history"](), torch.randn(2, 4), tmp_path / "m.onnx")
    with pytest.raises(UsageError, match="`history`"):
        convert_onnx(path, reference=CARRIERS["history"](), **ORT)


def test_carried_state_in_a_scripted_model(convert_roundtrip):
    class Running(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(4))

        def forward(self, x):
            self.total = self.total + x.sum(0)
            return x + self.total

    model = torch.jit.script(Running())
    with pytest.raises(UsageError, match="`total`"):
        convert_roundtrip(model, **ROWS)
    assert not model.total.any()


def test_caches_and_counters_pass_and_are_left_as_they_came(convert_roundtrip):
    def forward(self, x):
        self.calls += 1
        self.seen.append(x)
        self.last = x
        if "ramp" not in self.tables:
            self.tables["ramp"] = torch.arange(4).to(x.dtype)
        return self.layer(x) + self.tables["ramp"]

    model = Model(forward, layer=nn.Linear(4, 4), seen=collections.deque(), tables={})
    model.register_buffer("calls", calls := torch.zeros(()))
    convert_roundtrip(model, **ROWS)
    assert model.calls is calls
    assert calls == 0
    assert not model.seen
    assert not model.tables
    assert not hasattr(model, "last")


def test_a_cache_that_the_class_holds(convert_roundtrip):
    class Ramp(nn.Module):
        ramps = {}

        def forward(self, x):
            if "last" not in self.ramps or len(self.ramps["last"]) != len(x):
                self.ramps["last"] = torch.arange(x.shape[0])[:, None]
            return x + self.ramps["last"]

    convert_roundtrip(Ramp(), **ROWS)
    assert not Ramp.ramps


def test_a_cache_that_came_filled_is_exported_filled(convert_roundtrip):
    def forward(self, x):
        if len(self.rows) != len(x):
            self.rows = torch.arange(x.shape[0])[:, None]
        return x + self.rows

    model = Model(forward, rows=torch.arange(2)[:, None])
    with fails():
        convert_roundtrip(model, example={"n": 2}, **ROWS)


def test_a_weight_that_the_export_changes(convert_roundtrip):
    def forward(self, x):
        if exporting():
            self.layer.weight.data.mul_(2)
        return self.layer(x)

    model = Model(forward, layer=nn.Linear(4, 1 << 17))
    before = model.layer.weight.clone()
    with fails():
        convert_roundtrip(model, **ROWS)
    assert torch.equal(model.layer.weight, before)


def test_what_eval_does_is_undone(convert_roundtrip):
    class Merging(nn.Linear):
        def train(self, mode=True):
            if self.training and not mode:
                self.weight.data += 1
            return super().train(mode)

    model = Merging(4, 4)
    before = model.weight.clone()
    convert_roundtrip(model, **ROWS)
    assert model.training
    assert torch.equal(model.weight, before)


def test_a_parameter_that_was_too_large_to_copy(convert_roundtrip, monkeypatch):
    monkeypatch.setattr(state, "_COPIED_PARAMETER_BYTES", 0)
    ids = {"ids": Input(("n",), "int64", 0, 9)}
    convert_roundtrip(nn.Embedding(10, 4), inputs=ids, **ORT)
    with pytest.raises(UsageError, match="writes to its parameter `weight`"):
        convert_roundtrip(nn.Embedding(10, 4, max_norm=0.1), inputs=ids, **ORT)


def test_lazy_layers_must_be_run_first(convert_roundtrip):
    with pytest.raises(UsageError, match="call it once first"):
        convert_roundtrip(nn.LazyLinear(2), **ROWS)


def test_a_running_peak_is_carried_state(convert_roundtrip):
    def forward(self, x):
        self.peak = torch.maximum(self.peak, x.abs().max())
        return x / self.peak

    with pytest.raises(UsageError, match="carries state in `peak`"):
        convert_roundtrip(Model(forward, peak=torch.tensor(50.0)), inputs={"x": ("n", 4)}, **ORT)
