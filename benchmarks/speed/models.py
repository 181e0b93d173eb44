"""The cells that the plugin and both scripts check. `SPEED_SET` picks them."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import nn

from models_zoo.carn import CarnM
from models_zoo.dense import Dense


@dataclass(frozen=True)
class Workload:
    build: Callable[[], nn.Module]
    shape: tuple[int | str, ...]
    dims: dict[str, tuple[int, int]]
    opsets: tuple[int, ...] = (9, 11, 12)
    vocabulary: int = 0
    """Above 0, the input is token ids."""


class Fixed(nn.Module):
    """A model with its other arguments fixed, and its first output alone."""

    def __init__(self, inner: nn.Module, *rest: object) -> None:
        super().__init__()
        self.inner, self.rest = inner, rest

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        output = self.inner(x, *self.rest)
        return output if torch.is_tensor(output) else output[0]


def cnn() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(3, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 16, 3, 2, 1), nn.Tanh()
    )


class Bert(nn.Module):
    """BERT-base's weights and shapes, written in ops that stock X2Paddle converts."""

    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(30522, 768)
        sizes = [(768, 768)] * 4 + [(768, 3072), (3072, 768)]
        self.layers = nn.ModuleList(nn.ModuleList(nn.Linear(*s) for s in sizes) for _ in range(12))

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        x = self.embedding(ids)
        for q, k, v, out, up, down in self.layers:
            x = x + out((q(x) @ k(x).transpose(1, 2) / 28).softmax(2) @ v(x))
            x = (x + down(up(x).relu())).tanh()
        return x


IMAGE, SIDES = ("batch", 3, "height", "width"), {"height": (8, 64), "width": (8, 64)}
SETS = {
    "ten": {
        "dense": Workload(Dense, ("batch", 768), {"batch": (1, 64)}),
        "bilstm": Workload(
            lambda: Fixed(nn.LSTM(128, 384, bidirectional=True)),
            ("seq", "batch", 128),
            {"seq": (1, 64), "batch": (1, 16)},
        ),
        "cnn": Workload(cnn, IMAGE, {"batch": (1, 8), **SIDES}),
        "carn": Workload(lambda: Fixed(CarnM(), 2), IMAGE, {"batch": (1, 4), **SIDES}, (9,)),
    },
    "bert": {
        "bert": Workload(Bert, ("batch", "seq"), {"batch": (1, 2), "seq": (1, 16)}, (11, 12), 30522)
    },
    "small": {"cnn": Workload(cnn, IMAGE, {"batch": (1, 8), **SIDES})},
}
WORKLOADS = SETS[os.environ.get("SPEED_SET", "ten")]
