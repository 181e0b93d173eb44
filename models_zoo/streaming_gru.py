"""A GRU that hears a stream in chunks, as a voice detector does, and hands its state on."""

from __future__ import annotations

import torch
from torch import nn

from pytest_convert import KnownFailure, ZooModel


class StreamingGRU(nn.Module):
    def __init__(self, features: int = 40, hidden: int = 64) -> None:
        super().__init__()
        self.gru = nn.GRU(features, hidden, num_layers=2, batch_first=True)
        self.head = nn.Linear(hidden, 1)

    def forward(self, chunk: torch.Tensor, h0: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        heard, hn = self.gru(chunk, h0)
        return self.head(heard).sigmoid(), hn


STREAMING_GRU = ZooModel(
    "streaming_gru",
    StreamingGRU,
    {
        "inputs": {"chunk": ("batch", "frames", 40), "h0": (2, "batch", 64)},
        "dims": {"batch": (1, 4), "frames": (1, 8)},
        "output_names": ["speech", "hn"],
        "carry": {"h0": "hn"},
        "steps": 64,
        "repairs": ["gru"],
    },
    stock_failures=[KnownFailure("X2Paddle has no GRU", target="paddle", stage="convert")],
)
