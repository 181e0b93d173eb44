"""Architectures of `transformers`, each shrunk from its default config, with random weights."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import torch

from benchmarks.direct.survey import Cell
from pytest_convert import Input

_TEXT = """albert bert big_bird camembert convbert data2vec-text deberta
    deberta-v2 distilbert electra ernie layoutlm megatron-bert mobilebert
    modernbert mpnet nystromformer rembert roberta roformer squeezebert xlm
    xlm-roberta""".split()  # noqa: SIM905
_DECODERS = """biogpt bloom codegen cohere falcon gemma gemma2 gpt2
    gpt_bigcode gpt_neox gptj granite llama mamba mistral mixtral mpt olmo
    olmo2 opt persimmon phi phi3 qwen2 qwen3 rwkv stablelm starcoder2 xglm""".split()  # noqa: SIM905
_TRANSLATORS = "bart blenderbot-small m2m_100 marian mbart mt5 pegasus t5".split()  # noqa: SIM905
_VISION = """beit bit clip_vision_model data2vec-vision deit dinov2 dpt
    focalnet glpn levit mobilenet_v1 mobilenet_v2 mobilevit
    mobilevitv2 poolformer pvt regnet resnet segformer siglip_vision_model
    swiftformer swin swinv2 vit yolos""".split()  # noqa: SIM905
_AUDIO = """data2vec-audio hubert sew sew-d unispeech unispeech-sat wav2vec2
    wav2vec2-conformer wavlm""".split()  # noqa: SIM905

_SMALL = {
    64: """hidden_size embedding_size input_embedding_size output_embedding_size intermediate_size
        d_ff ffn_dim encoder_ffn_dim decoder_ffn_dim word_embed_proj_dim hidden_dim
        attention_hidden_size pooler_hidden_size true_hidden_size intra_bottleneck_size""",
    16: "head_dim d_kv",
    8: "rotary_dim",
    4: "num_attention_heads decoder_attention_heads",
    2: "num_hidden_layers decoder_layers num_decoder_layers num_key_value_heads",
    99: "vocab_size decoder_vocab_size",
    1: "pad_token_id",
}
_SIDE = 64


class _FirstOutput(torch.nn.Module):
    def __init__(self, model: torch.nn.Module, names: list[str]) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def _shrunk(kind: str, **more: Any) -> torch.nn.Module:
    import transformers

    transformers.logging.set_verbosity_error()
    usual = transformers.AutoConfig.for_model(kind)
    own = usual.to_dict()
    changes = {key: value for key, value in more.items() if key in own}
    for size, names in _SMALL.items():
        for name in names.split():
            key = usual.attribute_map.get(name, name)
            if isinstance(own.get(key), int):
                changes[key] = size
    for key, most in (("depths", 2), ("depth", 2), ("conv_dim", 16)):
        if isinstance(own.get(key), (list, tuple)):
            changes[key] = [min(size, most) for size in own[key]]
    return transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **changes))


def _cell(kind: str, inputs: dict[str, Any], dims: dict[str, Any], **config: Any) -> Any:
    model = _FirstOutput(_shrunk(kind, use_cache=False, **config), list(inputs))
    return model, {"inputs": inputs, "dims": {"batch": (1, 3), **dims}}


def cells() -> Iterator[Cell]:
    def ids(length: str) -> Input:
        return Input(("batch", length), dtype="int64", low=3, high=98)

    text = {"input_ids": ids("seq"), "attention_mask": Input.mask(("batch", "seq"))}
    for kind in [*_TEXT, *_DECODERS]:
        yield kind, partial(_cell, kind, text, {"seq": (2, 24)})
    for kind in _TRANSLATORS:
        both = {**text, "decoder_input_ids": ids("written")}
        yield kind, partial(_cell, kind, both, {"seq": (2, 24), "written": (2, 8)})
    for kind in _VISION:
        pixels = {"pixel_values": ("batch", 3, _SIDE, _SIDE)}
        side: Any = [_SIDE, _SIDE] if kind == "yolos" else _SIDE
        yield kind, partial(_cell, kind, pixels, {}, image_size=side, window_size=2)
    for kind in _AUDIO:
        yield (
            kind,
            partial(_cell, kind, {"input_values": ("batch", "time")}, {"time": (2000, 6000)}),
        )
