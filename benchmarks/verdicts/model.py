"""One model of the benchmark: how it is built, and how its user would export it."""

from __future__ import annotations

import warnings
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import nn

from benchmarks.verdicts.domain import Array, Domain
from benchmarks.verdicts.weights import make_realistic

DTYPES = ("float32", "float16")
_EXAMPLE_SHARE = 0.05
"""How far up each dim's range the example lies. An export script's dummy is small."""


@dataclass(frozen=True)
class Model:
    name: str
    make: Callable[[], nn.Module]
    domain: Domain
    opset: int = 17
    paddle: bool = True
    """Whether Paddle takes it, in float32. Paddle has few float16 kernels for the CPU."""
    dtypes: tuple[str, ...] = DTYPES

    @property
    def seed(self) -> int:
        """Fixes all that is random about this model, whichever others are run beside it."""
        return zlib.crc32(self.name.encode())

    def example(self, dtype: str) -> dict[str, Array]:
        sizes = self.domain.sizes_at(_EXAMPLE_SHARE)
        return self.domain.draw(np.random.default_rng(self.seed), sizes, dtype)

    def build(self, dtype: str) -> nn.Module:
        with torch.random.fork_rng(), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.manual_seed(self.seed)
            module = self.make().eval()
            make_realistic(module, _tensors(self.example("float32")))
        return module.to(getattr(torch, dtype))

    def export(self, module: nn.Module, dtype: str, path: Path) -> Path:
        """Write the module with a plain `torch.onnx.export`."""
        example = self.example(dtype)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.onnx.export(
                module,
                _tensors(example),
                str(path),
                input_names=list(example),
                dynamic_axes=self.domain.dynamic_axes,
                opset_version=self.opset,
                dynamo=False,
            )
        return path


def run_module(module: nn.Module, arrays: Mapping[str, Array]) -> list[Array]:
    # Under no_grad, attention would take a fused path that is not the one that gets exported.
    outputs = module(*_tensors(arrays))
    if isinstance(outputs, torch.Tensor):
        outputs = (outputs,)
    return [output.detach().numpy() for output in outputs]


def _tensors(arrays: Mapping[str, Array]) -> tuple[torch.Tensor, ...]:
    return tuple(torch.tensor(array) for array in arrays.values())
