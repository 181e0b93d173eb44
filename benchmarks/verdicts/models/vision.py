"""Architectures for images."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from benchmarks.verdicts.model import Model
from benchmarks.verdicts.models.blocks import Block, Gate, Permute, Residual
from benchmarks.verdicts.models.domains import (
    ALIGNED_PHOTO,
    ANY_PHOTO,
    BYTE_PHOTO,
    FEATURE_MAP,
    LARGE_PHOTO,
    PHOTO,
    UNIT_PHOTO,
    WIDTH,
    batched,
)
from tests.engine import Lambda


def unit(
    before: int,
    after: int,
    kernel: int = 3,
    stride: int = 1,
    groups: int = 1,
    activation: type[nn.Module] = nn.ReLU,
) -> nn.Module:
    conv = nn.Conv2d(before, after, kernel, stride, kernel // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(after), activation())


def classifier(channels: int) -> nn.Module:
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, 10))


def resnet(depth: int) -> nn.Module:
    layers = [unit(3, 4, 7, stride=2), nn.MaxPool2d(3, 2, 1)]
    for before, after in ((4, 8), (8, 16)):
        layers.append(unit(before, after, stride=2))
        for _ in range(depth):
            block = Residual(unit(after, after), unit(after, after, activation=nn.Identity))
            layers += [block, nn.ReLU()]
    return nn.Sequential(*layers, classifier(16))


def vgg() -> nn.Module:
    layers: list[nn.Module] = []
    for before, after in ((3, 2), (2, 4), (4, 8), (8, 8), (8, 8)):
        layers += [nn.Conv2d(before, after, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    head = [nn.Flatten(), nn.Linear(8 * 7 * 7, 32), nn.ReLU(), nn.Linear(32, 10), nn.Softmax(-1)]
    return nn.Sequential(*layers, *head)


def mobilenet(activation: type[nn.Module], gate: type[nn.Module] | None) -> nn.Module:
    """Inverted residuals. With a gate, they have squeeze and excitation."""

    def block() -> nn.Module:
        layers = [unit(8, 16, 1, activation=activation)]
        layers.append(unit(16, 16, groups=16, activation=activation))
        if gate is not None:
            squeeze = [nn.AdaptiveAvgPool2d(1), nn.Conv2d(16, 4, 1), nn.ReLU()]
            layers.append(Gate(*squeeze, nn.Conv2d(4, 16, 1), gate()))
        return Residual(*layers, unit(16, 8, 1, activation=nn.Identity))

    stem = [unit(3, 4, stride=2, activation=activation), unit(4, 8, stride=2)]
    return nn.Sequential(*stem, block(), unit(8, 8, stride=2), block(), classifier(8))


def convnext() -> nn.Module:
    def block() -> nn.Module:
        mix = [nn.LayerNorm(8, eps=1e-6), nn.Linear(8, 16), nn.GELU(), nn.Linear(16, 8)]
        depthwise = nn.Conv2d(8, 8, 7, padding=3, groups=8)
        return Residual(depthwise, Permute(0, 2, 3, 1), *mix, Permute(0, 3, 1, 2))

    stages = [nn.Conv2d(3, 8, 4, 4), block(), nn.Conv2d(8, 8, 2, 2), block()]
    return nn.Sequential(*stages, classifier(8))


class Skip(nn.Sequential):
    """Joins its input to what its layers make of it."""

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([x, super().forward(x)], 1)


def densenet() -> nn.Module:
    def layer(channels: int) -> nn.Module:
        return Skip(nn.BatchNorm2d(channels), nn.ReLU(), nn.Conv2d(channels, 4, 3, padding=1))

    stem = [unit(3, 4, stride=2), nn.AvgPool2d(4)]
    return nn.Sequential(*stem, layer(4), layer(8), layer(12), classifier(16))


def unet() -> nn.Module:
    bottom = Skip(nn.MaxPool2d(2), unit(4, 8), nn.ConvTranspose2d(8, 4, 2, 2))
    middle = Skip(nn.MaxPool2d(2), unit(2, 4), bottom, unit(8, 4), nn.ConvTranspose2d(4, 2, 2, 2))
    return nn.Sequential(unit(3, 2), middle, nn.Conv2d(4, 1, 1), nn.Sigmoid())


def segmenter() -> nn.Module:
    body = [unit(3, 4, stride=2), unit(4, 8, stride=2), nn.Conv2d(8, 3, 3, padding=2, dilation=2)]
    head = Lambda(lambda logits: (logits, logits.argmax(1)))
    return nn.Sequential(*body, nn.Upsample(scale_factor=4, mode="bilinear"), head)


def style_transfer() -> nn.Module:
    def layer(before: int, after: int, stride: int = 1) -> nn.Module:
        conv = nn.Conv2d(before, after, 3, stride)
        return nn.Sequential(nn.ReflectionPad2d(1), conv, nn.InstanceNorm2d(after, affine=True))

    down = [layer(3, 4, 2), nn.ReLU(), layer(4, 4, 2), nn.ReLU()]
    body = Residual(layer(4, 4), nn.ReLU(), layer(4, 4))
    up = [nn.Upsample(scale_factor=2), nn.ConvTranspose2d(4, 3, 2, 2)]
    return nn.Sequential(*down, body, *up, Lambda(lambda x: (x.tanh() + 1) * 127.5))


def super_resolution() -> nn.Module:
    body = Residual(nn.Conv2d(4, 4, 3, padding=1), nn.PReLU(), nn.Conv2d(4, 4, 3, padding=1))
    up = [nn.Conv2d(4, 4, 3, padding=1), nn.PixelShuffle(2), nn.Hardtanh(0, 1)]
    return nn.Sequential(nn.Conv2d(1, 4, 5, padding=2), body, *up)


def diffusion_block() -> nn.Module:
    def half() -> nn.Module:
        return nn.Sequential(nn.GroupNorm(4, 8, eps=1e-6), nn.SiLU(), nn.Conv2d(8, 8, 3, padding=1))

    return Residual(half(), half())


def generator() -> nn.Module:
    layers: list[nn.Module] = [nn.Linear(64, 8 * 16), Lambda(lambda x: x.reshape(-1, 8, 4, 4))]
    for _ in range(3):
        layers += [nn.ConvTranspose2d(8, 8, 4, 2, 1), nn.BatchNorm2d(8), nn.LeakyReLU(0.2)]
    return nn.Sequential(*layers, nn.ConvTranspose2d(8, 3, 4, 2, 1), nn.Tanh())


class VisionTransformer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, WIDTH, 16, 16)
        self.token = nn.Parameter(torch.randn(1, 1, WIDTH))
        self.places = nn.Parameter(0.3 * torch.randn(1, 197, WIDTH))
        self.blocks = nn.Sequential(Block(), Block(), nn.LayerNorm(WIDTH))
        self.head = nn.Linear(WIDTH, 10)

    def forward(self, x: Tensor) -> Tensor:
        patches = self.patches(x).flatten(2).transpose(1, 2)
        tokens = torch.cat([self.token.expand(x.shape[0], -1, -1), patches], 1)
        return self.head(self.blocks(tokens + self.places)[:, 0])


class Detector(nn.Module):
    """Rows of a box in pixels and then three scores, most of which are near 0."""

    STRIDE = 16

    def __init__(self) -> None:
        super().__init__()
        stem = [nn.Conv2d(3, 8, 4, 4), nn.SiLU(), unit(8, 8, stride=2, activation=nn.SiLU)]
        self.body = nn.Sequential(*stem, unit(8, 8, stride=2), unit(8, 8), nn.Conv2d(8, 7, 1))

    def forward(self, x: Tensor) -> Tensor:
        raw = self.body(x).permute(0, 2, 3, 1)
        rows, columns = torch.arange(raw.shape[1]), torch.arange(raw.shape[2])
        grid = torch.stack(torch.meshgrid(rows, columns, indexing="ij"), -1).to(x.dtype)
        centres = (raw[..., :2].sigmoid() + grid) * self.STRIDE
        extents = (2 * raw[..., 2:4].sigmoid()) ** 2 * 60
        return torch.cat([centres, extents, (raw[..., 4:] - 4).sigmoid()], -1).flatten(1, 2)


def _best_boxes(rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    scores, labels = rows[..., 4:].max(-1)
    best, order = scores.topk(20)
    boxes = rows[..., :4].gather(1, order[..., None].expand(-1, -1, 4))
    return boxes, best, labels.gather(1, order)


def _expected_places(heat: Tensor) -> Tensor:
    weights = heat.flatten(2).softmax(-1).reshape(heat.shape)
    places = torch.arange(heat.shape[-1]).to(heat.dtype)
    return torch.stack([(weights.sum(axis) * places).sum(-1) for axis in (2, 3)], -1)


def keypoints() -> nn.Module:
    body = [unit(3, 4, stride=2), unit(4, 8, stride=2), nn.Conv2d(8, 5, 1)]
    return nn.Sequential(*body, Lambda(_expected_places))


MODELS = [
    Model("resnet", lambda: resnet(1), ANY_PHOTO, opset=11),
    Model("resnet-deep", lambda: resnet(6), PHOTO),
    Model("vgg", vgg, PHOTO),
    Model("mobilenet-v2", lambda: mobilenet(nn.ReLU6, None), PHOTO, opset=13),
    Model("mobilenet-v3", lambda: mobilenet(nn.Hardswish, nn.Hardsigmoid), PHOTO),
    Model("efficientnet", lambda: mobilenet(nn.SiLU, nn.Sigmoid), ANY_PHOTO),
    Model("convnext", convnext, PHOTO),
    Model("densenet", densenet, PHOTO),
    Model("face-embedding", lambda: nn.Sequential(resnet(1), Lambda(F.normalize)), UNIT_PHOTO),
    Model("unet", unet, ALIGNED_PHOTO),
    Model("segmenter", segmenter, ALIGNED_PHOTO),
    Model("style-transfer", style_transfer, BYTE_PHOTO),
    Model("super-resolution", super_resolution, batched(1, 128, 128, bounds=(0, 1))),
    Model("diffusion-block", diffusion_block, FEATURE_MAP),
    Model("gan-generator", generator, batched(64)),
    Model("vit", VisionTransformer, PHOTO),
    Model("detector", Detector, LARGE_PHOTO),
    Model("detector-top-boxes", lambda: nn.Sequential(Detector(), Lambda(_best_boxes)), PHOTO),
    Model("keypoints", keypoints, PHOTO),
]
