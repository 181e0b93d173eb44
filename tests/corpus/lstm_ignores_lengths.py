"""The LSTM mapper drops sequence_lens, so the padded steps are run as well and leak into the
mean.
"""

import torch

OPSET = 11
INPUTS = {
    "x": {"shape": ("length", 1, 3)},
    "lengths": {"shape": (1,), "dtype": "int64", "low": 1, "high": "length"},
}
DIMS = {"length": (1, 24)}
EXAMPLE = {"length": 6}


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = torch.nn.LSTM(3, 4)

    def forward(self, x, lengths):
        packed = torch.nn.utils.rnn.pack_padded_sequence(x, lengths)
        steps, _ = torch.nn.utils.rnn.pad_packed_sequence(self.lstm(packed)[0])
        return steps.sum(dim=0) / lengths.float()


def build():
    return Model()
