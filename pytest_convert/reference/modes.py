"""Ways to run a PyTorch model under watch, without changing or copying it."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from pytest_convert import nest
from pytest_convert.reference import ELEMENT

_NARROW = (torch.float16, torch.bfloat16, torch.float32)
_CONVOLUTIONS = {f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3)}
_UNFOLDED_AT_ONCE = 1 << 17
"""Input values. A float64 convolution unfolds its whole batch into one buffer, slow to allocate."""


class Mode(TorchFunctionMode):
    """Hands each torch call to `call`, with its name bare: `gt` for `__gt__` and `gt_` alike."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return self.call(getattr(func, "__name__", "").strip("_"), func, args, kwargs or {})

    def call(self, name: str, func: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        raise NotImplementedError


def tensors_in(value: Any) -> list[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        return [value]
    items = value.values() if isinstance(value, dict) else value
    return (
        [t for v in items for t in tensors_in(v)] if isinstance(value, (dict, tuple, list)) else []
    )


def fresh(result: Any, operands: list[torch.Tensor]) -> list[torch.Tensor]:
    """The tensors that a call computed, as opposed to views of what it was given."""
    return [t for t in tensors_in(result) if t._base is None and not any(t is o for o in operands)]


class Meter(Mode):
    """Counts work, so that a slow machine checks as much as a fast one."""

    def __init__(self) -> None:
        super().__init__()
        self.work = 0.0
        self.names: list[str] = []
        self.dtypes: set[torch.dtype] = set()

    def call(self, name: str, func: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        result = func(*args, **kwargs)
        operands = tensors_in((args, kwargs))
        if made := tensors_in(result):
            self.names.append(name)
            self.dtypes.update(t.dtype for t in made if t.is_floating_point())
            depth = ELEMENT * bool(fresh(result, operands))
            if name in ("matmul", "bmm", "mm", "einsum", "addmm", "baddbmm"):
                depth += max(t.shape[-1] for t in operands if t.ndim)
            elif "attention" in name:
                depth += 2 * max(operands[1].shape)
            if name not in ("embedding", "getitem", "get"):
                weights = [t for t in operands if isinstance(t, torch.nn.Parameter) and t.ndim > 1]
                width = made[0].shape[1 if "conv" in name else -1] if made[0].ndim > 1 else 1
                depth += sum(t.numel() for t in weights) // max(width, 1)
            self.work += made[0].numel() * depth
        return result


class Widen(Mode):
    """Computes everything in float64, even where the model asks for float32."""

    def call(self, name: str, func: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        args, kwargs = nest.replace((args, kwargs), torch.Tensor, _wide)
        if name in ("float", "half", "bfloat16"):
            return args[0].double()
        if name != "view":
            args, kwargs = nest.replace((args, kwargs), torch.dtype, _wide_dtype)
        if name in _CONVOLUTIONS and len(args) > 1 and args[0].ndim == args[1].ndim:
            parts = args[0].chunk(1 + args[0].numel() // _UNFOLDED_AT_ONCE)
            return torch.cat([func(part, *args[1:], **kwargs) for part in parts])
        result = func(*args, **kwargs)
        return _wide(result) if isinstance(result, torch.Tensor) else result


def _wide(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.double() if tensor.dtype in _NARROW else tensor


def _wide_dtype(dtype: torch.dtype) -> torch.dtype:
    return torch.float64 if dtype in _NARROW else dtype


class Perturb(Mode):
    """Moves each computed value by about the error that another runtime might make in it."""

    def __init__(self, number: int) -> None:
        super().__init__()
        self._generator = torch.Generator().manual_seed(number)

    def call(self, name: str, func: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        result = func(*args, **kwargs)
        operands = tensors_in((args, kwargs))
        for tensor in fresh(result, operands) if operands else ():
            terms = float(operands[0].numel() / max(tensor.numel(), 1))
            if name == "cumsum":
                terms = max(tensor.shape, default=1)
            # Adding n terms one after another loses about sqrt(n) / 4 roundings.
            summed = name in ("sum", "mean", "cumsum", "norm", "var", "std") or "avg_pool" in name
            self.shake(tensor, max(1.0, math.sqrt(terms) / 4) if summed else 1.0, name == "sigmoid")
        return result

    def shake(self, tensor: torch.Tensor, roundings: float = 1.0, absolute: bool = False) -> None:
        """ONNX Runtime's sigmoid is exact to a rounding of 1, not of its result: `absolute`."""
        if not tensor.is_floating_point() or tensor.layout is not torch.strided:
            return
        step = uniform(tensor, self._generator) * (roundings * torch.finfo(tensor.dtype).eps)
        moved = (tensor + (step / 2 if absolute else step * tensor)).to(tensor.dtype)
        # Short numbers such as 0, 3 and 0.5 come from exact arithmetic, in every runtime.
        tensor.copy_(torch.where(tensor == tensor.bfloat16(), tensor, moved))


def uniform(like: torch.Tensor, generator: torch.Generator) -> torch.Tensor:
    """Values between -1 and 1."""
    dtype = torch.promote_types(like.dtype, torch.float32)
    return (2 * torch.rand(like.shape, generator=generator, dtype=dtype) - 1).to(like.device)
