"""A bidirectional GRU. X2Paddle cannot convert GRU, and its user could not retrain."""

from __future__ import annotations

from torch import nn

from pytest_convert import KnownFailure, ZooModel

SEQUENCE = {"input": ("seq", "batch", 10)}
STATE = {"hx": (2, "batch", 20)}

ZOO = [
    ZooModel(
        name,
        lambda: nn.GRU(10, 20, bidirectional=True),
        {
            "inputs": inputs,
            "dims": {"seq": (1, 64), "batch": (1, 16)},
            "output_names": ["output", "h_n"],
            "repairs": ["gru"],
        },
        stock_failures=[KnownFailure("X2Paddle has no GRU", target="paddle", stage="convert")],
    )
    for name, inputs in {"bigru": SEQUENCE, "bigru_h0": SEQUENCE | STATE}.items()
]
