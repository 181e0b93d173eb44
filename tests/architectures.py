"""Popular architectures as `transformers` builds them: pretrained, or tiny with random weights."""

from dataclasses import dataclass, field

import torch

from pytest_convert import Input


@dataclass(frozen=True)
class Architecture:
    checkpoint: str
    head: str
    config: str
    tiny: dict
    image: tuple | None = None
    kwargs: dict = field(default_factory=dict)

    def pretrained(self):
        import transformers

        return getattr(transformers, self.head).from_pretrained(self.checkpoint).float()

    def small(self):
        import transformers

        with torch.random.fork_rng():
            torch.manual_seed(0)
            return getattr(transformers, self.head).from_config(
                getattr(transformers, self.config)(**self.tiny)
            )

    def arguments(self, model):
        if self.image:
            side = getattr(model.config, "image_size", 224)
            side = side if side < 224 else 224
            shape = [side if axis is None else axis for axis in self.image]
            dims = {"batch": (1, 3), **{axis: (32, 96) for axis in shape if isinstance(axis, str)}}
            return {"inputs": {"pixel_values": ("batch", 3, *shape)}, "dims": dims}
        ids = Input(("batch", "seq"), dtype="int64", low=0, high=model.config.vocab_size - 1)
        inputs = {"input_ids": ids, "attention_mask": Input.mask(("batch", "seq"))}
        return {"inputs": inputs, "dims": {"batch": (1, 4), "seq": (1, 48)}, "kwargs": self.kwargs}


BLOCKS = {
    "hidden_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 32,
}
TEXT = {**BLOCKS, "vocab_size": 99}
PATCHES = {**BLOCKS, "image_size": 28, "patch_size": 14}
NO_CACHE = {"use_cache": False}
ANY_SIZE, OWN_SIZE = ("height", "width"), (None, None)

NAMED = {
    "resnet": Architecture(
        "microsoft/resnet-50",
        "AutoModelForImageClassification",
        "ResNetConfig",
        {"embedding_size": 4, "hidden_sizes": [8, 16], "depths": [1, 1]},
        ANY_SIZE,
    ),
    "minilm": Architecture(
        "sentence-transformers/all-MiniLM-L6-v2", "AutoModel", "BertConfig", TEXT
    ),
    "bert-ner": Architecture(
        "dslim/bert-base-NER", "AutoModelForTokenClassification", "BertConfig", TEXT
    ),
    "dinov2": Architecture("facebook/dinov2-small", "AutoModel", "Dinov2Config", PATCHES, OWN_SIZE),
    "distilgpt2": Architecture(
        "distilbert/distilgpt2",
        "AutoModelForCausalLM",
        "GPT2Config",
        {
            "n_embd": 16,
            "n_layer": 1,
            "n_head": 2,
            "vocab_size": 99,
            "bos_token_id": 0,
            "eos_token_id": 0,
        },
        kwargs=NO_CACHE,
    ),
}
OTHERS = {
    "roberta": Architecture("FacebookAI/roberta-base", "AutoModel", "RobertaConfig", TEXT),
    "mpnet": Architecture(
        "sentence-transformers/all-mpnet-base-v2", "AutoModel", "MPNetConfig", TEXT
    ),
    "distilbert": Architecture(
        "distilbert/distilbert-base-uncased",
        "AutoModel",
        "DistilBertConfig",
        {"dim": 16, "n_layers": 1, "n_heads": 2, "hidden_dim": 32, "vocab_size": 99},
    ),
    "t5": Architecture(
        "google-t5/t5-small",
        "AutoModelForTextEncoding",
        "T5Config",
        {"d_model": 16, "d_kv": 8, "d_ff": 32, "num_layers": 1, "num_heads": 2, "vocab_size": 99},
    ),
    "llama": Architecture(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "AutoModelForCausalLM",
        "LlamaConfig",
        {**TEXT, "num_key_value_heads": 1},
        kwargs=NO_CACHE,
    ),
    "vit": Architecture("google/vit-base-patch16-224", "AutoModel", "ViTConfig", PATCHES, OWN_SIZE),
    "convnext": Architecture(
        "",
        "AutoModel",
        "ConvNextConfig",
        {"hidden_sizes": [4, 8], "depths": [1, 1], "num_stages": 2, "layer_scale_init_value": 0.5},
        ANY_SIZE,
    ),
    "mobilenet": Architecture(
        "",
        "AutoModel",
        "MobileNetV2Config",
        {"depth_multiplier": 0.1, "initializer_range": 0.3},
        OWN_SIZE,
    ),
    "swin": Architecture(
        "",
        "AutoModel",
        "SwinConfig",
        {"image_size": 32, "embed_dim": 8, "depths": [2, 1], "num_heads": [1, 2], "window_size": 4},
        OWN_SIZE,
    ),
    "segformer": Architecture(
        "",
        "AutoModelForSemanticSegmentation",
        "SegformerConfig",
        {
            "num_encoder_blocks": 2,
            "depths": [1, 1],
            "sr_ratios": [2, 1],
            "hidden_sizes": [8, 16],
            "patch_sizes": [7, 3],
            "strides": [4, 2],
            "num_attention_heads": [1, 2],
            "mlp_ratios": [2, 2],
            "decoder_hidden_size": 8,
        },
        ANY_SIZE,
    ),
}
