"""From a fixture's arguments to the thing under test: a reference, its inputs, and a graph."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pytest_convert.arguments import FileArguments, ModuleArguments
from pytest_convert.domain import signature_of
from pytest_convert.errors import StageError, UsageError, require_known
from pytest_convert.graph import Graph
from pytest_convert.job import Job
from pytest_convert.oracle import Oracle
from pytest_convert.simplify import simplify
from pytest_convert.spec import onnx_file
from pytest_convert.spec.tensor import Tensor, declare
from pytest_convert.targets.base import Artifact

if TYPE_CHECKING:
    from pytest_convert.export import Exporter


@dataclass(frozen=True)
class Subject:
    oracle: Oracle
    graph: Graph | StageError
    """The graph, or why there is none."""
    exporter: Exporter | None = None
    tracer_warnings: Sequence[warnings.WarningMessage] = ()
    artifacts: Mapping[str, Artifact] = field(default_factory=dict)
    """What the user's own pipeline made, which is checked as it is."""
    original: Graph | None = None
    """The graph before onnxsim, on that route."""


@contextlib.contextmanager
def from_module(job: Job, model: Any, arguments: ModuleArguments) -> Iterator[Subject]:
    from pytest_convert.export import Exporter
    from pytest_convert.reference.module import ModuleReference
    from pytest_convert.spec import binding

    binding.require_module(model, "the model")
    samples = list(arguments.samples)
    if arguments.args is not None:
        call, first = binding.from_args(model, arguments)
        inputs = {tensor.name: tensor for tensor in call.tensors}
        samples.insert(0, first)
    elif arguments.input_names or arguments.dynamic_axes:
        raise UsageError(
            "`input_names` and `dynamic_axes` describe `args`: pass `args` too, or name the "
            "dynamic axes in the shapes of `inputs`"
        )
    else:
        inputs = declare(arguments.inputs) or Tensor.all_like(samples)
        call = binding.bind(model, inputs, arguments.kwargs)
    names, outputs = [tensor.name for tensor in call.tensors], list(arguments.output_names)
    require_known("name in `dynamic_axes`", arguments.dynamic_axes, names + outputs)
    if len(set(names + outputs)) < len(names + outputs):
        raise UsageError(f"inputs and outputs need names of their own: {names}, {outputs}")

    reference = ModuleReference(model, call, outputs)
    with reference.borrowed():
        signature = signature_of(job, inputs, samples, reference)
    output_axes = {name: axes for name, axes in arguments.dynamic_axes.items() if name in outputs}
    assert job.cell.opset is not None
    exporter = Exporter(
        reference,
        signature.space,
        job.cell.opset,
        job.cell.exporter,
        outputs,
        output_axes,
        arguments.export,
    )
    with reference.borrowed():
        oracle = Oracle.of(job, reference, signature)
        if len(outputs) > len(reference.output_names):
            raise UsageError(f"`output_names` has more names than the model has outputs: {outputs}")
        job.cell.progress("exporting")
        try:
            path = job.cell.folder / "onnx" / "model.onnx"
            graph, caught = exporter(signature.arrays(signature.example), path)
            subject = Subject(oracle, graph, exporter, caught)
        except StageError as error:
            subject = Subject(oracle, error, exporter)
        yield _simplified(job, subject)


@contextlib.contextmanager
def from_file(job: Job, path: Path, arguments: FileArguments) -> Iterator[Subject]:
    graph = onnx_file.read(path)
    inputs = onnx_file.inputs(graph, declare(arguments.inputs))
    require_known("target in `artifacts`", arguments.artifacts, ["paddle"])
    artifacts = {
        name: job.target(name).adopt(graph, Path(made).absolute())
        for name, made in arguments.artifacts.items()
    }
    reference: Any
    if arguments.reference is None:
        from pytest_convert.reference.onnx_graph import GraphReference

        reference = GraphReference(job, graph)
    else:
        from pytest_convert.reference.module import ModuleReference
        from pytest_convert.spec import binding

        binding.require_module(arguments.reference, "`reference`")
        call = binding.bind(arguments.reference, inputs, arguments.kwargs)
        reference = ModuleReference(arguments.reference, call, graph.output_names)
    with reference.borrowed():
        signature = signature_of(job, inputs, arguments.samples, reference, graph)
        oracle = Oracle.of(job, reference, signature, graph)
        yield _simplified(job, Subject(oracle, graph, artifacts=artifacts))


def _simplified(job: Job, subject: Subject) -> Subject:
    if not job.arguments.simplify or not isinstance(subject.graph, Graph):
        return subject
    return replace(subject, graph=simplify(job, subject.graph), original=subject.graph)
