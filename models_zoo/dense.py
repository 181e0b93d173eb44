"""A projection of sentence embeddings. Its user declared the 768 axis dynamic as well."""

from __future__ import annotations

from torch import Tensor, nn

from pytest_convert import ZooModel


class Dense(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(768, 64, bias=False)
        self.activation = nn.Identity()

    def forward(self, ids: Tensor) -> Tensor:
        projected: Tensor = self.activation(self.linear(ids))
        return projected


class ThreeOutputs(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.linear = nn.Linear(768, 64, bias=False)

    def forward(self, ids: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        projected = self.linear(ids)
        return projected, projected.tanh(), projected.mean(dim=1)


ARGUMENTS = {"inputs": {"ids": ("batch", 768)}, "dims": {"batch": (1, 64)}}

DENSE = ZooModel("dense", Dense, ARGUMENTS)
THREE_OUTPUTS = ZooModel(
    "dense_three_outputs",
    ThreeOutputs,
    {**ARGUMENTS, "output_names": ["embedding", "squashed", "mean"]},
)
