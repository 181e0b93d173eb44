"""Binding declared inputs, or an export script's `args`, to `forward`'s parameters."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from pytest_convert import nest
from pytest_convert.arguments import ModuleArguments
from pytest_convert.errors import UsageError, require_known
from pytest_convert.spec.signature import tensors_of
from pytest_convert.spec.tensor import Tensor

_Kind = inspect.Parameter


@dataclass(frozen=True)
class Call:
    """The arguments of `forward`, with a `Tensor` wherever an input goes."""

    args: tuple[Any, ...]
    kwargs: Mapping[str, Any]
    constants: Mapping[str, Any]

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return tensors_of((self.args, dict(self.kwargs)))

    def __call__(self, model: torch.nn.Module, tensors: Mapping[str, torch.Tensor]) -> Any:
        args, kwargs = nest.replace(
            (self.args, dict(self.kwargs)), Tensor, lambda tensor: tensors[tensor.name]
        )
        return model(*args, **kwargs, **self.constants)


def require_module(model: object, role: str) -> None:
    if not isinstance(model, torch.nn.Module):
        raise UsageError(f"{role} must be a torch.nn.Module, not {model!r:.80}")
    if isinstance(model, (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel)):
        raise UsageError(f"a {type(model).__name__} cannot be exported: pass its `.module`")


def bind(model: torch.nn.Module, inputs: Mapping[str, Any], constants: Mapping[str, Any]) -> Call:
    """By name when every name is a parameter of `forward`, else by position."""
    parameters = _parameters(model)
    named = [n for n, p in parameters.items() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    positional = [n for n in named if parameters[n].kind is not _Kind.KEYWORD_ONLY]
    kinds = {p.kind for p in parameters.values()}
    spills = _Kind.VAR_KEYWORD in kinds and _Kind.VAR_POSITIONAL not in kinds
    required = {n for n in named if parameters[n].default is _Kind.empty} - set(constants)
    by_name = set(inputs) <= set(named) or (
        spills and required <= set(inputs) and (bool(required) or len(inputs) > len(positional))
    )
    if not by_name:
        return _checked(model, Call(tuple(inputs.values()), {}, constants))
    # The leading ones go by position, so that forward hooks see what they would in real use.
    lead = next((i for i, name in enumerate(positional) if name not in inputs), len(positional))
    rest = [name for name in dict.fromkeys([*named[lead:], *inputs]) if name not in named[:lead]]
    args = tuple(inputs[name] for name in positional[:lead])
    return _checked(model, Call(args, {n: inputs[n] for n in rest if n in inputs}, constants))


def from_args(model: torch.nn.Module, given: ModuleArguments) -> tuple[Call, dict[str, Any]]:
    """Read arguments as `torch.onnx.export` takes them. Returns the call and its tensors."""
    args, overrides = given.args, given.inputs
    positional = list(args) if isinstance(args, (tuple, list)) else [args]
    keywords = dict(positional.pop()) if positional and isinstance(positional[-1], Mapping) else {}
    order = list(_parameters(model))
    keywords = {name: keywords[name] for name in [*order, *keywords] if name in keywords}
    names = list(given.input_names)
    count = sum(torch.is_tensor(leaf) for _, leaf in nest.leaves((positional, keywords)))
    sample: dict[str, Any] = {}

    def walk(default: str, value: Any) -> Any:
        if torch.is_tensor(value):
            name = names.pop(0) if names else default
            sample[name] = value
            if name in overrides:
                tensor = Tensor.declared(name, overrides[name])
            else:
                tensor = Tensor.like(name, value, given.dynamic_axes.get(name, {}))
            return replace(tensor, on_cpu=value.device.type == "cpu")
        if isinstance(value, Mapping):
            return {key: walk(f"{default}_{key}", item) for key, item in value.items()}
        if isinstance(value, (tuple, list)):
            items = [walk(f"{default}_{i}", item) for i, item in enumerate(value)]
            return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
        # torch gives a Python number a name too. Here it is closed over, and its name dropped.
        if isinstance(value, (int, float)) and len(names) > count - len(sample):
            names.pop(0)
        return value

    call = Call(
        tuple(walk(_nth(order, i), value) for i, value in enumerate(positional)),
        {name: walk(name, value) for name, value in keywords.items()},
        given.kwargs,
    )
    if names:
        raise UsageError(f"`input_names` has more names than `args` has tensors: drop {names}")
    require_known("input", overrides, sample)
    return _checked(model, call), sample


def _nth(parameters: Sequence[str], index: int) -> str:
    return parameters[index] if index < len(parameters) else f"input_{index}"


def _parameters(model: torch.nn.Module) -> Mapping[str, inspect.Parameter]:
    if isinstance(model, torch.jit.ScriptModule):
        arguments = model.forward.schema.arguments[1:]  # type: ignore[attr-defined]
        return {
            a.name: _Kind(
                a.name,
                _Kind.POSITIONAL_OR_KEYWORD,
                default=a.default_value if a.has_default_value() else _Kind.empty,
            )
            for a in arguments
        }
    return inspect.signature(model.forward).parameters


def _checked(model: torch.nn.Module, call: Call) -> Call:
    if tensors := [name for name, value in call.constants.items() if torch.is_tensor(value)]:
        raise UsageError(
            f"`kwargs` holds the tensor {tensors[0]!r}, which would be frozen into the graph: "
            "declare it in `inputs` or `args`"
        )
    signature = inspect.Signature(list(_parameters(model).values()))
    try:
        signature.bind(*call.args, **call.kwargs, **call.constants)
    except TypeError as error:
        advice = (
            "If it is not a tensor, pass it in `kwargs`; else declare it in `inputs`"
            if "missing" in str(error)
            else "Make `inputs` and `kwargs` match its parameters"
        )
        parameters = ", ".join(signature.parameters)
        raise UsageError(
            f"{type(model).__name__}.forward({parameters}): {error}. {advice}"
        ) from None
    return call
