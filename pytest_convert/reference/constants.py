"""The whole numbers in a model's own code. Tracing drops those that only decide a branch."""

from __future__ import annotations

import types
from collections.abc import Iterator

import torch


def of(model: torch.nn.Module) -> set[int]:
    """The whole numbers in the methods and attributes of each module that is not torch's own."""
    found: set[int] = set()
    for module in model.modules():
        if not type(module).__module__.startswith("torch."):
            for member in (*vars(type(module)).values(), *vars(module).values()):
                found.update(_within(member))
    return found


def _within(value: object) -> Iterator[int]:
    if isinstance(value, types.FunctionType):
        value = value.__code__
    if isinstance(value, types.CodeType):
        value = value.co_consts
    if isinstance(value, tuple):
        for item in value:
            yield from _within(item)
    elif isinstance(value, int):
        yield abs(value)
