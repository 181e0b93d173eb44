"""From a fixture's arguments to the thing under test: a reference, its inputs, and a graph."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pytest_convert.backends.artifact import Artifact
from pytest_convert.backends.host import Ranges
from pytest_convert.compare.explicit import Explicit
from pytest_convert.core import naming
from pytest_convert.core.arrays import Array
from pytest_convert.core.errors import StageError, UsageError, require_known
from pytest_convert.core.results import Stage, Tool
from pytest_convert.dataflow.domain import signature_of
from pytest_convert.engine.job import Job
from pytest_convert.export.simplify import simplify
from pytest_convert.graph import Graph
from pytest_convert.reference import Reference
from pytest_convert.reference.oracle import Oracle
from pytest_convert.spec import onnx_file
from pytest_convert.spec.arguments import Arguments, FileArguments, ModuleArguments
from pytest_convert.spec.axis_ranges import axis_ranges
from pytest_convert.spec.dynamic_shapes import DynamicShapes
from pytest_convert.spec.signature import Signature
from pytest_convert.spec.tensor import Tensor, declare

if TYPE_CHECKING:
    from pytest_convert.export import Exporter
    from pytest_convert.reference.module import ModuleReference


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

    @cached_property
    def ranges(self) -> Ranges:
        return axis_ranges(self.oracle.signature)


def of(job: Job, source: object) -> contextlib.AbstractContextManager[Subject]:
    """`source` is a module or the path of an ONNX file. A module is handed back at the end."""
    if isinstance(job.arguments, ModuleArguments):
        return _from_module(job, source, job.arguments)
    assert isinstance(job.arguments, FileArguments)
    return _from_file(job, source, job.arguments)


@contextlib.contextmanager
def _from_module(job: Job, model: Any, arguments: ModuleArguments) -> Iterator[Subject]:
    from pytest_convert import export
    from pytest_convert.reference.module import ModuleReference
    from pytest_convert.spec import binding

    binding.require_module(model, "the model")
    samples, own, kind = list(arguments.samples), None, export.available(job.cell.exporter)
    shapes = DynamicShapes()
    _require_usable_shapes(arguments, kind)
    if arguments.args is not None:
        script = binding.from_args(model, arguments, kind)
        call, inputs = script.call, {tensor.name: tensor for tensor in script.call.tensors}
        samples.insert(0, script.sample)
        shapes = script.shapes
        if not arguments.kwargs:
            own = export.OwnCall(arguments.args, arguments.input_names, script)
    elif arguments.input_names or arguments.dynamic_axes:
        raise UsageError(
            "`input_names` and `dynamic_axes` describe `args`: pass `args` too, or name the "
            "dynamic axes in the shapes of `inputs`"
        )
    else:
        inputs = declare(arguments.inputs) or Tensor.all_like(samples)
        call = binding.bind(model, inputs, arguments.kwargs)
    names, outputs = [tensor.name for tensor in call.tensors], list(arguments.output_names)
    if len(set(names + outputs)) < len(names + outputs):
        raise UsageError(f"inputs and outputs need names of their own: {names}, {outputs}")
    # The legacy exporter passes over the axes of an input that `input_names` does not name.
    named = [*arguments.input_names, *outputs, *(names if kind == "dynamo" else ())]
    require_known("name in `dynamic_axes`", arguments.dynamic_axes, dict.fromkeys(named))

    reference = ModuleReference(model, call, outputs)
    assert job.cell.opset is not None
    with reference.borrowed():
        signature = signature_of(
            _declared(job), job.config, inputs, samples, reference, hints=shapes.hints
        )
        exporter = export.Exporter(
            reference,
            signature.space,
            job.cell.opset,
            job.cell.exporter,
            outputs,
            arguments.dynamic_axes,
            arguments.export,
            own,
            shapes,
        )
        oracle = _module_oracle(job, reference, signature)
        _require_output_names(outputs, reference)
        job.cell.progress("exporting")
        try:
            path = job.cell.folder / "onnx" / "model.onnx"
            graph, caught = exporter(signature.arrays(signature.example), path)
            subject = Subject(oracle, _typed_alike(graph, reference), exporter, caught)
        except StageError as error:
            subject = Subject(oracle, error, exporter)
        yield _simplified(job, _feeding_numbers(job, subject))


def _require_usable_shapes(arguments: ModuleArguments, exporter: str) -> None:
    if arguments.dynamic_shapes is None:
        return
    if arguments.args is None:
        raise UsageError(
            "`dynamic_shapes` describes `args`: pass `args` too, or name the dynamic axes in the "
            "shapes of `inputs`"
        )
    if "dynamic_shapes" in arguments.export:
        raise UsageError("`dynamic_shapes` is given twice: drop it from `export`")
    if exporter == "legacy" and not arguments.dynamic_axes:
        raise UsageError(
            "the legacy exporter does not read `dynamic_shapes`: run with "
            "--convert-exporter=dynamo and an opset of 18 or more, or give `dynamic_axes` too"
        )


def _typed_alike(graph: Graph, reference: ModuleReference) -> Graph | StageError:
    """bfloat16 is compared as float32, so whether an output has it is read from the graph."""
    for value, name, is_narrow in zip(
        graph.model.graph.outputs, reference.output_names, reference.in_bfloat16, strict=False
    ):
        theirs = value.dtype
        if theirs is not None and (theirs.name == "BFLOAT16") != is_narrow:
            ours = "bfloat16" if is_narrow else "another"
            cause = (
                f"output {name} has dtype {theirs.numpy()} in the graph, where PyTorch has {ours}"
            )
            return StageError(Stage.DTYPE, cause, tool=Tool.EXPORTER)
    return graph


def _feeding_numbers(job: Job, subject: Subject) -> Subject:
    """The legacy exporter makes an input of each Python number that the model computes with."""
    graph, exporter = subject.graph, subject.exporter
    if not isinstance(graph, Graph) or exporter is None or exporter.own is None:
        return subject
    numbers = {n: v for n, v in exporter.own.script.numbers.items() if n in graph.input_names}
    if not numbers:
        return subject
    signature = _with_numbers(subject.oracle.signature, graph, numbers)
    oracle = _module_oracle(job, exporter.reference, signature)
    for name, value in numbers.items():
        oracle.notes.append(f"the export made the number {value} an input, {name!r}: feed it too")
    return replace(subject, oracle=oracle)


def _declared(job: Job) -> Arguments:
    return replace(job.arguments, examples=job.examples)


def _oracle(
    job: Job, reference: Reference, signature: Signature, file: Graph | None = None
) -> Oracle:
    explicit = Explicit(job.arguments.atol, job.arguments.rtol)
    cell, shared = job.cell, job.toolchain.shared_outputs
    family = cell.family and (cell.family, cell.name, cell.device)
    return Oracle(reference, signature, explicit, job.examples != 0, shared, family, file)


def _module_oracle(
    job: Job, reference: ModuleReference, signature: Signature, file: Graph | None = None
) -> Oracle:
    from pytest_convert.reference.carried import CarriedState

    reference.on_change = CarriedState(reference, signature, job.examples != 0).check
    oracle = _oracle(job, reference, signature, file)
    if left_out := [path for path in reference.returned if path not in reference.compared]:
        names = ", ".join(map(naming.dotted, left_out))
        oracle.notes.append(f"the file leaves out these outputs of the module: {names}")
    return oracle


def _require_output_names(names: Sequence[str], reference: ModuleReference) -> None:
    if len(names) > len(reference.returned):
        raise UsageError(f"`output_names` has more names than the model has outputs: {names}")
    if found := naming.crossed(names, reference.returned):
        name, path = found
        raise UsageError(
            f"`output_names` gives the name {name!r} to the output that the model returns as "
            f"{naming.dotted(path)!r}, though the model has that name for another. Whoever reads "
            "the graph by name would cross them: put the names in the order of the outputs, "
            f"{', '.join(map(naming.dotted, reference.returned))}"
        )


def _with_numbers(signature: Signature, graph: Graph, numbers: Mapping[str, float]) -> Signature:
    """The signature, with a constant input for each Python number that the graph wants fed."""
    tensors, arrays = {}, {}
    for name, value in zip(graph.input_names, graph.inputs, strict=True):
        if name in numbers and value.dtype is not None:
            arrays[name] = np.asarray(numbers[name], value.dtype.numpy())
            tensors[name] = _constant(name, arrays[name])
    return replace(
        signature,
        inputs={**signature.inputs, **tensors},
        tensors=(*signature.tensors, *tensors.values()),
        samples=tuple(replace(s, arrays={**s.arrays, **arrays}) for s in signature.samples),
    )


def _constant(name: str, array: Array) -> Tensor:
    return Tensor(name, (), array.dtype, array.item(), array.item(), make=lambda *_: array)


@contextlib.contextmanager
def _from_file(job: Job, path: object, arguments: FileArguments) -> Iterator[Subject]:
    if not isinstance(path, (str, os.PathLike)):
        raise UsageError(f"give the path of an ONNX file, not a {type(path).__name__}")
    graph = onnx_file.unlinked(onnx_file.read(Path(path)), job.scratch().parent)
    inputs = onnx_file.inputs(graph, declare(arguments.inputs))
    onnx_file.require_comparable_outputs(graph)
    require_known("target in `artifacts`", arguments.artifacts, job.toolchain.targets)
    artifacts = {
        name: job.target(name).adopt(graph, Path(made).absolute())
        for name, made in arguments.artifacts.items()
    }
    reference: Any
    if arguments.reference is None:
        from pytest_convert.reference.onnx_graph import GraphReference

        reference = GraphReference(job.plain, graph)
    else:
        from pytest_convert.reference.module import ModuleReference
        from pytest_convert.spec import binding

        binding.require_module(arguments.reference, "`reference`")
        call = binding.bind_file(arguments.reference, inputs, arguments.kwargs)
        reference = ModuleReference(arguments.reference, call, graph.output_names, by_name=True)
    with reference.borrowed():
        signature = signature_of(
            _declared(job), job.config, inputs, arguments.samples, reference, graph
        )
        oracle_of = _oracle if arguments.reference is None else _module_oracle
        oracle = oracle_of(job, reference, signature, graph)
        checked = graph if arguments.reference is None else _typed_alike(graph, reference)
        yield _simplified(job, Subject(oracle, checked, artifacts=artifacts))


def _simplified(job: Job, subject: Subject) -> Subject:
    if not job.arguments.simplify or not isinstance(subject.graph, Graph):
        return subject
    job.cell.progress("simplifying")
    graph = simplify(job.toolchain.host, subject.graph, job.scratch().with_suffix(".onnx"))
    return replace(subject, graph=graph, original=subject.graph)
