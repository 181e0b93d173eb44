"""Planted faults fail at the right target and stage."""

import pytest
import torch

from models_zoo import bilstm
from models_zoo.dense import THREE_OUTPUTS
from pytest_convert import Stage, Status, Tool
from tests import faults
from tests.engine import Lambda

PLANTED = {
    faults.wrong_weight: Stage.VALUES,
    faults.swapped_outputs: Stage.VALUES,
    faults.dropped_output: Stage.SHAPE,
    faults.frozen_batch: Stage.RUN,
}
QUICK = {"diagnosis": False}


@pytest.mark.parametrize("damage", PLANTED)
def test_a_fault_in_the_export_fails_both_targets(check, monkeypatch, damage):
    faults.in_export(monkeypatch, damage)
    result = check(THREE_OUTPUTS.model, QUICK, **THREE_OUTPUTS.arguments)
    assert [outcome.stage for outcome in result.targets.values()] == [PLANTED[damage]] * 2


@pytest.mark.parametrize("damage", PLANTED)
def test_a_fault_in_the_conversion_fails_paddle_alone(check, monkeypatch, damage):
    faults.in_conversion(monkeypatch, damage)
    result = check(THREE_OUTPUTS.model, QUICK, **THREE_OUTPUTS.arguments)
    assert [outcome.stage for outcome in result.targets.values()] == [None, PLANTED[damage]]


class FrozenTagger(bilstm.Tagger):
    def forward(self, tokens, lengths):
        state = torch.zeros(2, len(tokens), bilstm.HIDDEN)
        return self.head(self.lstm(self.embedding(tokens), (state, state))[0])


def test_a_bilstm_state_frozen_at_batch_one_shrinks_to_batch_two(ort, monkeypatch):
    def freeze(model):
        # torch 2.13 broadcasts a constant state over the batch; the user's version did not.
        lstm = next(node for node in model.graph if node.op_type == "LSTM")
        for index in (5, 6):
            lstm.replace_input_with(index, lstm.inputs[index].producer().inputs[0])

    faults.in_export(monkeypatch, freeze)
    outcome = ort(FrozenTagger(), opset=11, example={"batch": 1}, **bilstm.arguments(True))
    assert (outcome.stage, outcome.sizes) == (Stage.RUN, {"batch": 2, "seq": 1})
    assert (outcome.tool, outcome.node.op, outcome.pattern) == (
        Tool.EXPORTER,
        "LSTM",
        "every batch but 1",
    )


class RepeatedState(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = torch.nn.LSTM(8, 6, batch_first=True, bidirectional=True)
        self.initial = torch.nn.Parameter(torch.randn(2, 1, 6))

    def forward(self, x):
        state = self.initial.repeat(1, len(x), 1)
        return self.lstm(x, (state, state))[0]


def test_a_bilstm_that_freezes_its_own_state_at_batch_one(ort):
    outcome = ort(
        RepeatedState(), opset=11, inputs={"x": ("batch", "seq", 8)}, example={"batch": 1}
    )
    assert (outcome.stage, outcome.sizes) == (Stage.RUN, {"batch": 2, "seq": 1})
    assert outcome.frozen.dims == ("batch",)
    assert "len(x)" in outcome.frozen.code


def test_padding_that_only_pytorch_trims_is_a_difference(ort):
    def encode(self, x, lengths):
        packed = torch.nn.utils.rnn.pack_padded_sequence(x, lengths)
        return torch.nn.utils.rnn.pad_packed_sequence(self.rnn(packed)[0])[0]

    lengths = bilstm.arguments(True)["inputs"]["lengths"]
    inputs = {"x": ("seq", "batch", 2), "lengths": lengths}
    assert ort(Lambda(encode, rnn=torch.nn.GRU(2, 2)), inputs=inputs).stage is Stage.SHAPE


def test_an_op_that_torch_cannot_export_fails_every_target_quietly(check, capfd):
    result = check(Lambda(lambda x: x.sort().values), opset=9, inputs={"x": ("n",)})
    assert [(o.status, o.stage) for o in result.targets.values()] == [
        (Status.FAILED, Stage.EXPORT)
    ] * 2
    assert "Sort" in result.targets["paddle"].cause
    assert capfd.readouterr() == ("", "")


def test_an_opset_above_x2paddles_is_recorded(paddle):
    outcome = paddle(torch.nn.Tanh(), opset=17, inputs={"x": ("n",)}, examples=2)
    assert outcome.notes == ("X2Paddle read opset 17 as 15",)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_frozen_torchscript_module(ort):
    layers = torch.nn.Sequential(torch.nn.Conv1d(3, 4, 3), torch.nn.BatchNorm1d(4)).eval()
    frozen = torch.jit.freeze(torch.jit.script(layers))
    assert ort(frozen, inputs={"x": ("n", 3, 8)}, examples=4).message is None
