"""A generative model as modules of plain tensors, which can be exported.

A cache object becomes a list of keys and values, two for each layer. The decoder takes the list so
far and returns it longer. An encoder returns the keys and values that the decoder's cross-attention
reads, so that no step computes them again.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from transformers.cache_utils import DynamicCache, EncoderDecoderCache
from transformers.modeling_outputs import BaseModelOutput

from pytest_convert.pretrained.declaration import parameters_of

Tensors = Sequence[torch.Tensor]


class Decoder(torch.nn.Module):
    """One step of a model that has no encoder: the whole prompt, or one more token."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self._takes_positions = "position_ids" in parameters_of(model)
        self._options = {"logits_to_keep": 1} if "logits_to_keep" in parameters_of(model) else {}

    def forward(
        self,
        input_ids: torch.Tensor,
        attention_mask: torch.Tensor,
        position_ids: torch.Tensor,
        past: Tensors,
    ) -> tuple[torch.Tensor, ...]:
        positions = {"position_ids": position_ids} if self._takes_positions else {}
        inputs = {"input_ids": input_ids, "attention_mask": attention_mask, **positions}
        cache = _cache(past)
        return _scores(self.model, cache, **inputs, **self._options), *_tensors(cache)


class Encoder(torch.nn.Module):
    def __init__(self, model: Any, names: Sequence[str]) -> None:
        """`names` are those of the inputs, in order."""
        super().__init__()
        self.model, self._names = model, tuple(names)

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """The decoder runs only to fill its cache. An export drops the rest of its work."""
        token = inputs[0].new_zeros((inputs[0].shape[0], 1), dtype=torch.long)
        cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
        _decode(self.model, token, cache, 0, **dict(zip(self._names, inputs, strict=True)))
        return tuple(_tensors(cache.cross_attention_cache))


class CrossDecoder(torch.nn.Module):
    """One step of a model that has an encoder: one more token."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model
        self._width = model.get_encoder().config.hidden_size

    def forward(
        self,
        input_ids: torch.Tensor,
        past: Tensors,
        encoded: Tensors,
        attention_mask: torch.Tensor | None = None,
    ) -> tuple[torch.Tensor, ...]:
        # With its cross-attention's cache full, the model reads only the shape of this.
        batch, _, length, _ = encoded[0].shape
        states = BaseModelOutput(encoded[0].new_zeros((batch, length, self._width)))
        cache = EncoderDecoderCache(_cache(past), _cache(encoded))
        mask = {} if attention_mask is None else {"attention_mask": attention_mask}
        length = past[0].shape[2]
        scores = _decode(self.model, input_ids, cache, length, encoder_outputs=states, **mask)
        return scores, *_tensors(cache.self_attention_cache)


def _decode(model: Any, token: torch.Tensor, cache: Any, past: int, **inputs: Any) -> Any:
    # Without a mask, some decoders look for packed sequences with an op that cannot be exported.
    mask = token.new_ones((token.shape[0], past + 1))
    return _scores(model, cache, decoder_input_ids=token, decoder_attention_mask=mask, **inputs)


def _scores(model: Any, cache: Any, **inputs: Any) -> Any:
    """Those of the next token. The model adds to the cache, which has had two names."""
    name = "cache" if "cache" in parameters_of(model) else "past_key_values"
    return model(**inputs, **{name: cache}, use_cache=True).logits[:, -1]


def _cache(tensors: Tensors) -> Any:
    """Every layer keeps all its past. One with a sliding window is held to that by its mask."""
    cache = DynamicCache()
    for layer, (keys, values) in enumerate(zip(tensors[::2], tensors[1::2], strict=True)):
        cache.update(keys, values, layer)
    return cache


def _tensors(cache: Iterable[Sequence[torch.Tensor]]) -> list[torch.Tensor]:
    return [tensor for layer in cache for tensor in layer[:2]]
