"""Running one cell without pytest, for tests and benchmarks that look inside the result."""

import tempfile
from pathlib import Path

import torch

from pytest_convert.engine import calls
from pytest_convert.engine.job import Cell, Job
from pytest_convert.spec.arguments import FileArguments, ModuleArguments


class Lambda(torch.nn.Module):
    """A function as a model. Its inputs bind by position."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function = function
        for name, part in parts.items():
            setattr(self, name, part)
        self.has_parts = bool(parts)

    def forward(self, *inputs):
        return self.function(self, *inputs) if self.has_parts else self.function(*inputs)


def check(
    toolchain,
    folder,
    source,
    *,
    opset=13,
    device="cpu",
    exporter="legacy",
    id="cell",
    baseline=None,
    **given,
):
    """`source` is a module or the path of an ONNX file. Of several cells, the one that tells."""
    is_file = isinstance(source, Path)
    scratch = Path(tempfile.mkdtemp(dir=folder))
    cell = Cell(id, None, None if is_file else opset, device, scratch, exporter, series=id)
    arguments = (FileArguments if is_file else ModuleArguments).of(given)
    results = list(calls.check(Job(toolchain, cell, arguments), source, baseline))
    return next((result for result in results if not result.ok), results[-1])
