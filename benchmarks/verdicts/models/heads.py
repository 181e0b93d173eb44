"""What ends a model: reductions, running sums, and decisions such as top-k and argmax."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.verdicts.model import Model
from benchmarks.verdicts.models.domains import (
    ANY_PHOTO,
    AUDIO,
    FEATURES,
    PHOTO,
    ROWS,
    SEQUENCE,
    UNIT_PHOTO,
    WIDTH,
    batched,
)
from tests.engine import Lambda


def plain(function: Callable[[Tensor], Any]) -> Callable[[], nn.Module]:
    return lambda: Lambda(function)


def on_logits(function: Callable[[Tensor], Any], classes: int = 100) -> Callable[[], nn.Module]:
    return lambda: nn.Sequential(nn.Linear(FEATURES, classes), Lambda(function))


def on_pixels(function: Callable[[Tensor], Any]) -> Callable[[], nn.Module]:
    return lambda: nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), Lambda(function))


def on_tokens(function: Callable[[Tensor], Any]) -> Callable[[], nn.Module]:
    return lambda: nn.Sequential(nn.Linear(WIDTH, 12), Lambda(function))


def _standardize(x: Tensor) -> Tensor:
    return (x - x.mean(-1, keepdim=True)) / (x.var(-1, keepdim=True) + 1e-5).sqrt()


def _generalized_mean(x: Tensor) -> Tensor:
    return x.float().clamp(min=1e-6).pow(3).mean((2, 3)).pow(1 / 3).to(x.dtype)


def _gram(x: Tensor) -> Tensor:
    features = x.flatten(2) / 224
    return features @ features.transpose(1, 2)


def _nucleus(logits: Tensor) -> tuple[Tensor, Tensor]:
    probabilities, order = logits.softmax(-1).sort(descending=True)
    return probabilities * (probabilities.cumsum(-1) < 0.9), order


def _keep_top(logits: Tensor) -> Tensor:
    lowest = logits.topk(10).values[:, -1:]
    return logits.masked_fill(logits < lowest, -torch.inf).softmax(-1)


def _peaks(logits: Tensor) -> Tensor:
    heat = logits.sigmoid()
    return heat * (F.max_pool2d(heat, 3, 1, 1) == heat)


def vector_quantizer() -> nn.Module:
    def forward(self: nn.Module, x: Tensor) -> tuple[Tensor, Tensor]:
        book = self.codes.weight
        chosen = (book.square().sum(1) - 2 * x @ book.T).argmin(-1)
        return self.codes(chosen), chosen

    return Lambda(forward, codes=nn.Embedding(64, WIDTH))


def mixed_units() -> nn.Module:
    """One output whose columns are a price, a count, a share and a rate."""

    def forward(self: nn.Module, x: Tensor) -> Tensor:
        return F.softplus(self.linear(x).tanh()) * self.units

    module = Lambda(forward, linear=nn.Linear(FEATURES, 4))
    module.register_buffer("units", torch.tensor([5000, 30, 1, 0.002]))
    return module


REDUCTIONS = [
    Model("sum-of-tokens", on_tokens(lambda x: x.sum(1)), SEQUENCE),
    Model("sum-of-audio", plain(lambda x: x.sum(-1)), AUDIO),
    Model("mean-of-photo", plain(lambda x: x.mean((2, 3))), ANY_PHOTO),
    Model("mean-and-std", on_pixels(lambda x: (x.mean((2, 3)), x.std((2, 3)))), PHOTO),
    Model("centred-photo", plain(lambda x: x - x.mean((2, 3), keepdim=True)), UNIT_PHOTO),
    Model("standardized-audio", plain(_standardize), AUDIO),
    Model("l2-norm", plain(lambda x: x.norm(dim=-1)), AUDIO),
    Model("l1-normalize", on_logits(lambda x: F.normalize(x, p=1)), ROWS),
    Model("extremes", on_tokens(lambda x: (x.amax(1), x.amin(1))), SEQUENCE),
    Model("product", on_logits(lambda x: x.sigmoid().prod(-1), classes=6), ROWS),
    Model("logsumexp", on_logits(lambda x: x.logsumexp(-1)), ROWS),
    Model("generalized-mean", on_pixels(_generalized_mean), PHOTO),
    Model("gram-matrix", on_pixels(_gram), PHOTO),
    Model("cumsum-of-tokens", on_tokens(lambda x: x.cumsum(1)), SEQUENCE),
    Model("cumsum-of-audio", plain(lambda x: (x.abs() / 100).cumsum(-1)), AUDIO),
    Model("softmax-50000", plain(lambda x: x.softmax(-1)), batched(50_000)),
    Model("log-softmax-50000", plain(lambda x: x.log_softmax(-1)), batched(50_000)),
    Model("softmax-over-time", on_tokens(lambda x: (x.softmax(1) * x).sum(1)), SEQUENCE),
    Model("mixed-units", mixed_units, ROWS),
]

DECISIONS = [
    Model("argmax", on_logits(lambda x: x.argmax(-1)), ROWS),
    Model("argmax-of-pixels", on_pixels(lambda x: x.argmax(1)), PHOTO),
    Model("argmin-of-tokens", on_tokens(lambda x: x.argmin(1)), SEQUENCE),
    Model("label-and-confidence", on_logits(lambda x: tuple(x.softmax(-1).max(-1))), ROWS),
    Model("top5", on_logits(lambda x: tuple(x.softmax(-1).topk(5)), classes=1000), ROWS),
    Model("topk-after-relu", on_logits(lambda x: tuple(x.relu().topk(8)), classes=12), ROWS),
    Model("sort", on_logits(lambda x: tuple(x.sort(descending=True))), ROWS),
    Model("argsort", on_logits(lambda x: x.argsort(-1)), ROWS),
    Model("top-k-filter", on_logits(_keep_top), ROWS),
    Model("top-p-filter", on_logits(_nucleus), ROWS),
    Model("threshold-mask", on_pixels(lambda x: x.sigmoid() > 0.5), PHOTO),
    Model("heatmap-peaks", on_pixels(_peaks), PHOTO),
    Model("to-bytes", on_pixels(lambda x: (x.sigmoid() * 255).round().to(torch.uint8)), PHOTO),
    Model("vector-quantizer", vector_quantizer, SEQUENCE),
]

MODELS = [*REDUCTIONS, *DECISIONS]
