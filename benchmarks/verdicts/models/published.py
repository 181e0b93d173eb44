"""Architectures as `transformers` writes them, with its masks, casts and position tables."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import Any

from torch import Tensor, nn

from benchmarks.verdicts.model import Model
from benchmarks.verdicts.models.domains import (
    ALIGNED_PHOTO,
    PHOTO,
    SHORT_TEXT,
    VOCABULARY,
    padded_text,
)
from tests import architectures
from tests.engine import Lambda

_ARCHITECTURES = {**architectures.NAMED, **architectures.OTHERS}


def text_model(name: str) -> nn.Module:
    architecture = _ARCHITECTURES[name]

    def forward(self: nn.Module, ids: Tensor, mask: Tensor) -> Tensor:
        return self.net(input_ids=ids, attention_mask=mask, **architecture.kwargs)[0]

    # In float16 the export of fused attention returns float32, and the next norm does not load.
    return Lambda(forward, net=_small(name, vocab_size=VOCABULARY, attn_implementation="eager"))


def image_model(name: str, **config: Any) -> nn.Module:
    return Lambda(lambda self, x: self.net(pixel_values=x)[0], net=_small(name, **config))


def _small(name: str, **config: Any) -> nn.Module:
    architecture = _ARCHITECTURES[name]
    return replace(architecture, tiny={**architecture.tiny, **config}).small()


MODELS = [
    *(
        Model(f"transformers-{name}", functools.partial(text_model, name), padded_text(SHORT_TEXT))
        for name in ("roberta", "distilgpt2", "t5", "llama")
    ),
    Model("transformers-dinov2", lambda: image_model("dinov2", image_size=224), PHOTO),
    Model("transformers-segformer", lambda: image_model("segformer"), ALIGNED_PHOTO),
]
