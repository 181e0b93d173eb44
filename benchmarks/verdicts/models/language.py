"""Architectures for text and tables."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.verdicts.domain import Floats, Ids
from benchmarks.verdicts.model import Model
from benchmarks.verdicts.models.blocks import Attention, Block, Permute, causal_bias, feed_forward
from benchmarks.verdicts.models.domains import (
    FEATURES,
    LONG_TEXT,
    ROWS,
    SEQUENCE,
    SHORT_TEXT,
    VOCABULARY,
    WIDTH,
    padded_text,
    prompt,
    rows,
    sequences,
)
from tests.engine import Lambda


class Embeddings(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(VOCABULARY, WIDTH)
        self.places = nn.Embedding(LONG_TEXT, WIDTH)

    def forward(self, ids: Tensor) -> Tensor:
        return self.words(ids) + self.places(torch.arange(ids.shape[1]))


class Bert(nn.Module):
    def __init__(self, depth: int = 2) -> None:
        super().__init__()
        self.embed = nn.Sequential(Embeddings(), nn.LayerNorm(WIDTH, eps=1e-12))
        self.attentions = nn.ModuleList(Attention() for _ in range(depth))
        self.mixers = nn.ModuleList(feed_forward() for _ in range(depth))
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH, eps=1e-12) for _ in range(2 * depth))
        self.pool = nn.Linear(WIDTH, WIDTH)

    def forward(self, ids: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        x = self.embed(ids)
        bias = (1 - mask[:, None, None].to(x.dtype)) * -1e4
        for index, (attention, mixer) in enumerate(zip(self.attentions, self.mixers, strict=True)):
            x = self.norms[2 * index](x + attention(x, bias))
            x = self.norms[2 * index + 1](x + mixer(x))
        return x, self.pool(x[:, 0]).tanh()


def sentence_embedding() -> nn.Module:
    def forward(self: nn.Module, ids: Tensor, mask: Tensor) -> Tensor:
        tokens = self.bert(ids, mask)[0]
        weights = mask[..., None].to(tokens.dtype)
        return F.normalize((tokens * weights).sum(1) / weights.sum(1).clamp(min=1))

    return Lambda(forward, bert=Bert(depth=1))


def span_finder() -> nn.Module:
    """Logits in which the padding holds a huge negative number."""

    def forward(self: nn.Module, ids: Tensor, mask: Tensor) -> Tensor:
        logits = self.head(self.bert(ids, mask)[0])
        return logits.masked_fill(mask[..., None] == 0, -1e4)

    return Lambda(forward, bert=Bert(depth=1), head=nn.Linear(WIDTH, 2))


class Gpt(nn.Module):
    def __init__(self, depth: int, heads: int) -> None:
        super().__init__()
        self.embed = Embeddings()
        self.blocks = nn.ModuleList(Block(heads) for _ in range(depth))
        self.head = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, VOCABULARY, bias=False))

    def forward(self, ids: Tensor) -> Tensor:
        x = self.embed(ids)
        bias = causal_bias(x)
        for block in self.blocks:
            x = block(x, bias)
        return self.head(x)


def next_token() -> nn.Module:
    return nn.Sequential(Gpt(depth=3, heads=2), Lambda(lambda logits: logits[:, -1].argmax(-1)))


class RmsNorm(nn.Module):
    """Computed in float32 whatever the model's dtype, as Llama's is."""

    def __init__(self) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(WIDTH))

    def forward(self, x: Tensor) -> Tensor:
        wide = x.to(torch.promote_types(x.dtype, torch.float32))
        normed = wide * torch.rsqrt(wide.square().mean(-1, keepdim=True) + 1e-6)
        return self.weight * normed.to(x.dtype)


class RotaryAttention(Attention):
    def positioned(self, x: Tensor) -> Tensor:
        half = WIDTH // self.heads // 2
        rates = torch.tensor([10000 ** (-index / half) for index in range(half)])
        angles = torch.arange(x.shape[2]).float()[:, None] * rates
        cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
        first, second = x[..., :half], x[..., half:]
        return torch.cat([first * cos - second * sin, second * cos + first * sin], -1)


class Llama(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.words = nn.Embedding(VOCABULARY, WIDTH)
        self.norms = nn.ModuleList(RmsNorm() for _ in range(3))
        self.attention = RotaryAttention(heads=1)
        self.gate = nn.Linear(WIDTH, 2 * WIDTH, bias=False)
        self.up = nn.Linear(WIDTH, 2 * WIDTH, bias=False)
        self.down = nn.Linear(2 * WIDTH, WIDTH, bias=False)

    def forward(self, ids: Tensor) -> Tensor:
        x = self.words(ids)
        x = x + self.attention(self.norms[0](x), causal_bias(x))
        normed = self.norms[1](x)
        x = x + self.down(F.silu(self.gate(normed)) * self.up(normed))
        return self.norms[2](x) @ self.words.weight.T


class Experts(nn.Module):
    """Each token goes to the best two of four experts."""

    def __init__(self) -> None:
        super().__init__()
        self.router = nn.Linear(WIDTH, 4)
        self.experts = nn.ModuleList(feed_forward(nn.ReLU) for _ in range(4))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        logits, chosen = self.router(x).topk(2)
        answers = torch.stack([expert(x) for expert in self.experts], 2)
        picked = answers.gather(2, chosen[..., None].expand(-1, -1, -1, WIDTH))
        return (picked * logits.softmax(-1)[..., None]).sum(2), chosen


def text_cnn() -> nn.Module:
    conv = [Permute(0, 2, 1), nn.Conv1d(WIDTH, 8, 5, padding=2), nn.ReLU()]
    head = [Lambda(lambda x: x.amax(-1)), nn.Linear(8, 3), nn.LogSoftmax(-1)]
    return nn.Sequential(nn.Embedding(VOCABULARY, WIDTH), *conv, *head)


def sinusoidal_places() -> nn.Module:
    def forward(x: Tensor) -> Tensor:
        rates = torch.exp(torch.arange(WIDTH // 2) * -1.15)
        angles = torch.arange(x.shape[1])[:, None] * rates
        return x + torch.cat([angles.sin(), angles.cos()], -1).to(x.dtype)

    return Lambda(forward)


def deep_mlp() -> nn.Module:
    layers: list[nn.Module] = []
    for _ in range(8):
        layers += [nn.Linear(FEATURES, FEATURES), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(FEATURES, 1))


def click_model() -> nn.Module:
    """A factorization machine, whose two sums nearly cancel, beside a dense layer."""

    def forward(self: nn.Module, ids: Tensor, dense: Tensor) -> Tensor:
        fields = 0.3 * self.fields(ids)
        pairs = (fields.sum(1).square() - fields.square().sum(1)).sum(-1, keepdim=True) / 2
        return (pairs + self.dense(dense) - 2).sigmoid()

    return Lambda(forward, fields=nn.Embedding(VOCABULARY, 4), dense=nn.Linear(13, 1))


_CLICKS = rows(ids=Ids(("batch", 8), VOCABULARY), dense=Floats(("batch", 13)))
MODELS = [
    Model("bert", Bert, padded_text(SHORT_TEXT)),
    Model("sentence-embedding", sentence_embedding, padded_text(512), opset=14),
    Model("span-finder", span_finder, padded_text(SHORT_TEXT)),
    Model("gpt", lambda: Gpt(depth=1, heads=1), prompt(LONG_TEXT)),
    Model("gpt-next-token", next_token, prompt(SHORT_TEXT)),
    Model("llama", Llama, prompt(LONG_TEXT)),
    Model("rms-norm", RmsNorm, SEQUENCE),
    Model("mixture-of-experts", Experts, sequences(SHORT_TEXT)),
    Model("text-cnn", text_cnn, prompt(LONG_TEXT)),
    Model("sinusoidal-places", sinusoidal_places, SEQUENCE),
    Model("deep-mlp", deep_mlp, ROWS),
    Model("click-model", click_model, _CLICKS),
]
