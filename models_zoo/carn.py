"""CARN-M, from Ahn, Kang and Sohn, "Fast, Accurate, and Lightweight Super-Resolution with
Cascading Residual Network" (ECCV 2018). The attribute names are the keys of their checkpoint.

Its user's export raised a TypeError, because `forward` takes the scale as an int.
"""

from __future__ import annotations

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from pytest_convert import Input, KnownFailure, ZooModel

WIDTH = 64
DIV2K_MEAN = (0.4488, 0.4371, 0.4040)


class Body(nn.Module):
    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.body = nn.Sequential(*layers)

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.body(x)
        return result


class Residual(Body):
    def __init__(self, group: int) -> None:
        first, second = (nn.Conv2d(WIDTH, WIDTH, 3, padding=1, groups=group) for _ in range(2))
        super().__init__(first, nn.ReLU(), second, nn.ReLU(), nn.Conv2d(WIDTH, WIDTH, 1))

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(x + self.body(x))


class Cascade(nn.Module):
    """Three steps. After each, a 1x1 convolution fuses the input with every step's result."""

    def __init__(self) -> None:
        super().__init__()
        self.c1, self.c2, self.c3 = (
            Body(nn.Conv2d(parts * WIDTH, WIDTH, 1), nn.ReLU()) for parts in (2, 3, 4)
        )

    def cascade(self, x: Tensor, steps: Iterable[nn.Module]) -> Tensor:
        gathered = x
        for step, fuse in zip(steps, (self.c1, self.c2, self.c3), strict=True):
            gathered = torch.cat([gathered, step(x)], dim=1)
            x = fuse(gathered)
        return x


class RecursiveBlock(Cascade):
    def __init__(self, group: int) -> None:
        super().__init__()
        self.b1 = Residual(group)

    def forward(self, x: Tensor) -> Tensor:
        return self.cascade(x, [self.b1] * 3)


def upsampler(factors: Iterable[int], group: int) -> Body:
    layers: list[nn.Module] = []
    for factor in factors:
        spread = nn.Conv2d(WIDTH, WIDTH * factor**2, 3, padding=1, groups=group)
        layers += [spread, nn.ReLU(), nn.PixelShuffle(factor)]
    return Body(*layers)


def mean_shift(sign: int) -> nn.ModuleDict:
    shifter = nn.Conv2d(3, 3, 1).requires_grad_(False)
    weights = {"weight": torch.eye(3)[..., None, None], "bias": sign * torch.tensor(DIV2K_MEAN)}
    shifter.load_state_dict(weights)
    return nn.ModuleDict({"shifter": shifter})


class CarnM(Cascade):
    def __init__(self, group: int = 4) -> None:
        super().__init__()
        self.entry = nn.Conv2d(3, WIDTH, 3, padding=1)
        self.b1, self.b2, self.b3 = (RecursiveBlock(group) for _ in range(3))
        factors = {"up2": [2], "up3": [3], "up4": [2, 2]}
        self.upsample = nn.ModuleDict({key: upsampler(f, group) for key, f in factors.items()})
        self.exit = nn.Conv2d(WIDTH, 3, 3, padding=1)
        # Under torch's default weights the signal fades, and a wrong inner layer would not show.
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                nn.init.kaiming_normal_(layer.weight, a=0.5)
        self.sub_mean, self.add_mean = mean_shift(-1), mean_shift(1)

    def forward(self, x: Tensor, scale: int) -> Tensor:
        features = self.entry(self.sub_mean["shifter"](x))
        features = self.cascade(features, [self.b1, self.b2, self.b3])
        image: Tensor = self.add_mean["shifter"](self.exit(self.upsample[f"up{scale}"](features)))
        return image


ZOO = [
    ZooModel(
        name,
        CarnM,
        {
            "inputs": {"image": Input(("batch", 3, "height", "width"), low=0, high=1)},
            "dims": {"batch": (1, 4), "height": (1, 48), "width": (1, 48)},
            "kwargs": {"scale": scale},
            "repairs": ["depth-to-space"],
        },
        stock_failures=[
            KnownFailure(
                "X2Paddle's DepthToSpace needs a fixed height and width",
                target="paddle",
                stage="convert",
                opsets=range(11, 21),
            )
        ],
    )
    for name, scale in {"carn": 2, "carn_x3": 3, "carn_x4": 4}.items()
]
