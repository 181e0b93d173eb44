"""The recurrent family, and one decoder step with a key-value cache."""

import itertools

import torch
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from pytest_convert import Input


class Recurrent(torch.nn.Module):
    def __init__(self, kind, directions, layers):
        super().__init__()
        self.rnn = getattr(torch.nn, kind)(3, 4, layers, bidirectional=directions == 2)

    def forward(self, x, state=None, lengths=None):
        if lengths is None:
            return self.rnn(x, state)
        steps, last = self.rnn(pack_padded_sequence(x, lengths), state)
        return pad_packed_sequence(steps, total_length=x.shape[0])[0], last


FAMILY = list(
    itertools.product(["RNN", "GRU", "LSTM"], [1, 2], [1, 2], [False, True], [False, True])
)


def member(kind, directions, layers, state, lengths):
    inputs = {"x": ("seq", "batch", 3)}
    if state:
        shape = (directions * layers, "batch", 4)
        inputs["state"] = (shape, shape) if kind == "LSTM" else shape
    if lengths:
        inputs["lengths"] = Input.lengths("batch", max="seq", sorted=True)
    arguments = {"inputs": inputs, "dims": {"seq": (1, 12), "batch": (1, 4)}, "examples": 16}
    return Recurrent(kind, directions, layers), arguments


class DecoderStep(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv, self.out = torch.nn.Linear(8, 24), torch.nn.Linear(8, 8)

    def forward(self, x, cache, mask):
        q, k, v = (t.unflatten(2, (2, 4)).transpose(1, 2) for t in self.qkv(x).split(8, dim=2))
        k, v = torch.cat([cache[0], k], dim=2), torch.cat([cache[1], v], dim=2)
        scores = (q @ k.transpose(2, 3) / 2).masked_fill(mask[:, None, None] == 0, -1e9)
        return self.out((scores.softmax(-1) @ v).transpose(1, 2).flatten(2)), (k, v)


PAST = ("batch", 2, "past", 4)
DECODER = {
    "inputs": {
        "x": ("batch", "seq", 8),
        "cache": (PAST, PAST),
        "mask": Input.mask(("batch", "past+seq")),
    },
    "dims": {"batch": (1, 4), "seq": (1, 4), "past": (0, 32)},
}
