"""A record of each call of `torch.onnx.export`: the module as it was, and the graph as it came.

A script goes on after an export. It may load another checkpoint into the module, halve it, or
rewrite the file. So the module's state, the arguments and the file are all copied at the call.

A trace or an `ExportedProgram` has already frozen what its export will freeze, and would vouch for
it. So the calls that make those are watched too, and the module that they were given is kept.
"""

from __future__ import annotations

import contextlib
import inspect
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import torch

from pytest_convert.core import nest
from pytest_convert.core.errors import UsageError
from pytest_convert.graph import Graph
from pytest_convert.reference.state import Snapshot
from pytest_convert.script.patching import wrapped

_TORCHSCRIPT = ("trace", "trace_module", "freeze", "optimize_for_inference")


@dataclass(frozen=True)
class Model:
    module: torch.nn.Module
    state: Snapshot
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """Those that `torch.export.export` was given, where that came first."""

    classes: Mapping[type, Mapping[str, Any]] = field(default_factory=dict)
    """What the classes of its modules held. Scripts set flags there, and swap `forward`."""

    @classmethod
    def of(cls, module: torch.nn.Module) -> Model:
        with torch.inference_mode(False):
            return cls(module, Snapshot(module, copies_all=True), classes=_classes(module))

    @contextlib.contextmanager
    def as_it_was(self) -> Iterator[None]:
        now = Snapshot(self.module, self.state, copies_all=True)
        classes = {kind: dict(vars(kind)) for kind in self.classes}
        try:
            self.state.restore(thorough=True)
            _put_back(self.classes)
            yield
        finally:
            _put_back(classes)
            now.restore(thorough=True)


def _classes(module: torch.nn.Module) -> dict[type, Mapping[str, Any]]:
    kinds = {kind for each in module.modules() for kind in type(each).__mro__}
    return {kind: dict(vars(kind)) for kind in kinds if issubclass(kind, torch.nn.Module)}


def _put_back(classes: Mapping[type, Mapping[str, Any]]) -> None:
    for kind, held in classes.items():
        for name in {*vars(kind), *held}:
            if name.startswith("__"):  # Python keeps its own caches there.
                continue
            if name not in held:
                delattr(kind, name)
            elif name not in vars(kind) or vars(kind)[name] is not held[name]:
                setattr(kind, name, held[name])


@dataclass(frozen=True)
class Export:
    model: Model
    arguments: Mapping[str, Any]
    """The call's own, by name. Any `kwargs` are the last item of `args`, as torch allows."""
    started: int
    """By the clock that stamps files, in nanoseconds."""
    path: Path | None
    """None where it wrote to memory."""
    graph: Graph | None = None
    """A copy of what it wrote."""
    error: Exception | None = None
    was_training: bool = False


class Watcher:
    def __init__(self, folder: Path) -> None:
        """The copies go in `folder`."""
        self.exports: list[Export] = []
        self._folder = folder
        self._origins: dict[int, tuple[object, Model]] = {}
        """By the id of a trace or a program: that object, so that its id is not reused."""
        self._is_inside = False

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        program = torch.export.ExportedProgram
        with contextlib.ExitStack() as stack:
            for owner, name, watch in (
                (torch.onnx, "export", self._export),
                (torch.export, "export", self._program),
                (program, "run_decompositions", self._derived),
                *((torch.jit, name, self._derived) for name in _TORCHSCRIPT),
            ):
                stack.enter_context(wrapped(owner, name, self._outermost(watch)))
            yield

    def _outermost(self, watch: Callable[..., Any]) -> Callable[..., Any]:
        """Each of these functions may call another."""

        def around(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            if self._is_inside:
                return original(*args, **kwargs)
            self._is_inside = True
            try:
                given = inspect.signature(original).bind(*args, **kwargs).arguments
                return watch(lambda: original(*args, **kwargs), dict(given))
            finally:
                self._is_inside = False

        return around

    def _derived(self, call: Callable[[], Any], given: dict[str, Any]) -> Any:
        """What the call makes has the origin of its first argument."""
        source = next(iter(given.values()))
        if not isinstance(source, (torch.nn.Module, torch.export.ExportedProgram)):
            return call()
        model, made = self._model_of(source), call()
        self._origins[id(made)] = made, model
        return made

    def _program(self, call: Callable[[], Any], given: dict[str, Any]) -> Any:
        model = self._model_of(given["mod"])
        kept = {name: given.get(name) for name in ("args", "kwargs", "dynamic_shapes")}
        model, program = replace(model, arguments=_copied(model.module, kept)), call()
        self._origins[id(program)] = program, model
        return program

    def _export(self, call: Callable[[], Any], given: dict[str, Any]) -> Any:
        source, file = given.pop("model"), given.pop("f", None)
        model = self._model_of(source)
        arguments = _copied(model.module, given)
        default = inspect.signature(torch.onnx.export).parameters.get("dynamo")
        arguments.setdefault("dynamo", bool(default and default.default))
        if isinstance(source, torch.export.ExportedProgram):
            arguments |= {**model.arguments, "dynamo": True}
        folder = Path(tempfile.mkdtemp(dir=self._folder))
        name = file if isinstance(file, (str, os.PathLike)) else getattr(file, "name", None)
        path = Path(name).absolute() if isinstance(name, (str, os.PathLike)) else None
        export = Export(model, arguments, folder.stat().st_ctime_ns, path)
        export = replace(export, was_training=any(each.training for each in model.module.modules()))
        try:
            result = call()
        except Exception as error:
            self.exports.append(replace(export, error=error))
            raise
        self.exports.append(replace(export, graph=_kept(file, path, result, folder / "model.onnx")))
        return result

    def _model_of(self, source: Any) -> Model:
        if id(source) in self._origins:
            return self._origins[id(source)][1]
        if isinstance(source, torch.export.ExportedProgram):
            args, kwargs = source.example_inputs
            model = Model.of(source.module())
            return replace(model, arguments=_copied(model.module, {"args": args, "kwargs": kwargs}))
        if isinstance(source, torch.nn.Module):
            return Model.of(source)
        return Model.of(_Function(source))


class _Function(torch.nn.Module):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function

    def forward(self, *args: Any) -> Any:
        return self.function(*args)


def _copied(module: torch.nn.Module, given: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments, with tensors of their own. One that is passed twice stays one tensor."""
    arguments = dict(given)
    args, kwargs = arguments.get("args", ()), arguments.pop("kwargs", None)
    shapes = arguments.get("dynamic_shapes")
    if shapes is not None and hasattr(shapes, "dynamic_shapes"):  # It knows tensors by identity.
        arguments["dynamic_shapes"] = shapes.dynamic_shapes(module, args, kwargs)
    if kwargs:
        args = (*(args if isinstance(args, tuple) else (args,)), kwargs)
    with torch.inference_mode(False):
        copies = {id(tensor): tensor.detach().clone() for tensor in nest.find(args, torch.Tensor)}
    arguments["args"] = nest.replace(args, torch.Tensor, lambda tensor: copies[id(tensor)])
    for name in ("input_names", "output_names", "dynamic_axes"):  # A loop may change them.
        arguments[name] = nest.replace(arguments.get(name), str, str)
    return arguments


def _kept(file: Any, path: Path | None, result: Any, copy: Path) -> Graph:
    if hasattr(file, "flush"):
        file.flush()
    if path is not None:
        return Graph(path).copy(copy)
    if file is None:
        result.save(copy)
    elif hasattr(file, "getvalue"):
        copy.write_bytes(file.getvalue())
    else:
        raise UsageError(f"cannot read back what was exported to a {type(file).__name__}")
    return Graph(copy)
