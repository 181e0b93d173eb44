import torch

X = {"inputs": {"x": ("seq", "batch", 4)}, "dims": {"seq": (1, 4), "batch": (1, 3)}, "examples": 3}


def built(layer, *arguments):
    torch.manual_seed(0)
    return layer(*arguments)


def test_named(convert_roundtrip):
    convert_roundtrip(built(torch.nn.GRU, 4, 3), repairs=["gru"], **X)


def test_auto(convert_roundtrip):
    convert_roundtrip(built(torch.nn.RNN, 4, 3), repairs="auto", **X)


def test_spare(convert_roundtrip):
    convert_roundtrip(built(torch.nn.Linear, 4, 3), repairs=["dynamic-shapes"], **X)
