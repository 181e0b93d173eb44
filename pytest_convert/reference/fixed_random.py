"""Running a module on the random numbers that `graph/fixed_random.py` gives its graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from pytest_convert.graph.fixed_random import table
from pytest_convert.reference.modes import Mode


class FixedRandom(Mode):
    def call(self, name: str, func: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if name == "dropout" and func is torch.nn.functional.dropout:
            return _dropout(*args, **kwargs)
        if name not in _VALUES:
            return func(*args, **kwargs)
        operands = args[1:] if func.__name__.endswith("_") else args  # Less what it fills.
        result = func(*args, **kwargs)
        return result.copy_(_VALUES[name](result, *operands, **kwargs))


def _numbers(kind: str, like: torch.Tensor) -> torch.Tensor:
    return torch.from_numpy(np.resize(table(kind), tuple(like.shape))).to(like.device)


def _normal(like: torch.Tensor, mean: Any = 0.0, std: Any = 1.0, *_: Any, **__: Any) -> Any:
    return mean + std * _numbers("normal", like)


def _uniform(like: torch.Tensor, low: Any = 0.0, high: Any = 1.0, *_: Any, **__: Any) -> Any:
    return low + (high - low) * _numbers("uniform", like)


def _bernoulli(like: torch.Tensor, *chances: Any, p: Any = None, **_: Any) -> Any:
    return _numbers("uniform", like) < (p if p is not None else (0.5, *chances)[-1])


def _dropout(
    input: torch.Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> torch.Tensor:
    if not training:
        return input
    kept = input * (_numbers("uniform", input) >= p) / (1 - p)
    return input.copy_(kept) if inplace else kept


_VALUES: dict[str, Callable[..., Any]] = {
    "randn": lambda like, *_, **__: _normal(like),
    "randn_like": lambda like, *_, **__: _normal(like),
    "rand": lambda like, *_, **__: _uniform(like),
    "rand_like": lambda like, *_, **__: _uniform(like),
    "normal": _normal,
    "uniform": _uniform,
    "bernoulli": _bernoulli,
}
