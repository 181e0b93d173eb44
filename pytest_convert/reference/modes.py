"""Ways to run a PyTorch model under watch, without changing or copying it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from pytest_convert.arithmetic.evaluation import ELEMENT
from pytest_convert.core import nest

_HALVES = (torch.float16, torch.bfloat16)


class Mode(TorchFunctionMode):
    """Hands each torch call to `call`, with its name bare: `gt` for `__gt__` and `gt_` alike."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name = getattr(func, "__name__", "").strip("_")
        if name == "deepcopy":
            # Its memo is no operand, and holds half-built objects that cannot be walked.
            func = functools.update_wrapper(functools.partial(func, memo=args[1]), func)
            args = args[:1]
        return self.call(name, func, args, kwargs or {})

    def call(self, name: str, func: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        raise NotImplementedError


class DispatchMode(TorchDispatchMode):
    """The base of modes that see ATen's ops, below Python, and so see scripted modules too."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Saying yes would make the first op import torch._dynamo, which takes a second."""
        return False


def tensors_in(value: Any) -> list[torch.Tensor]:
    return nest.find(value, torch.Tensor)


def shares_memory(tensor: torch.Tensor, others: Sequence[torch.Tensor]) -> bool:
    address = tensor.untyped_storage().data_ptr()
    return any(other.untyped_storage().data_ptr() == address for other in others)


def fresh(result: Any, operands: list[torch.Tensor]) -> list[torch.Tensor]:
    """The tensors that a call computed, as opposed to views of what it was given."""
    return [t for t in tensors_in(result) if t._base is None and not any(t is o for o in operands)]


class Meter(Mode):
    """Estimates a run's multiply-adds. Unlike its time, they are the same on every machine."""

    def __init__(self) -> None:
        super().__init__()
        self.work = 0.0
        self.steps = 0

    def call(self, name: str, func: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        result = func(*args, **kwargs)
        operands = tensors_in((args, kwargs))
        if made := tensors_in(result):
            self.steps += 1
            depth = ELEMENT if fresh(result, operands) else 0  # The work for each element.
            if name in ("matmul", "bmm", "mm", "einsum", "addmm", "baddbmm"):
                depth += max(t.shape[-1] for t in operands if t.ndim)
            elif "attention" in name:
                depth += 2 * max(operands[1].shape)
            if name not in ("embedding", "getitem", "get"):
                weights = [t for t in operands if isinstance(t, torch.nn.Parameter) and t.ndim > 1]
                channels = 1 if "conv" in name else -1
                width = made[0].shape[channels] if made[0].ndim > 1 else 1
                depth += sum(t.numel() for t in weights) // max(width, 1)
            self.work += made[0].numel() * depth
        return result


class Widen(Mode):
    """Keeps 16-bit floats in float32, even where the model asks for fewer bits."""

    def __init__(self) -> None:
        super().__init__()
        # One wide copy of each tensor, so that a write to it is not lost. The original is held
        # too, so that its id is not reused.
        self._copies: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}

    def call(self, name: str, func: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        args, kwargs = nest.replace((args, kwargs), torch.Tensor, self._wide)
        if name in ("half", "bfloat16"):
            return args[0].float()
        if name != "view":
            args, kwargs = nest.replace((args, kwargs), torch.dtype, _wide_dtype)
        return func(*args, **kwargs)

    def _wide(self, tensor: torch.Tensor) -> torch.Tensor:
        if tensor.dtype not in _HALVES:
            return tensor
        if id(tensor) not in self._copies:
            self._copies[id(tensor)] = tensor, tensor.float()
        return self._copies[id(tensor)][1]


def _wide_dtype(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype in _HALVES else dtype
