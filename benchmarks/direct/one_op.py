"""Models of one call of PyTorch's each, with a dynamic batch and mostly a dynamic length."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.nn import functional as f

from benchmarks.direct.survey import Cell
from pytest_convert import Input
from tests.engine import Lambda

_DIMS = {"b": (1, 3), "n": (4, 12), "w": (6, 12)}
_ROWS, _IMAGE, _VOLUME = ("b", 4, "n"), ("b", 4, "n", "w"), ("b", 4, "n", 5, 6)
_PLACES = Input(_ROWS, dtype="int64", low=0, high=3)
_INTEGERS = Input(_ROWS, dtype="int64", low=-20, high=20)
_SHARES = Input(_ROWS, low=0.05, high=0.95)

_UNARY = """abs neg sign ceil floor round trunc frac exp expm1 sin cos tan
    atan tanh sigmoid erf square reciprocal relu selu celu t isfinite""".split()  # noqa: SIM905
_OF_SHARES = "log log2 log10 log1p sqrt rsqrt asin acos logit".split()  # noqa: SIM905
_ACTIVATIONS = """elu gelu silu mish hardswish hardsigmoid hardtanh relu6
    leaky_relu softplus softsign softshrink hardshrink tanhshrink logsigmoid
    normalize""".split()  # noqa: SIM905
_BINARY = """add sub mul div maximum minimum atan2 fmod remainder eq ne lt le
    gt ge logical_and logical_or logical_xor cosine_similarity
    pairwise_distance cdist""".split()  # noqa: SIM905
_ALONG = """sum mean prod amax amin argmax argmin std var logsumexp cumsum
    softmax log_softmax max min sort argsort unbind""".split()  # noqa: SIM905

_ON_ROWS: dict[str, Callable[..., Any]] = {
    "clamp": lambda x: x.clamp(-0.5, 0.7),
    "clamp by tensor": lambda x: x.clamp(max=x.mean()),
    "pow": lambda x: x.abs() ** 1.5 + 2 ** x.clamp(-3, 3),
    "where": lambda x: torch.where(x > 0, x, 0.1),
    "masked_fill": lambda x: x.masked_fill(x < 0, float("-inf")),
    "masked_select": lambda x: x[x > 0],
    "masked assignment": lambda x: x.masked_scatter(x > 0, x * 2),
    "nonzero": lambda x: (x > 0).nonzero(),
    "any and all": lambda x: ((x > 1).any(2), (x > -1).all(1)),
    "norm": lambda x: (x.norm(dim=1), x.norm(1, 2), torch.linalg.vector_norm(x, 3, 1)),
    "topk": lambda x: x.topk(3),
    "unique": lambda x: torch.unique(x.sign(), return_inverse=True, return_counts=True),
    "flip": lambda x: x.flip(1, 2),
    "roll": lambda x: x.roll(2, 2),
    "tril": lambda x: x.tril(1) + x.triu(-1) * 2,
    "diagonal": lambda x: x.diagonal(0, 1, 2),
    "repeat": lambda x: x.repeat(2, 1, 3),
    "repeat_interleave": lambda x: x.repeat_interleave(2, 2),
    "expand": lambda x: x[:, :1].expand(-1, 5, -1) * 2,
    "chunk": lambda x: x.chunk(2, 1),
    "split": lambda x: x.split([1, 3], 1),
    "tensor_split": lambda x: x.tensor_split(3, 2),
    "stack": lambda x: torch.stack([x, -x], -1),
    "strided slice": lambda x: x[:, ::2, 1:-1:3],
    "narrow": lambda x: x.narrow(2, 1, 3),
    "last step": lambda x: x[..., -1],
    "shifted": lambda x: x[1:] * 2,
    "squeeze": lambda x: x.squeeze(0) * 2,
    "flatten": lambda x: x.flatten(1),
    "unflatten": lambda x: x.unflatten(1, (2, 2)).permute(3, 0, 2, 1),
    "movedim": lambda x: x.movedim(0, 2),
    "index by lists": lambda x: x[:, [0, 2], [1, 3]],
    "index_fill": lambda x: x.index_fill(1, torch.tensor([0, 2]), 2.0),
    "index_add": lambda x: x.index_add(1, torch.tensor([0, 2]), x[:, :2]),
    "slice assignment": lambda x: x.clone().index_copy(1, torch.tensor([3]), x[:, :1]),
    "arange": lambda x: x + torch.arange(x.shape[2]) * 0.5,
    "linspace": lambda x: x * torch.linspace(0, 1, 4)[:, None],
    "eye": lambda x: x @ torch.eye(x.shape[2]),
    "meshgrid": lambda x: torch.meshgrid(x[0, 0], x[0, 1], indexing="ij"),
    "bucketize": lambda x: torch.bucketize(x, torch.tensor([-1.0, 0.0, 1.0])),
    "half": lambda x: x.half().float(),
    "double": lambda x: x.double().exp(),
    "long": lambda x: (x.clamp(-9, 9) * 3).long(),
    "nan_to_num": lambda x: torch.nan_to_num(x.log()),
    "glu": lambda x: f.glu(x, 1),
    "einsum": lambda x: torch.einsum("bcn,bdn->bcd", x, x),
    "einsum trace": lambda x: torch.einsum("bii->b", x[:, :, :4]),
    "baddbmm": lambda x: torch.baddbmm(x[:, :, :4], x, x.transpose(1, 2), alpha=0.5),
    "tensordot": lambda x: torch.tensordot(x, x, ([2], [2])),
    "cross": lambda x: torch.cross(x[:, :3], x[:, 1:], dim=1),
    "det": lambda x: torch.linalg.det(x[:, :3, :3]),
    "attention": lambda x: f.scaled_dot_product_attention(x, x, x),
    "causal attention": lambda x: f.scaled_dot_product_attention(x, x, x, is_causal=True),
    "stft": lambda x: torch.stft(x.flatten(1), 8, 2, center=False, return_complex=False),
    "mse": lambda x: f.mse_loss(x, x.flip(1)),
    "kl": lambda x: f.kl_div(x.log_softmax(1), x.flip(1).softmax(1), reduction="batchmean"),
    **{
        f"pad {it}": partial(f.pad, pad=(2, 3), mode=it)
        for it in ("constant", "reflect", "replicate", "circular")
    },
    "pad cutting": lambda x: f.pad(x, (-1, 2, 1, 0), value=1.5),
    "interpolate linear": lambda x: f.interpolate(x, scale_factor=1.7, mode="linear"),
}
_WITH_PLACES: dict[str, Callable[..., Any]] = {
    "gather": lambda x, i: x.gather(1, i),
    "scatter": lambda x, i: x.scatter(1, i[:, :1], 2.0),
    "scatter_add": lambda x, i: x.scatter_add(1, i, x),
    "scatter_reduce": lambda x, i: x.scatter_reduce(1, i, x * 2, "amax"),
    "index_select": lambda x, i: x.index_select(1, i[0, 0]),
    "take": lambda x, i: x.take(i),
    "one_hot": lambda x, i: f.one_hot(i, 4) * x[..., None],
    "embedding": lambda x, i: f.embedding(i, x[0]),
    "cross_entropy": lambda x, i: f.cross_entropy(x, i[:, 0]),
    "nll": lambda x, i: f.nll_loss(x, i[:, 0], reduction="none", ignore_index=2),
}
_ON_INTEGERS: dict[str, Callable[..., Any]] = {
    "integer remainder": lambda x: (x % 3, x % -3, x.fmod(4)),
    "integer division": lambda x: torch.div(x, 3, rounding_mode="trunc"),
    "integer power": lambda x: x**2 - x.abs(),
    "integer clamp": lambda x: x.clamp(-3, 5).int(),
    "integer sums": lambda x: (x.sum(1), x.cumsum(2), x.amax(2)),
    "bytes": lambda x: x.to(torch.uint8) * 7,
    "shift": lambda x: x.abs() >> 1,
}
_LAYERS: dict[Any, list[Callable[[], nn.Module]]] = {
    _ROWS: [
        lambda: nn.Conv1d(4, 6, 3, 2, 1),
        lambda: nn.Conv1d(4, 4, 2, padding="same", dilation=2, groups=4),
        lambda: nn.ConvTranspose1d(4, 2, 4, 2, 1, 1),
        lambda: nn.MaxPool1d(3, 2, 1, ceil_mode=True),
        lambda: nn.AvgPool1d(3, 2, 1),
        lambda: nn.LPPool1d(2, 2),
        lambda: nn.AdaptiveAvgPool1d(1),
        lambda: nn.AdaptiveMaxPool1d(1),
        lambda: nn.BatchNorm1d(4),
        lambda: nn.InstanceNorm1d(4, affine=True),
        lambda: nn.PReLU(4),
    ],
    ("b", "n", 4): [
        lambda: nn.Linear(4, 1),
        lambda: nn.LayerNorm(4),
        lambda: nn.RNN(4, 3, 2, "relu", batch_first=True),
        lambda: nn.GRU(4, 3, 2, bidirectional=True),
        lambda: nn.LSTM(4, 3, bias=False, bidirectional=True),
        lambda: nn.Sequential(nn.Linear(4, 1), nn.Linear(1, 3)),
    ],
    _IMAGE: [
        lambda: nn.Conv2d(4, 8, (3, 2), (2, 1), (1, 0), groups=2),
        lambda: nn.Conv2d(4, 4, 3, padding=1, padding_mode="reflect"),
        lambda: nn.Conv2d(4, 4, 4, padding="same"),
        lambda: nn.ConvTranspose2d(4, 4, 3, 2, 1, 1, groups=4),
        lambda: nn.ConvTranspose2d(4, 2, 2, 3, dilation=2),
        lambda: nn.MaxPool2d(3, 2, 1),
        lambda: nn.MaxPool2d(2, 1, dilation=2),
        lambda: nn.MaxPool2d(2, return_indices=True),
        lambda: nn.MaxPool2d(3, 2, ceil_mode=True),
        lambda: nn.AvgPool2d(3, 2, 1, count_include_pad=False),
        lambda: nn.AvgPool2d(2, ceil_mode=True),
        lambda: nn.LPPool2d(2, 2),
        lambda: nn.AdaptiveAvgPool2d(1),
        lambda: nn.AdaptiveMaxPool2d(1),
        lambda: nn.BatchNorm2d(4),
        lambda: nn.InstanceNorm2d(4),
        lambda: nn.GroupNorm(2, 4),
        lambda: nn.PReLU(4),
        lambda: nn.PixelShuffle(2),
        lambda: nn.Unfold(3, 1, 1, 2),
        lambda: nn.Softmax2d(),
        lambda: nn.ZeroPad2d((1, 0, 2, 3)),
        lambda: nn.ReplicationPad2d(2),
        lambda: nn.Upsample(scale_factor=2),
        lambda: nn.Upsample(scale_factor=0.5),
        lambda: nn.Upsample(scale_factor=3, mode="bilinear"),
        lambda: nn.Upsample((7, 9), mode="bilinear"),
        lambda: nn.Upsample(scale_factor=1.5, mode="bicubic"),
        lambda: nn.Upsample(scale_factor=2, mode="bilinear", align_corners=True),
        lambda: nn.Upsample((5, 5), mode="bicubic", align_corners=True),
    ],
    _VOLUME: [
        lambda: nn.Conv3d(4, 2, 3, 2, 1),
        lambda: nn.ConvTranspose3d(4, 2, 2, 2),
        lambda: nn.MaxPool3d(2),
        lambda: nn.AvgPool3d(3, 1, 1),
        lambda: nn.AdaptiveAvgPool3d(1),
        lambda: nn.BatchNorm3d(4),
        lambda: nn.InstanceNorm3d(4),
        lambda: nn.ReplicationPad3d(1),
        lambda: nn.Upsample(scale_factor=2, mode="trilinear"),
        lambda: nn.Upsample(scale_factor=2),
    ],
}


def _cell(name: str, build: Callable[[], nn.Module], *inputs: Any) -> Cell:
    declared = dict(zip("xy", inputs, strict=False))
    used = {axis for it in inputs for axis in (it.shape if isinstance(it, Input) else it)}
    dims = {dim: sizes for dim, sizes in _DIMS.items() if dim in used}
    return name, lambda: (build(), {"inputs": declared, "dims": dims})


def _call(name: str, function: Callable[..., Any], *inputs: Any) -> Cell:
    return _cell(name, lambda: Lambda(function), *inputs)


def _warped(image: torch.Tensor, **settings: Any) -> torch.Tensor:
    return f.grid_sample(image, image[:, :2].permute(0, 2, 3, 1).tanh() * 1.2, **settings)


def cells() -> Iterator[Cell]:
    yield from (_call(name, getattr(torch, name), ("b", "n")) for name in _UNARY)
    yield from (_call(name, getattr(torch, name), _SHARES) for name in _OF_SHARES)
    yield from (_call(name, getattr(f, name), _ROWS) for name in _ACTIVATIONS)
    yield from (_call(name, getattr(torch, name), _ROWS, (1, 4, "n")) for name in _BINARY)
    yield from (_call(name, partial(getattr(torch, name), dim=1), _ROWS) for name in _ALONG)
    yield from (_call(name, function, _ROWS) for name, function in _ON_ROWS.items())
    yield from (_call(name, function, _ROWS, _PLACES) for name, function in _WITH_PLACES.items())
    yield from (_call(name, function, _INTEGERS) for name, function in _ON_INTEGERS.items())
    for mode in ("bilinear", "bicubic"):
        for padding in ("zeros", "border", "reflection"):
            warp = partial(_warped, mode=mode, padding_mode=padding, align_corners=False)
            yield _call(f"grid_sample {mode} {padding}", warp, _IMAGE)
    for shape, layers in _LAYERS.items():
        yield from (_cell(" ".join(str(build()).split()), build, shape) for build in layers)
