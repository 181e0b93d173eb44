"""The parts that several architectures are built from."""

from __future__ import annotations

import torch
from torch import Tensor, nn

from benchmarks.verdicts.models.domains import WIDTH


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


class Gate(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x * super().forward(x)


class Permute(nn.Module):
    def __init__(self, *order: int) -> None:
        super().__init__()
        self.order = order

    def forward(self, x: Tensor) -> Tensor:
        return x.permute(self.order)


class Attention(nn.Module):
    """Self-attention at any length. `bias` is added to the scores."""

    def __init__(self, heads: int = 2) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Linear(WIDTH, 3 * WIDTH)
        self.merge = nn.Linear(WIDTH, WIDTH)

    def forward(self, x: Tensor, bias: Tensor | None = None) -> Tensor:
        size = WIDTH // self.heads
        parts = self.project(x).reshape(x.shape[0], -1, 3 * self.heads, size).transpose(1, 2)
        query, key, value = parts.split(self.heads, 1)
        scores = self.positioned(query * size**-0.5) @ self.positioned(key).transpose(2, 3)
        if bias is not None:
            scores = scores + bias
        return self.merge((scores.softmax(-1) @ value).transpose(1, 2).flatten(2))

    def positioned(self, x: Tensor) -> Tensor:
        return x


def feed_forward(activation: type[nn.Module] = nn.GELU) -> nn.Module:
    return nn.Sequential(nn.Linear(WIDTH, 2 * WIDTH), activation(), nn.Linear(2 * WIDTH, WIDTH))


class Block(nn.Module):
    """A transformer's layer, with a norm before each half."""

    def __init__(self, heads: int = 2) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.attention = Attention(heads)
        self.rest = Residual(nn.LayerNorm(WIDTH), feed_forward())

    def forward(self, x: Tensor, bias: Tensor | None = None) -> Tensor:
        return self.rest(x + self.attention(self.norm(x), bias))


def causal_bias(x: Tensor) -> Tensor:
    places = torch.arange(x.shape[1])
    return (places[None] > places[:, None]).to(x.dtype) * -1e4
