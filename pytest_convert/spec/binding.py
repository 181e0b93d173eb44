"""Binding declared inputs, or an export script's `args`, to `forward`'s parameters."""

from __future__ import annotations

import contextlib
import inspect
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch

from pytest_convert.core import naming, nest
from pytest_convert.core.errors import UsageError, require_known
from pytest_convert.spec import dynamic_shapes
from pytest_convert.spec.arguments import ModuleArguments
from pytest_convert.spec.dynamic_shapes import DynamicShapes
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
    if any(map(torch.nn.parameter.is_lazy, itertools.chain(model.parameters(), model.buffers()))):
        raise UsageError(f"{role} has lazy layers with no weights yet: call it once first")


def bind(model: torch.nn.Module, inputs: Mapping[str, Any], constants: Mapping[str, Any]) -> Call:
    """Bind declared inputs: by name if every name is a parameter of `forward`, else by position."""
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
        call = _checked(model, Call(tuple(inputs.values()), {}, constants))
        slots: list[nest.Path] = [(_nth(positional, index),) for index in range(len(inputs))]
        _require_uncrossed("`inputs`", list(inputs), slots, named)
        return call
    # The leading ones go by position, so that forward hooks see what they would in real use.
    lead = next((i for i, name in enumerate(positional) if name not in inputs), len(positional))
    rest = [name for name in dict.fromkeys([*named[lead:], *inputs]) if name not in named[:lead]]
    args = tuple(inputs[name] for name in positional[:lead])
    return _checked(model, Call(args, {n: inputs[n] for n in rest if n in inputs}, constants))


def bind_file(
    model: torch.nn.Module, inputs: Mapping[str, Any], constants: Mapping[str, Any]
) -> Call:
    """Bind a graph's inputs: by name where they name a parameter, and the rest in order."""
    parameters = _parameters(model)
    named = [n for n, p in parameters.items() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    paths: list[nest.Path] = [(name,) for name in named]
    meant = {name: naming.meant(name, paths) for name in inputs}
    slots = {name: named[index] for name, index in meant.items() if index is not None}
    free = [name for name in named if name not in (*slots.values(), *constants)]
    others = [name for name in inputs if name not in slots]
    if not slots or len(others) > len(free) or len(set(slots.values())) < len(slots):
        return bind(model, inputs, constants)
    if _Kind.VAR_KEYWORD in {parameter.kind for parameter in parameters.values()}:
        # A name that is no parameter may be meant for `**kwargs`.
        with contextlib.suppress(UsageError):
            return bind(model, inputs, constants)
    slots.update(zip(others, free, strict=False))
    return bind(model, {slots[name]: tensor for name, tensor in inputs.items()}, constants)


@dataclass(frozen=True)
class Script:
    """An export script's `args`, read as `torch.onnx.export` reads them."""

    call: Call
    sample: Mapping[str, torch.Tensor]
    numbers: Mapping[str, float]
    """The Python numbers, which the legacy exporter makes inputs of the graph."""
    names: Sequence[str]
    """A name for each tensor and number, in the order in which torch gives names out."""
    shapes: DynamicShapes = field(default_factory=DynamicShapes)


def from_args(model: torch.nn.Module, given: ModuleArguments, exporter: str) -> Script:
    args, overrides, legacy = given.args, given.inputs, exporter == "legacy"
    has_shapes = given.dynamic_shapes is not None and not legacy
    axes = {} if has_shapes else given.dynamic_axes  # As torch does, where it is given both.
    # The legacy exporter hands a list to `forward` whole.
    spread = isinstance(args, tuple) or (isinstance(args, list) and (not legacy or given.kwargs))
    positional = list(args) if spread else [args]
    keywords: dict[Any, Any] = {}
    if positional and isinstance(positional[-1], Mapping):
        keywords = dict(positional.pop())
    parameters = _parameters(model)
    order = [n for n, p in parameters.items() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    leading = [name for name in order if parameters[name].kind is not _Kind.KEYWORD_ONLY]
    arguments = {_nth(leading, index): value for index, value in enumerate(positional)}
    slots = list(arguments)
    if legacy and not given.kwargs and not isinstance(model, torch.jit.ScriptModule):
        # It passes every parameter by position, so it passes the defaults too.
        defaults = {n: p.default for n, p in parameters.items() if p.default is not p.empty}
        later = {**defaults, **keywords}
        arguments |= {name: later[name] for name in order if name in later.keys() - slots}
    elif legacy or axes:
        arguments |= {name: keywords[name] for name in order if name in keywords}
    arguments.update(keywords)

    leaves = dict(nest.leaves(arguments))
    tensors = [path for path, leaf in leaves.items() if torch.is_tensor(leaf)]
    paths = [p for p, leaf in leaves.items() if p in tensors or isinstance(leaf, (int, float))]
    names = list(given.input_names)
    if not legacy:
        paths = tensors
        if len(names) <= len(leaves):
            names = names[: len(paths)]
    elif given.kwargs:  # Numbers are closed over then, and take only the names that are spare.
        numbers = [path for path in paths if path not in tensors]
        spare = numbers[: max(0, len(names) - len(tensors))]
        paths = [path for path in paths if path in tensors or path in spare]
    if extra := names[len(paths) :]:
        raise UsageError(f"`input_names` has more names than `args` has tensors: drop {extra}")
    _require_uncrossed("`input_names`", names, paths, order)
    for path in paths[len(names) :]:
        name = "_".join(map(str, [_default_name(parameters, path[0]), *path[1:]]))
        while name in (*names, *given.output_names):
            name += "_"
        names.append(name)
    name_of = dict(zip(paths, names, strict=True))

    def declared(path: nest.Path, value: Any) -> Any:
        if not torch.is_tensor(value):
            _require_no_tensors_in(value)
            return value
        name = name_of[path]
        if name in overrides:
            tensor = Tensor.declared(name, overrides[name])
        else:
            tensor = Tensor.like(name, value, axes.get(name) or {})
        return replace(tensor, on_cpu=value.device.type == "cpu")

    def declared_in(slot: nest.Key, argument: Any) -> Any:
        return nest.mapped(argument, declared, (slot,), is_leaf=nest.is_dataclass)

    sample = {name_of[path]: leaves[path] for path in tensors}
    require_known("input", overrides, sample)
    call = Call(
        tuple(declared_in(slot, value) for slot, value in zip(slots, positional, strict=True)),
        {str(n): declared_in(n, keywords[n]) for n in arguments if n in keywords},
        given.kwargs,
    )
    closed = {name_of[path]: leaves[path] for path in paths if path not in tensors}
    script = Script(_checked(model, call), sample, closed, names)
    if not has_shapes:
        return script
    shapes = given.dynamic_shapes
    if hasattr(shapes, "dynamic_shapes"):  # A ShapesCollection knows tensors by their identity.
        shapes = shapes.dynamic_shapes(model, tuple(positional), keywords)
    signature = inspect.Signature(list(parameters.values()))
    bound = signature.bind(*call.args, **call.kwargs, **call.constants)
    found = dynamic_shapes.read(shapes, bound, list(call.constants))
    args, kwargs = nest.replace(
        (call.args, dict(call.kwargs)), Tensor, lambda old: found.tensors.get(old.name, old)
    )
    return replace(script, call=Call(args, kwargs, call.constants), shapes=found)


def _require_no_tensors_in(value: Any) -> None:
    """A dataclass may hold settings, but torch's exporters take no tensors from one."""
    if nest.find(value, torch.Tensor):
        raise UsageError(
            f"`args` holds tensors in a {type(value).__name__}: pass them in tuples, lists or dicts"
        )


def _require_uncrossed(
    origin: str, names: Sequence[str], paths: Sequence[nest.Path], parameters: Sequence[str]
) -> None:
    """Refuse a name that `forward` has for another argument, whether or not that one is fed."""
    unfed = [(name,) for name in parameters if (name,) not in paths]
    if found := naming.crossed(names, [*paths, *unfed]):
        name, path = found
        raise UsageError(
            f"{origin} gives the name {name!r} to the argument that `forward` takes as "
            f"{naming.dotted(path)!r}, though `forward` has that name for another. Whoever feeds "
            "the graph by name would cross them: put the names in the order of the arguments"
        )


def _nth(parameters: Sequence[str], index: int) -> str | int:
    """The parameter that takes an argument, or the argument's number if `*args` does."""
    return parameters[index] if index < len(parameters) else index


def _default_name(parameters: Mapping[str, inspect.Parameter], slot: str | int) -> str:
    if isinstance(slot, str):
        return slot
    return list(parameters)[slot] if slot < len(parameters) else f"input_{slot}"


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
