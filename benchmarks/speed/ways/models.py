"""Text models that nothing was tuned to. `SPEED_SIZE` picks the small ones or the large ones."""

import os

import torch
from torch import nn

IS_LARGE = os.environ["SPEED_SIZE"] == "large"
COUNT = int(os.environ["SPEED_COUNT"])
VOCABULARY = 30522


class Small(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.convolution = nn.Embedding(VOCABULARY, 64), nn.Conv1d(64, 64, 3, 1, 1)
        self.norm, self.head = nn.LayerNorm(64), nn.Linear(64, 64)

    def forward(self, ids):
        mixed = self.convolution(self.embedding(ids).transpose(1, 2)).transpose(1, 2)
        return self.head(self.norm(mixed.relu()))


class Large(nn.Module):
    def __init__(self):
        import transformers

        super().__init__()
        self.inner = transformers.AutoModel.from_pretrained("distilbert/distilbert-base-uncased")

    def forward(self, ids):
        return self.inner(input_ids=ids)[0]


class Streamer(nn.Module):
    def __init__(self):
        super().__init__()
        self.cell = nn.GRUCell(40, 128)

    def forward(self, frame, h0):
        hn = self.cell(frame, h0)
        return torch.sigmoid(hn.mean(1)), hn


def encoder():
    return (Large() if IS_LARGE else Small()).eval()
