"""Each family of `torch.nn` layer, alone or behind the layer that usually feeds it."""

from __future__ import annotations

import functools
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.verdicts.domain import Domain, Floats, Ids, between
from benchmarks.verdicts.model import Model
from benchmarks.verdicts.models.domains import (
    ALIGNED_PHOTO,
    ANY_AUDIO,
    ANY_PHOTO,
    AUDIO,
    CLIP,
    FEATURE_MAP,
    FEATURES,
    FEW,
    LARGE_PHOTO,
    LONG_TEXT,
    MEL_FRAMES,
    PHOTO,
    ROW_PAIRS,
    ROWS,
    SEQUENCE,
    SHORT_TEXT,
    UNIT_PHOTO,
    VECTOR,
    VOCABULARY,
    WIDTH,
    batched,
    photos,
    prompt,
    rows,
    sequences,
)
from tests.engine import Lambda

_NO_HALF_KERNEL = ("float32",)
"""For the layers that PyTorch cannot run in float16 on the CPU, or that ONNX has no float16 for."""


def after_conv1d(*layers: nn.Module) -> nn.Module:
    return nn.Sequential(nn.Conv1d(1, 4, 10, stride=5), *layers)


def after_conv2d(*layers: nn.Module) -> nn.Module:
    return nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), *layers)


def after_conv3d(*layers: nn.Module) -> nn.Module:
    return nn.Sequential(nn.Conv3d(2, 2, 3, padding=1), *layers)


def after_linear(*layers: nn.Module) -> nn.Module:
    return nn.Sequential(nn.Linear(FEATURES, 32), *layers)


CONVOLUTIONS = [
    Model("conv1d", after_conv1d, ANY_AUDIO),
    Model("conv1d-dilated", lambda: nn.Conv1d(80, 8, 3, dilation=4, padding=4), MEL_FRAMES),
    Model("conv1d-long-kernel", lambda: nn.Conv1d(1, 4, 1024, stride=256), AUDIO),
    Model("conv2d", after_conv2d, ANY_PHOTO, opset=11),
    Model("conv2d-stem", lambda: nn.Conv2d(3, 8, 7, stride=2, padding=3), PHOTO),
    Model("conv2d-depthwise", lambda: nn.Conv2d(8, 8, 5, padding=2, groups=8), FEATURE_MAP),
    Model("conv2d-grouped", lambda: nn.Conv2d(8, 4, 3, dilation=2, groups=2), FEATURE_MAP),
    Model("conv2d-pointwise", lambda: nn.Conv2d(512, 16, 1, bias=False), batched(512, 7, 7)),
    Model("conv2d-256-channels", lambda: nn.Conv2d(256, 32, 3, padding=1), batched(256, 14, 14)),
    Model("conv2d-reflect", lambda: nn.Conv2d(3, 2, 3, padding=1, padding_mode="reflect"), PHOTO),
    Model("conv3d", after_conv3d, CLIP),
    Model("conv-transpose1d", lambda: nn.ConvTranspose1d(80, 2, 16, 8, padding=4), MEL_FRAMES),
    Model("conv-transpose2d", lambda: nn.ConvTranspose2d(8, 3, 4, 2, padding=1), FEATURE_MAP),
    Model("conv-transpose3d", lambda: nn.ConvTranspose3d(2, 1, 2, stride=2), CLIP),
    Model("unfold", lambda: nn.Unfold(4, stride=4), PHOTO),
]

POOLS = [
    Model("max-pool1d", lambda: after_conv1d(nn.MaxPool1d(4)), ANY_AUDIO),
    Model("max-pool2d", lambda: after_conv2d(nn.MaxPool2d(3, 2, padding=1)), ANY_PHOTO),
    Model(
        "max-pool2d-indices",
        lambda: nn.MaxPool2d(2, return_indices=True),
        FEATURE_MAP,
        paddle=False,
    ),
    Model("max-pool3d", lambda: nn.MaxPool3d(2), CLIP),
    Model("avg-pool1d", lambda: nn.AvgPool1d(400, stride=160), AUDIO),
    Model("avg-pool2d", lambda: after_conv2d(nn.AvgPool2d(3, 2, padding=1)), ANY_PHOTO),
    Model("avg-pool3d", lambda: nn.AvgPool3d(2), CLIP, dtypes=_NO_HALF_KERNEL),
    Model("global-avg-pool1d", lambda: after_conv1d(nn.ReLU(), nn.AdaptiveAvgPool1d(1)), AUDIO),
    Model("global-avg-pool2d", lambda: after_conv2d(nn.ReLU(), nn.AdaptiveAvgPool2d(1)), PHOTO),
    Model("global-avg-pool2d-large", lambda: after_conv2d(nn.AdaptiveAvgPool2d(1)), LARGE_PHOTO),
    Model("global-avg-pool3d", lambda: after_conv3d(nn.ReLU(), nn.AdaptiveAvgPool3d(1)), CLIP),
    Model("adaptive-avg-pool2d", lambda: nn.AdaptiveAvgPool2d(7), UNIT_PHOTO),
    Model("global-max-pool2d", lambda: after_conv2d(nn.AdaptiveMaxPool2d(1)), PHOTO),
    Model("lp-pool2d", lambda: nn.LPPool2d(2, 2), FEATURE_MAP),
]

PADS = [
    Model("constant-pad1d", lambda: nn.ConstantPad1d((3, 5), 0.5), ANY_AUDIO),
    Model("zero-pad2d", lambda: nn.ZeroPad2d((0, 1, 2, 3)), ANY_PHOTO),
    Model("reflection-pad1d", lambda: nn.ReflectionPad1d(200), ANY_AUDIO),
    Model("reflection-pad2d", lambda: nn.ReflectionPad2d(4), ANY_PHOTO),
    Model("replication-pad2d", lambda: nn.ReplicationPad2d((1, 2, 3, 4)), ANY_PHOTO),
    Model("replication-pad3d", lambda: nn.ReplicationPad3d(1), CLIP),
    Model("circular-pad2d", lambda: nn.CircularPad2d(2), FEATURE_MAP),
]

_ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "relu6": nn.ReLU6,
    "leaky-relu": lambda: nn.LeakyReLU(0.2),
    "prelu": lambda: nn.PReLU(32),
    "elu": nn.ELU,
    "selu": nn.SELU,
    "gelu": nn.GELU,
    "gelu-tanh": lambda: nn.GELU("tanh"),
    "silu": nn.SiLU,
    "mish": nn.Mish,
    "sigmoid": nn.Sigmoid,
    "log-sigmoid": nn.LogSigmoid,
    "tanh": nn.Tanh,
    "hardtanh": nn.Hardtanh,
    "hardsigmoid": nn.Hardsigmoid,
    "hardswish": nn.Hardswish,
    "hardshrink": nn.Hardshrink,
    "softshrink": nn.Softshrink,
    "tanhshrink": nn.Tanhshrink,
    "softplus": nn.Softplus,
    "softsign": nn.Softsign,
    "glu": nn.GLU,
    "softmax": lambda: nn.Softmax(-1),
    "softmin": lambda: nn.Softmin(-1),
    "log-softmax": lambda: nn.LogSoftmax(-1),
}


def _activated(activation: Callable[[], nn.Module]) -> nn.Module:
    return after_linear(activation())


ACTIVATIONS = [
    Model(name, functools.partial(_activated, activation), ROWS)
    for name, activation in _ACTIVATIONS.items()
]
ACTIVATIONS.append(Model("celu", lambda: after_linear(nn.CELU(0.5)), ROWS, dtypes=_NO_HALF_KERNEL))

NORMS = [
    Model("batch-norm1d", lambda: after_linear(nn.BatchNorm1d(32), nn.Dropout()), ROWS),
    Model("batch-norm2d", lambda: after_conv2d(nn.BatchNorm2d(4), nn.ReLU()), PHOTO),
    Model("batch-norm3d", lambda: nn.BatchNorm3d(2), CLIP),
    Model("instance-norm1d", lambda: after_conv1d(nn.InstanceNorm1d(4, affine=True)), AUDIO),
    Model("instance-norm2d", lambda: after_conv2d(nn.InstanceNorm2d(4)), PHOTO),
    Model("instance-norm2d-any-size", lambda: nn.InstanceNorm2d(3, affine=True), ANY_PHOTO),
    Model("instance-norm3d", lambda: after_conv3d(nn.InstanceNorm3d(2, affine=True)), CLIP),
    Model("group-norm", lambda: after_conv2d(nn.GroupNorm(2, 4), nn.SiLU()), PHOTO),
    Model("group-norm-audio", lambda: after_conv1d(nn.GroupNorm(1, 4)), ANY_AUDIO),
    Model("layer-norm", lambda: nn.LayerNorm(WIDTH), SEQUENCE),
    Model("layer-norm-opset13", lambda: after_linear(nn.LayerNorm(32)), ROWS, opset=13),
    Model("layer-norm-4096", lambda: nn.LayerNorm(4096), batched(16, 4096)),
    Model("layer-norm-of-map", lambda: nn.LayerNorm([8, 56, 56]), FEATURE_MAP, paddle=False),
    Model(
        "local-response-norm",
        lambda: nn.LocalResponseNorm(5, alpha=0.1),
        FEATURE_MAP,
        paddle=False,
        dtypes=_NO_HALF_KERNEL,
    ),
    Model("l2-normalize", lambda: after_linear(Lambda(F.normalize)), ROWS),
    Model("softmax2d", lambda: after_conv2d(nn.Softmax2d()), PHOTO),
]


def recurrent(layer: nn.RNNBase) -> nn.Module:
    def forward(self: nn.Module, x: Tensor) -> tuple[Tensor, ...]:
        output, state = self.layer(x.transpose(0, 1))
        return (output, *state) if isinstance(state, tuple) else (output, state)

    return Lambda(forward, layer=layer)


def one_step(cell: nn.RNNCellBase) -> nn.Module:
    return Lambda(lambda self, x, *state: self.cell(x, state or None), cell=cell)


_STEPS = sequences(SHORT_TEXT)
RECURRENT = [
    Model("rnn", lambda: recurrent(nn.RNN(WIDTH, 8)), _STEPS),
    Model("rnn-relu", lambda: recurrent(nn.RNN(WIDTH, 8, nonlinearity="relu")), _STEPS),
    Model("gru", lambda: recurrent(nn.GRU(WIDTH, 8)), _STEPS),
    Model("gru-bidirectional", lambda: recurrent(nn.GRU(WIDTH, 8, bidirectional=True)), _STEPS),
    Model("lstm", lambda: recurrent(nn.LSTM(WIDTH, 8)), SEQUENCE),
    Model("lstm-stacked", lambda: recurrent(nn.LSTM(WIDTH, 8, 2, bidirectional=True)), _STEPS),
    Model(
        "lstm-cell",
        lambda: one_step(nn.LSTMCell(FEATURES, FEATURES)),
        rows(x=VECTOR, h=VECTOR, c=VECTOR),
    ),
    Model("gru-cell", lambda: nn.GRUCell(FEATURES, FEATURES), ROW_PAIRS),
]


def wrapped(layer: nn.Module) -> nn.Module:
    """Hides the defaults of `forward`, which the exporter would turn into tensors."""
    return Lambda(lambda self, *inputs: self.layer(*inputs), layer=layer)


def self_attention() -> nn.Module:
    attention = nn.MultiheadAttention(WIDTH, 2, batch_first=True)
    return Lambda(lambda self, x: self.attention(x, x, x), attention=attention)


def causal_attention() -> nn.Module:
    def forward(self: nn.Module, x: Tensor) -> Tensor:
        query, key, value = self.project(x).unsqueeze(1).split(WIDTH, -1)
        return F.scaled_dot_product_attention(query, key, value, is_causal=True)

    return Lambda(forward, project=nn.Linear(WIDTH, 3 * WIDTH))


# The legacy exporter freezes the length in `nn.MultiheadAttention`, so these declare one length.
_FIXED_TOKENS = batched(128, WIDTH)
_TWO_TEXTS = Domain(
    {"target": Floats(("batch", 48, WIDTH)), "memory": Floats(("batch", 128, WIDTH))},
    {"batch": between(1, 2)},
    FEW,
)
_BLOCK = {"d_model": WIDTH, "nhead": 2, "dim_feedforward": 32, "batch_first": True}
ATTENTION = [
    Model("multihead-attention", self_attention, _FIXED_TOKENS),
    Model("causal-attention", causal_attention, sequences(SHORT_TEXT)),
    Model("encoder-layer", lambda: wrapped(nn.TransformerEncoderLayer(**_BLOCK)), _FIXED_TOKENS),
    Model(
        "encoder-layer-pre-norm",
        lambda: wrapped(nn.TransformerEncoderLayer(**_BLOCK, activation="gelu", norm_first=True)),
        _FIXED_TOKENS,
    ),
    Model("decoder-layer", lambda: wrapped(nn.TransformerDecoderLayer(**_BLOCK)), _TWO_TEXTS),
]


def bilinear() -> nn.Module:
    """Written with `einsum`, as the exporter has no `aten::bilinear`."""

    def forward(self: nn.Module, a: Tensor, b: Tensor) -> Tensor:
        left = torch.einsum("ni,oij->noj", a, self.layer.weight)
        return torch.einsum("noj,nj->no", left, b) + self.layer.bias

    return Lambda(forward, layer=nn.Bilinear(FEATURES, FEATURES, 4))


LINEAR = [
    Model("linear", after_linear, ROWS, opset=9),
    Model("linear-25088", lambda: nn.Linear(25088, 8), batched(25088)),
    Model("bilinear", bilinear, ROW_PAIRS),
    Model("embedding", lambda: nn.Embedding(VOCABULARY, WIDTH, padding_idx=0), prompt(LONG_TEXT)),
    Model(
        "embedding-mean",
        lambda: nn.Sequential(nn.Embedding(VOCABULARY, WIDTH), Lambda(lambda x: x.mean(1))),
        prompt(LONG_TEXT),
    ),
    Model(
        "embedding-bag",
        lambda: wrapped(nn.EmbeddingBag(VOCABULARY, WIDTH, mode="sum")),
        rows(ids=Ids(("batch", 20), VOCABULARY)),
        paddle=False,
    ),
]

_TWO_PHOTOS = Domain(dict.fromkeys("ab", Floats((1, 3, 224, 224))), examples=FEW)
_PROBABILITIES = Floats(("batch", FEATURES), (0, 1))
_LABELLED = rows(logits=VECTOR, labels=Ids(("batch",), FEATURES))
DISTANCES_AND_LOSSES = [
    Model("cosine-similarity", nn.CosineSimilarity, ROW_PAIRS),
    Model("pairwise-distance", nn.PairwiseDistance, ROW_PAIRS),
    Model("cdist", lambda: Lambda(torch.cdist), ROW_PAIRS, dtypes=_NO_HALF_KERNEL),
    Model("mse-loss", nn.MSELoss, _TWO_PHOTOS),
    Model("l1-loss", lambda: Lambda(lambda a, b: (a - b).abs().mean()), _TWO_PHOTOS),
    Model("cross-entropy", nn.CrossEntropyLoss, _LABELLED),
    Model("nll-loss", lambda: nn.NLLLoss(reduction="sum"), _LABELLED),
    Model("bce-with-logits", nn.BCEWithLogitsLoss, rows(logits=VECTOR, labels=_PROBABILITIES)),
    Model(
        "kl-divergence",
        lambda: Lambda(
            lambda a, b: F.kl_div(
                a.log_softmax(-1), b.log_softmax(-1), reduction="sum", log_target=True
            )
        ),
        ROW_PAIRS,
    ),
]


def warp() -> nn.Module:
    return Lambda(lambda x, grid: F.grid_sample(x, grid, align_corners=False))


_IMAGE_AND_GRID = Domain(
    {"x": Floats((1, 3, 224, 224)), "grid": Floats((1, 112, 112, 2), (-1, 1))}, examples=FEW
)
RESAMPLING = [
    Model("upsample-nearest", lambda: nn.Upsample(scale_factor=2), FEATURE_MAP),
    Model("upsample-linear", lambda: nn.Upsample(scale_factor=4, mode="linear"), MEL_FRAMES),
    Model("upsample-bilinear", lambda: nn.Upsample(scale_factor=2, mode="bilinear"), FEATURE_MAP),
    Model("upsample-aligned", lambda: nn.UpsamplingBilinear2d(scale_factor=2), FEATURE_MAP),
    Model("upsample-bicubic", lambda: nn.Upsample(scale_factor=2, mode="bicubic"), FEATURE_MAP),
    Model("upsample-trilinear", lambda: nn.Upsample((8, 64, 64), mode="trilinear"), CLIP),
    Model("resize-to-224", lambda: nn.Upsample((224, 224), mode="bilinear"), photos(64, 640)),
    # In float16 on the CPU, PyTorch's own answer holds NaN.
    Model("grid-sample", warp, _IMAGE_AND_GRID, dtypes=_NO_HALF_KERNEL),
    Model("pixel-shuffle", lambda: after_conv2d(nn.PixelShuffle(2)), ANY_PHOTO),
    Model("pixel-unshuffle", lambda: nn.PixelUnshuffle(2), ALIGNED_PHOTO),
    Model(
        "channel-shuffle",
        lambda: Lambda(lambda x: x.reshape(-1, 2, 4, 56, 56).transpose(1, 2).flatten(1, 2)),
        FEATURE_MAP,
    ),
]

MODELS = [
    *CONVOLUTIONS,
    *POOLS,
    *PADS,
    *ACTIVATIONS,
    *NORMS,
    *RECURRENT,
    *ATTENTION,
    *LINEAR,
    *DISTANCES_AND_LOSSES,
    *RESAMPLING,
]
