"""Decisions that rounding alone can flip: argmax, thresholds, rounding, and the order of ties.

Only the operands of a decision are pushed, and only by their own rounding noise. So a run in which
no decision flips gives the reference's outputs again, and a clear decision must match exactly.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

from pytest_convert import nest
from pytest_convert.compare import tolerance
from pytest_convert.reference.modes import Mode, tensors_in, uniform

_RANKS = {"topk", "sort", "argsort"}
_PICKS = {"max", "min", "topk", "sort"}
_CASTS = {"to", "type", "type_as", "long", "int", "short", "char", "byte", "bool"}
_STEPS = {
    *("gt", "ge", "lt", "le", "eq", "ne", "greater", "greater_equal", "less", "less_equal"),
    *("argmax", "argmin", "argsort", "round", "floor", "ceil", "trunc", "sign", "nonzero"),
    *("floor_divide", "floordiv", "remainder", "mod", "fmod", "bucketize", "searchsorted"),
    *("threshold", "hardshrink", "fake_quantize_per_tensor_affine"),
}
NAMES = _RANKS | _PICKS | _STEPS | _CASTS | {"div"}


class Record(Mode):
    """Keeps the float operands of each decision."""

    def __init__(self) -> None:
        super().__init__()
        self.operands: list[torch.Tensor] = []
        self.ties = False

    def call(self, name: str, func: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if _decides(name, func, args, kwargs):
            self.operands += [t.clone() for t in tensors_in(args) if t.is_floating_point()]
            if _unordered(name, args, kwargs):
                ranked = args[0].sort(_axis(name, args, kwargs)).values
                ranked = ranked.movedim(_axis(name, args, kwargs), 0)
                self.ties |= bool((ranked[1:] == ranked[:-1]).any())
        return func(*args, **kwargs)


def reach(plain: Record, precise: Record | None, perturbed: Sequence[Record]) -> list[torch.Tensor]:
    """How far rounding could move each recorded operand. Exact values do not move."""
    reaches = []
    for index, operand in enumerate(plain.operands):
        others = [_same(record, index, operand) for record in (precise, *perturbed)]
        gaps = [(operand.double() - other).abs() for other in others if other is not None]
        if not gaps:
            reaches.append(torch.zeros_like(operand))
            continue
        noise = torch.stack(gaps).nan_to_num(0, 0, 0).amax(0)
        inexact = (gaps[0] if others[0] is not None else noise) > 0
        if operand.dtype is torch.float64:
            inexact = noise > 0
        values = (operand.float() if operand.dtype is torch.bfloat16 else operand).cpu().numpy()
        allowed = tolerance.allowance(values, noise.cpu().numpy())
        reaches.append(torch.as_tensor(allowed, device=operand.device) * inexact)
    return reaches


def _same(record: Record | None, index: int, like: torch.Tensor) -> torch.Tensor | None:
    if record is None or index >= len(record.operands):
        return None
    return record.operands[index] if record.operands[index].shape == like.shape else None


class Push(Mode):
    """Pushes each decision's operands. Runs 2k and 2k + 1 push in opposite directions."""

    def __init__(self, reaches: Sequence[torch.Tensor], number: int) -> None:
        super().__init__()
        self._reaches = iter(reaches)
        self._pair, self._sign = number // 2, -1 if number % 2 else 1
        self._generator = torch.Generator().manual_seed(self._pair)

    def call(self, name: str, func: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if not _decides(name, func, args, kwargs):
            return func(*args, **kwargs)
        pushed = nest.replace(args, torch.Tensor, self._push)
        if func.__name__.endswith("_") and not func.__name__.endswith("__"):
            pushed = (args[0].copy_(pushed[0]), *pushed[1:])
        result = func(*pushed, **kwargs)
        if name in _PICKS and args[0].ndim:
            axis, indices = _axis(name, args, kwargs), result[1]
            indices = indices if indices.ndim == args[0].ndim else indices.unsqueeze(axis)
            result[0].copy_(args[0].gather(axis, indices).reshape(result[0].shape))
        return result

    def _push(self, operand: torch.Tensor) -> torch.Tensor:
        reach = next(self._reaches, None) if operand.is_floating_point() else None
        if reach is None or reach.shape != operand.shape:
            return operand
        # The first pair pushes all the way, which settles every threshold against a constant.
        share = uniform(operand, self._generator) if self._pair else 1
        return (operand + self._sign * share * reach).to(operand.dtype)


class Shuffle(Mode):
    """Ranks each tensor in another order, so that exact ties fall differently."""

    def __init__(self, number: int) -> None:
        super().__init__()
        self._generator = torch.Generator().manual_seed(number)

    def call(self, name: str, func: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        if not _unordered(name, args, kwargs):
            return func(*args, **kwargs)
        axis = _axis(name, args, kwargs)
        order = torch.randperm(args[0].shape[axis], generator=self._generator).to(args[0].device)
        result = func(args[0].index_select(axis, order), *args[1:], **kwargs)
        indices = result if name == "argsort" else result[1]
        indices.copy_(order[indices])
        return result


def _decides(name: str, func: Callable[..., Any], args: Any, kwargs: Any) -> bool:
    if name not in NAMES or not tensors_in(args[:1]):
        return False
    if name in _CASTS:
        result = func(*args, **kwargs)
        return torch.is_tensor(result) and not result.is_floating_point()
    if name in ("max", "min"):
        return "dim" in kwargs or (len(args) > 1 and isinstance(args[1], int))
    return name != "div" or kwargs.get("rounding_mode") is not None


def _unordered(name: str, args: Any, kwargs: Any) -> bool:
    return name in _RANKS and not kwargs.get("stable") and bool(args) and args[0].ndim > 0


def _axis(name: str, args: Any, kwargs: Any) -> int:
    position = 2 if name == "topk" else 1
    axis: int | None = args[position] if len(args) > position else kwargs.get("dim")
    return -1 if axis is None else axis
