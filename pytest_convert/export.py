"""PyTorch to ONNX."""

from __future__ import annotations

import contextlib
import importlib.util
import inspect
import os
import re
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from pytest_convert.errors import SetupError, StageError, UsageError, describe, require_known
from pytest_convert.graph import Graph
from pytest_convert.reference.module import ModuleReference
from pytest_convert.results import Stage
from pytest_convert.spec.space import Space
from pytest_convert.spec.tensor import Arrays

_ARGUMENTS = inspect.signature(torch.onnx.export).parameters
_OURS = {
    "opset_version": "choose opsets with the `convert_opsets` marker or --opsets",
    "dynamo": "choose the exporter with --convert-exporter",
    "f": "keep the file with --convert-keep",
    **{
        name: f"pass `{name}` to the fixture itself"
        for name in ("model", "args", "kwargs", "input_names", "output_names", "dynamic_axes")
    },
}


@dataclass(frozen=True)
class Exporter:
    reference: ModuleReference
    space: Space
    opset: int
    asked: str = "legacy"
    output_names: Sequence[str] = ()
    output_axes: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in self.options.keys() & _OURS.keys():
            raise UsageError(f"`export` cannot set {name}: {_OURS[name]}")
        require_known("`export` argument", self.options, [n for n in _ARGUMENTS if n not in _OURS])

    @property
    def kind(self) -> str:
        return self.asked if has_legacy_exporter() else "dynamo"

    def __call__(
        self,
        arrays: Arrays,
        path: Path,
        watch: contextlib.AbstractContextManager[Any] | None = None,
    ) -> tuple[Graph, list[warnings.WarningMessage]]:
        """Export on `arrays`. With `watch` around the model's run, nodes carry their sources."""
        names = [tensor.name for tensor in self.reference.call.tensors]
        outputs = list(self.output_names)
        for index in range(len(outputs), len(self.reference.output_names)):
            outputs.append(f"output_{index}" + "_" * (f"output_{index}" in names + outputs))
        route = self._legacy() if self.kind == "legacy" else self._dynamo()
        options = {**route, **self.options, "verbose": watch is not None}
        path.parent.mkdir(parents=True, exist_ok=True)
        with _exporting() as caught:
            model: Any = _Flat(self.reference, watch or contextlib.nullcontext())
            args = tuple(self.reference.tensors(arrays).values())
            if isinstance(self.reference.model, torch.jit.ScriptModule):
                # The exporter's own tracer cannot call into a scripted module.
                model = torch.jit.trace(model, args, check_trace=False)
            named = {"input_names": names, "output_names": outputs, "opset_version": self.opset}
            torch.onnx.export(model, args, str(path), **named, **options)  # type: ignore[arg-type]
            graph = Graph(path)
            opset = graph.opset
        if opset != self.opset:
            cause = f"the {self.kind} exporter cannot reach opset {self.opset}, and wrote {opset}"
            raise StageError(Stage.EXPORT, cause)
        if strangers := [name for name in graph.input_names if name not in names]:
            raise StageError(Stage.EXPORT, f"the graph has undeclared inputs: {strangers}")
        return graph, [w for w in caught if w.category.__name__ == "TracerWarning"]

    def save_trace(self, arrays: Arrays, path: Path) -> None:
        with _exporting():
            args = tuple(self.reference.tensors(arrays).values())
            model = _Flat(self.reference, contextlib.nullcontext())
            torch.jit.trace(model, args, check_trace=False).save(str(path))

    def _legacy(self) -> dict[str, Any]:
        tensors = self.reference.call.tensors
        axes = {t.name: {i: a.symbol for i, a in enumerate(t.axes) if a.dims} for t in tensors}
        dynamic = {name: found for name, found in axes.items() if found}
        return {"dynamo": False, "dynamic_axes": {**dynamic, **self.output_axes}}

    def _dynamo(self) -> dict[str, Any]:
        if importlib.util.find_spec("onnxscript") is None:
            raise SetupError("torch's dynamo exporter needs onnxscript: pip install onnxscript")
        dims = {
            name: torch.export.Dim(
                "d_" * (not name.isidentifier()) + re.sub(r"\W", "_", name), min=v[0], max=v[-1]
            )
            for name, v in self.space.dims.items()
            if len(v) > 1 and v.step == 1
        }
        # torch works out for itself how an axis such as past+seq follows from the others.
        shapes = tuple(
            {i: dims.get(a.text, torch.export.Dim.AUTO) for i, a in enumerate(t.axes) if a.dims}
            for t in self.reference.call.tensors
        )
        return {"dynamic_shapes": (shapes,), **({"dynamo": True} if "dynamo" in _ARGUMENTS else {})}


def has_legacy_exporter() -> bool:
    moved = importlib.util.find_spec("torch.onnx._internal.torchscript_exporter")
    return "dynamo" in _ARGUMENTS and bool(moved or hasattr(torch.onnx.utils, "_model_to_graph"))


@contextlib.contextmanager
def _exporting() -> Iterator[list[warnings.WarningMessage]]:
    # Not under no_grad: nn.MultiheadAttention would take a fused path that has no export.
    with _silence(), warnings.catch_warnings(record=True) as caught, torch.enable_grad():
        warnings.simplefilter("always")
        try:
            yield caught
        except Exception as error:
            # The new exporter wraps each cause in a page of advice.
            wrapped = type(error).__module__.endswith("exporter._errors")
            cause = describe(error.__cause__ if wrapped and error.__cause__ else error)
            cause = cause.split("[Caused by")[0].split("Please feel free")[0]
            raise StageError(Stage.EXPORT, cause.strip()) from error


class _Flat(torch.nn.Module):
    """The model as a function from tensors to tensors, with everything else closed over."""

    def __init__(self, reference: ModuleReference, watch: contextlib.AbstractContextManager[Any]):
        super().__init__()
        model = reference.model
        if isinstance(model, torch.jit.ScriptModule):
            self.model = model
        else:
            # Sharing the model's tables keeps each weight and node named as the user's own export
            # names it, and names decide some of X2Paddle's faults.
            for table in ("_modules", "_parameters", "_buffers", "_non_persistent_buffers_set"):
                vars(self)[table] = vars(model)[table]
        self.training = False
        vars(self).update(_reference=reference, _watch=watch)

    def forward(self, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        reference: ModuleReference = vars(self)["_reference"]
        names = [tensor.name for tensor in reference.call.tensors]
        with vars(self)["_watch"]:
            return tuple(reference.forward(dict(zip(names, tensors, strict=True))).values())


@contextlib.contextmanager
def _silence() -> Iterator[None]:
    """The exporter's C++ writes warnings and whole graphs straight to the file descriptors."""
    with tempfile.TemporaryFile("w") as sink:
        saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
        try:
            for descriptor in saved:
                os.dup2(sink.fileno(), descriptor)
            with contextlib.redirect_stdout(sink), contextlib.redirect_stderr(sink):
                yield
        finally:
            for descriptor, copy in saved.items():
                os.dup2(copy, descriptor)
                os.close(copy)
