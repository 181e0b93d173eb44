"""PyTorch to ONNX."""

from __future__ import annotations

import contextlib
import inspect
import os
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from pytest_convert.errors import StageError, UsageError, describe, require_known
from pytest_convert.graph import Graph
from pytest_convert.reference.module import ModuleReference
from pytest_convert.results import Stage
from pytest_convert.spec.tensor import Arrays

_OURS = {
    "opset_version": "choose opsets with the `convert_opsets` marker or --opsets",
    "f": "keep the file with --convert-keep",
    **{
        name: f"pass `{name}` to the fixture itself"
        for name in ("model", "args", "kwargs", "input_names", "output_names", "dynamic_axes")
    },
}


@dataclass(frozen=True)
class Exporter:
    reference: ModuleReference
    opset: int
    output_names: Sequence[str] = ()
    output_axes: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in self.options.keys() & _OURS.keys():
            raise UsageError(f"`export` cannot set {name}: {_OURS[name]}")
        accepted = inspect.signature(torch.onnx.export).parameters
        require_known("`export` argument", self.options, [n for n in accepted if n not in _OURS])

    def __call__(
        self,
        arrays: Arrays,
        path: Path,
        watch: contextlib.AbstractContextManager[Any] | None = None,
    ) -> tuple[Graph, list[warnings.WarningMessage]]:
        """Export on `arrays`. With `watch` around the model's run, nodes carry their sources."""
        tensors = self.reference.call.tensors
        names = [tensor.name for tensor in tensors]
        outputs = list(self.output_names)
        for index in range(len(outputs), len(self.reference.output_names)):
            outputs.append(f"output_{index}" + "_" * (f"output_{index}" in names + outputs))
        axes = {t.name: {i: a.symbol for i, a in enumerate(t.axes) if a.dims} for t in tensors}
        options = {"dynamo": False, **self.options, "verbose": watch is not None}
        path.parent.mkdir(parents=True, exist_ok=True)
        # Not under no_grad: nn.MultiheadAttention would take a fused path that has no export.
        with _silence(), warnings.catch_warnings(record=True) as caught, torch.enable_grad():
            warnings.simplefilter("always")
            try:
                model: Any = _Flat(self.reference, watch or contextlib.nullcontext())
                args = tuple(self.reference.tensors(arrays).values())
                if isinstance(self.reference.model, torch.jit.ScriptModule):
                    # The exporter's own tracer cannot call into a scripted module.
                    model = torch.jit.trace(model, args, check_trace=False)
                torch.onnx.export(
                    model,
                    args,
                    str(path),
                    opset_version=self.opset,
                    input_names=names,
                    output_names=outputs,
                    dynamic_axes={**{n: a for n, a in axes.items() if a}, **self.output_axes},
                    **options,
                )
                graph = Graph(path)
                opset = graph.opset
            except Exception as error:
                cause = describe(error).split("[Caused by")[0].split("Please feel free")[0]
                raise StageError(Stage.EXPORT, cause.strip()) from error
        if opset != self.opset:
            raise StageError(Stage.EXPORT, f"asked for opset {self.opset}, torch wrote {opset}")
        if strangers := [name for name in graph.input_names if name not in names]:
            raise StageError(Stage.EXPORT, f"the graph has undeclared inputs: {strangers}")
        return graph, [w for w in caught if w.category.__name__ == "TracerWarning"]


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
