import torch

X = {"inputs": {"x": ("batch", 4)}, "dims": {"batch": (1, 3)}, "examples": 3}


class Frozen(torch.nn.Module):
    def forward(self, x):
        return x.reshape(int(x.shape[0]), -1).tanh()


def test_good(convert_roundtrip):
    convert_roundtrip(torch.nn.Tanh(), **X)


def test_frozen(convert_roundtrip):
    convert_roundtrip(Frozen(), **X)
