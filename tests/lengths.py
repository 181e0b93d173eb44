"""Models that take the lengths of a padded batch, and want them on different devices."""

import torch
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from pytest_convert import Input

SEARCH = {"dims": {"batch": (1, 4), "seq": (1, 6)}, "examples": 4}
DECLARED = {
    "inputs": {"x": ("batch", "seq", 4), "lengths": Input.lengths("batch", "seq", sorted=True)},
    **SEARCH,
}


class Packs(torch.nn.Module):
    """Its lengths must be on the CPU."""

    def __init__(self):
        super().__init__()
        self.rnn = torch.nn.GRU(4, 3, batch_first=True)

    def forward(self, x, lengths):
        states, _ = self.rnn(pack_padded_sequence(x, lengths, batch_first=True))
        return pad_packed_sequence(states, batch_first=True, total_length=x.shape[1])[0]


class Masks(torch.nn.Module):
    """Its lengths must be where its weights are."""

    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(4, 3)

    def forward(self, x, lengths):
        mask = torch.arange(x.shape[1], device=x.device) < lengths[:, None]
        return self.linear(x) * mask[..., None]


class Both(torch.nn.Module):
    """It has lengths of each kind."""

    def __init__(self):
        super().__init__()
        self.packs, self.masks = Packs(), Masks()

    def forward(self, x, kept, lengths):
        return self.masks(x, kept) + self.packs(x, lengths)
