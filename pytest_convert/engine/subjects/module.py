"""The subject of `convert_roundtrip`: a module, and its export."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pytest_convert import export
from pytest_convert.core import naming, progress
from pytest_convert.core.arrays import Array
from pytest_convert.core.errors import SetupError, StageError, UsageError, require_known
from pytest_convert.core.results import Stage, Tool
from pytest_convert.engine.job import Job
from pytest_convert.engine.subject import Subject
from pytest_convert.engine.subjects import rewrites
from pytest_convert.engine.subjects.oracles import Oracles
from pytest_convert.graph import Graph
from pytest_convert.pretrained import declaration
from pytest_convert.reference.fixed_random import FixedRandom
from pytest_convert.reference.module import ModuleReference
from pytest_convert.reference.steps import Loop
from pytest_convert.spec import binding
from pytest_convert.spec.arguments import Arguments, ModuleArguments
from pytest_convert.spec.dynamic_shapes import DynamicShapes
from pytest_convert.spec.hints import Hints
from pytest_convert.spec.signature import Signature
from pytest_convert.spec.tensor import Tensor, declare


@dataclass(frozen=True)
class Bound:
    """How a module is called, and on what."""

    call: binding.Call
    inputs: Mapping[str, Any]
    samples: Sequence[Mapping[str, Any]] = ()
    hints: Hints = field(default_factory=Hints)
    shapes: DynamicShapes = field(default_factory=DynamicShapes)
    own: export.OwnCall | None = None

    @classmethod
    def to_args(cls, script: binding.Script, arguments: ModuleArguments) -> Bound:
        inputs = {tensor.name: tensor for tensor in script.call.tensors}
        own = None
        if not arguments.kwargs:
            own = export.OwnCall(arguments.args, arguments.input_names, script)
        samples = [script.sample, *arguments.samples]
        return cls(script.call, inputs, samples, script.shapes.hints, script.shapes, own)


@contextlib.contextmanager
def subject(job: Job, model: Any) -> Iterator[Subject]:
    binding.require_module(model, "the model")
    arguments, hints = declaration.completed(model, job.module_arguments)
    is_from_config = arguments.inputs is not job.arguments.inputs
    job = replace(job, arguments=arguments)
    with contextlib.ExitStack() as stack:
        try:
            it = stack.enter_context(opened(job, model, _bound(job, model, hints), exported))
        except UsageError as error:
            if not is_from_config or isinstance(error, SetupError):
                raise
            shapes = {name: declared.shape for name, declared in arguments.inputs.items()}
            raise UsageError(
                f"the config of {type(model).__name__} was read as the inputs {shapes}. If it "
                "takes others, declare them in `inputs`. With these, ",
                *error.message,
            ) from None
        if is_from_config and (names := declaration.unfed(model, arguments)):
            it.oracle.caveats.append(
                f"the graph has no input for {', '.join(names)}: to feed that, declare `inputs`"
            )
        yield it


def _bound(job: Job, model: Any, hints: Hints) -> Bound:
    arguments, kind = job.module_arguments, export.available(job.exporter)
    _require_usable_shapes(arguments, kind)
    if arguments.args is not None:
        bound = Bound.to_args(binding.from_args(model, arguments, kind), arguments)
    elif arguments.input_names or arguments.dynamic_axes:
        raise UsageError(
            "`input_names` and `dynamic_axes` describe `args`: pass `args` too, or name the "
            "dynamic axes in the shapes of `inputs`"
        )
    else:
        inputs = declare(arguments.inputs) or Tensor.all_like(arguments.samples)
        bound = Bound(
            binding.bind(model, inputs, arguments.kwargs), inputs, arguments.samples, hints
        )
    names, outputs = [tensor.name for tensor in bound.call.tensors], list(arguments.output_names)
    if len(set(names + outputs)) < len(names + outputs):
        raise UsageError(f"inputs and outputs need names of their own: {names}, {outputs}")
    # The legacy exporter passes over the axes of an input that `input_names` does not name.
    named = [*arguments.input_names, *outputs, *(names if kind == "dynamo" else ())]
    require_known("name in `dynamic_axes`", arguments.dynamic_axes, dict.fromkeys(named))
    return bound


@contextlib.contextmanager
def opened(
    job: Job,
    model: Any,
    bound: Bound,
    with_graph: Callable[[Job, Subject], Subject],
    generation: Callable[[Signature], Loop] | None = None,
) -> Iterator[Subject]:
    """`with_graph` gives the subject its graph, once the reference has taken the example."""
    arguments = job.module_arguments
    outputs = list(arguments.output_names)
    reference = reference_of(arguments, model, bound.call, outputs)
    assert job.opset is not None
    with reference.borrowed():
        oracles = Oracles(job, reference, generation)
        call = oracles.signature(bound.inputs, bound.samples, hints=bound.hints)
        exporter = export.Exporter(
            reference,
            call.space,
            job.opset,
            job.exporter,
            outputs,
            arguments.dynamic_axes,
            arguments.export,
            bound.own,
            bound.shapes,
        )
        oracle = oracles.make(call)
        _require_output_names(outputs, reference)
        made = with_graph(job, Subject(oracle, call, _NOT_YET, exporter))
        with rewrites.finished(oracles, _feeding_numbers(oracles, made)) as it:
            yield it


_NOT_YET = StageError(Stage.EXPORT, "it has not been exported yet")


def exported(job: Job, subject: Subject) -> Subject:
    exporter = subject.exporter
    assert exporter is not None
    try:
        with progress.doing("exporting"):
            graph, caught = exporter(subject.example, job.cell.folder / "onnx" / "model.onnx")
    except StageError as error:
        return replace(subject, graph=error)
    return replace(subject, graph=typed_alike(graph, exporter.reference), tracer_warnings=caught)


def reference_of(
    arguments: Arguments,
    model: Any,
    call: binding.Call,
    names: Sequence[str],
    by_name: bool = False,
) -> ModuleReference:
    reference = ModuleReference(model, call, names, by_name)
    if arguments.fix_random:
        reference.around = FixedRandom
    return reference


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
            "--convert-exporter=dynamo and an opset of 18 or more, pass dynamo=True, or give "
            "`dynamic_axes` too"
        )


def typed_alike(graph: Graph, reference: ModuleReference) -> Graph | StageError:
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


def _feeding_numbers(oracles: Oracles, subject: Subject) -> Subject:
    """The legacy exporter makes an input of each Python number that the model computes with."""
    graph, exporter = subject.graph, subject.exporter
    if not isinstance(graph, Graph) or exporter is None or exporter.own is None:
        return subject
    numbers = {n: v for n, v in exporter.own.script.numbers.items() if n in graph.input_names}
    if not numbers:
        return subject
    call = _with_numbers(subject.call, graph, numbers)
    oracle = oracles.make(call)
    for name, value in numbers.items():
        oracle.notes.append(f"the export made the number {value} an input, {name!r}: feed it too")
    return replace(subject, oracle=oracle, call=call)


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
