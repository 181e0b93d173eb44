"""The arguments of a call of `torch.onnx.export`, pasted into `convert_roundtrip` as they are."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import fields
from typing import Any

import torch

from pytest_convert.core import nest, parsing
from pytest_convert.core.plain import plain
from pytest_convert.spec.arguments import ModuleArguments

_OWN = {each.name for each in fields(ModuleArguments)}
_OF_TORCH = inspect.signature(torch.onnx.export).parameters.keys() - _OWN


def arguments(second: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """As the fixture's own. `second` follows the model: `inputs`, or else an export's `args`."""
    found = {name: value for name, value in given.items() if name not in _OF_TORCH}
    if options := {name: given[name] for name in given.keys() & _OF_TORCH}:
        found["export"] = {**(found.get("export") or {}), **options}
    if second is not None:
        is_example = bool(nest.find(second, torch.Tensor)) or second == ()
        if isinstance(second, Mapping) and "input_names" not in found:
            is_example = False  # Tensors in `inputs` are a common slip, with an error of its own.
        name = "args" if is_example and found.get("args") is None else "inputs"
        found[name] = second
    if found.get("opset_version") is not None:
        parsing.require_opset(plain(found["opset_version"]))
    args, kwargs = found.get("args"), found.get("kwargs")
    is_a_call = args is not None or found.get("inputs") is None
    if is_a_call and isinstance(kwargs, Mapping) and nest.find(kwargs, torch.Tensor):
        # torch reads a dict at the end of `args` as the keywords.
        if not isinstance(args, tuple):
            args = () if args is None else (args,)
        found |= {"args": (*args, kwargs), "kwargs": None}
    return found
