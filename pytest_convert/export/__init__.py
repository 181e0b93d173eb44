"""PyTorch to ONNX.

With `args`, the export is the user's own call of `torch.onnx.export`: their model, their arguments
and their `dynamic_axes`. Declared `inputs` or `kwargs` describe no such call, so the model is then
exported as a function of its tensors alone. Either way it starts from the state in which the model
came, and leaves nothing in it.
"""

from __future__ import annotations

import contextlib
import copy
import importlib.util
import inspect
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from pytest_convert.core import allocator
from pytest_convert.core.arrays import Arrays
from pytest_convert.core.errors import SetupError, StageError, UsageError, require_known
from pytest_convert.core.results import Stage
from pytest_convert.export.flat import Flat, Watch
from pytest_convert.export.refusal import exporting
from pytest_convert.graph import Graph
from pytest_convert.reference.module import ModuleReference
from pytest_convert.spec.binding import Script
from pytest_convert.spec.dynamic_shapes import DynamicShapes
from pytest_convert.spec.space import Space

_ARGUMENTS = inspect.signature(torch.onnx.export).parameters
_OURS = {
    "f": "keep the file with --convert-keep",
    **{
        name: f"pass `{name}` to the fixture itself"
        for name in (
            *("model", "args", "kwargs", "input_names", "output_names", "dynamic_axes"),
            *("opset_version", "dynamo"),
        )
    },
}


@dataclass(frozen=True)
class OwnCall:
    """What the user passes to `torch.onnx.export`."""

    args: Any
    input_names: Sequence[str]
    script: Script


@dataclass(frozen=True)
class Exporter:
    reference: ModuleReference
    space: Space
    opset: int
    asked: str = "legacy"
    output_names: Sequence[str] = ()
    dynamic_axes: Mapping[str, Any] = field(default_factory=dict)
    """The user's own. Left out, they follow from the declared shapes."""
    options: Mapping[str, Any] = field(default_factory=dict)
    own: OwnCall | None = None
    shapes: DynamicShapes = field(default_factory=DynamicShapes)
    """The user's `dynamic_shapes`, which only the dynamo exporter reads."""

    def __post_init__(self) -> None:
        for name in self.options.keys() & _OURS.keys():
            raise UsageError(f"`export` cannot set {name}: {_OURS[name]}")
        require_known("`export` argument", self.options, [n for n in _ARGUMENTS if n not in _OURS])

    @property
    def kind(self) -> str:
        return available(self.asked)

    def __call__(
        self, arrays: Arrays, path: Path, watch: Watch | None = None
    ) -> tuple[Graph, list[warnings.WarningMessage]]:
        """Export on `arrays`. With `watch` around the model's run, nodes carry their sources."""
        if self.kind == "dynamo" and importlib.util.find_spec("onnxscript") is None:
            raise SetupError("torch's dynamo exporter needs onnxscript: pip install onnxscript")
        names = self._input_names
        outputs = list(self.output_names)
        for index in range(len(outputs), len(self.reference.output_names)):
            name = f"output_{index}"
            if name in names or name in outputs:
                name += "_"
            outputs.append(name)
        options: dict[str, Any] = {"output_names": outputs, "opset_version": self.opset}
        if "dynamo" in _ARGUMENTS:
            options["dynamo"] = self.kind == "dynamo"
        options |= {**self._input_options(), **self.options, "verbose": watch is not None}
        path.parent.mkdir(parents=True, exist_ok=True)
        if self.kind == "dynamo":
            _forget_earlier_exports()
        with self.reference.restoring(thorough=True), exporting() as caught:
            given = self._model_and_args(arrays, watch or contextlib.nullcontext())
            with given as (model, args), allocator.reusing_memory():
                torch.onnx.export(model, args, str(path), **options)
            graph = self._with_input_names(Graph(path))
            opset = graph.opset
        if opset != self.opset:
            cause = f"the {self.kind} exporter cannot reach opset {self.opset}, and wrote {opset}"
            raise StageError(Stage.EXPORT, cause)
        if strangers := [name for name in graph.input_names if name not in names]:
            raise StageError(Stage.EXPORT, f"the graph has undeclared inputs: {strangers}")
        return graph, [w for w in caught if w.category.__name__ == "TracerWarning"]

    def save_trace(self, arrays: Arrays, path: Path) -> None:
        with self.reference.restoring(thorough=True), exporting():
            args = tuple(self.reference.tensors(arrays).values())
            model = Flat(self.reference, contextlib.nullcontext())
            torch.jit.trace(model, args, check_trace=False).save(str(path))

    @property
    def _input_names(self) -> list[str]:
        if self.own is not None and self.kind == "legacy":
            return list(self.own.script.names)
        return [tensor.name for tensor in self.reference.call.tensors]

    @contextlib.contextmanager
    def _model_and_args(self, arrays: Arrays, watch: Watch) -> Iterator[tuple[Any, Any]]:
        model, tensors = self.reference.model, self.reference.tensors(arrays)
        scripted = isinstance(model, torch.jit.ScriptModule)
        call = self.reference.call
        takes_tensors = call.args == call.tensors and not call.constants
        if self.own is None and scripted and takes_tensors and self.kind == "legacy":
            yield model, tuple(tensors.values())  # A frozen module cannot be wrapped.
            return
        if self.own is None:
            flat, args = Flat(self.reference, watch), tuple(tensors.values())
            # The exporter's own tracer cannot call into a scripted module.
            exported = torch.jit.trace(flat, args, check_trace=False) if scripted else flat
            yield exported, args
            return
        # A copy keeps the types of the nests, and a tensor that is passed twice stays one tensor.
        copies = {id(t): _like(t, tensors[name]) for name, t in self.own.script.sample.items()}
        with contextlib.ExitStack() as stack:
            if not scripted and not isinstance(watch, contextlib.nullcontext):
                stack.enter_context(_around_forward(model, watch))
            yield model, copy.deepcopy(self.own.args, copies)

    def _input_options(self) -> dict[str, Any]:
        """The arguments that name the inputs and say which of their axes are dynamic."""
        names, tensors = self._input_names, self.reference.call.tensors
        declared = {t.name: {i: a.symbol for i, a in enumerate(t.axes) if a.dims} for t in tensors}
        axes = {name: found for name, found in declared.items() if found}
        axes = dict(self.dynamic_axes) or axes
        if self.kind == "legacy":
            return {"input_names": names, "dynamic_axes": axes}
        if self.own is None:
            shapes = self._dynamic_shapes()
            if self.shapes.given is not None:
                shapes = tuple(self.shapes.entries.get(tensor.name) for tensor in tensors)
            return {"input_names": names, "dynamic_shapes": (shapes,)}
        if self.shapes.given is not None:
            given = list(self.own.input_names) or None
            return {"input_names": given, "dynamic_shapes": self.shapes.given}
        if axes and not self.dynamic_axes:  # `inputs` has made axes of `args` dynamic.
            return {"input_names": names, "dynamic_axes": {n: axes.get(n, {}) for n in names}}
        # Whether this exporter can read `dynamic_axes` depends on how many names it is given.
        return {"input_names": list(self.own.input_names) or None, "dynamic_axes": axes or None}

    def _dynamic_shapes(self) -> tuple[Any, ...]:
        """Each input's dynamic axes, by plain names: a `Dim` with a range can freeze its axis."""
        takes_names = importlib.util.find_spec("torch.onnx._internal.exporter._dynamic_shapes")
        names = [name for name, sizes in self.space.dims.items() if len(sizes) > 1 and takes_names]
        # torch works out for itself how an axis such as past+seq follows from the others.
        return tuple(
            {
                index: axis.symbol if axis.text in names else torch.export.Dim.AUTO
                for index, axis in enumerate(tensor.axes)
                if axis.dims
            }
            for tensor in self.reference.call.tensors
        )

    def _with_input_names(self, graph: Graph) -> Graph:
        """The graph, with our names on the inputs that the dynamo exporter named itself."""
        names = self._input_names
        if self.own is None or self.kind == "legacy" or len(graph.inputs) != len(names):
            return graph
        given = len(self.own.input_names)
        if set(graph.input_names[given:]) <= set(names):
            return graph
        model = graph.editable()
        for value, name in list(zip(model.graph.inputs, names, strict=False))[given:]:
            value.name = name
        return Graph.save(model, graph.path.with_name(f"named-{graph.path.name}"))


def available(exporter: str) -> str:
    """The exporter that this torch uses when it is asked for that one."""
    return exporter if has_legacy_exporter() else "dynamo"


def default_opset() -> int:
    from torch.onnx._constants import ONNX_DEFAULT_OPSET

    return int(ONNX_DEFAULT_OPSET)


def has_legacy_exporter() -> bool:
    moved = importlib.util.find_spec("torch.onnx._internal.torchscript_exporter")
    return "dynamo" in _ARGUMENTS and bool(moved or hasattr(torch.onnx.utils, "_model_to_graph"))


def _forget_earlier_exports() -> None:
    """Make this export the process's first, as it is in the user's script.

    torch 2.13 swaps in other kernels for RNNs during an export, and leaves the old ones in its
    dispatch cache. So a second export of an RNN finds its length static, and raises.
    """
    for op in torch._ops.get_cached_ops():
        op._dispatch_cache.clear()


def _like(original: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
    """`values`, laid out in memory as the user's tensor is if they have its shape."""
    if original.shape == values.shape:
        values = torch.empty_like(original, dtype=values.dtype, device=values.device).copy_(values)
    return values


@contextlib.contextmanager
def _around_forward(model: torch.nn.Module, watch: Watch) -> Iterator[None]:
    """Enter `watch` for the model's own run, and not for the exporter's work around it."""
    with contextlib.ExitStack() as entered:

        def enter(*_: object) -> None:
            entered.enter_context(watch)

        with (
            model.register_forward_pre_hook(enter, prepend=True),
            model.register_forward_hook(lambda *_: entered.close(), always_call=True),
        ):
            yield
