"""The subject of `convert_exports`: a file that a script wrote, and the module that it exported."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import onnx_ir as ir
import torch

from pytest_convert import export
from pytest_convert.core import nest
from pytest_convert.core.errors import StageError, UsageError
from pytest_convert.core.results import Stage, Tool
from pytest_convert.engine.job import Job
from pytest_convert.engine.subject import Subject
from pytest_convert.engine.subjects import module, rewrites
from pytest_convert.export.refusal import refused
from pytest_convert.graph import Graph
from pytest_convert.script.shipped import Shipped
from pytest_convert.spec import binding, onnx_file
from pytest_convert.spec.arguments import ModuleArguments
from pytest_convert.spec.tensor import Tensor

_DESCRIBING = ("args", "input_names", "output_names", "dynamic_axes", "dynamic_shapes", "dynamo")
_SHAPING = (
    *("do_constant_folding", "keep_initializers_as_inputs", "training", "optimize"),
    *("operator_export_type", "custom_opsets", "custom_translation_table"),
)
"""The other arguments that a diagnosis needs to export the same graph again."""
_TRACED = (torch.jit.ScriptModule, torch.fx.GraphModule)


@dataclass(frozen=True)
class ScriptFile:
    shipped: Shipped
    caveats: Sequence[str] = ()

    @cached_property
    def final(self) -> Graph | None:
        """The graph as the script has left it. None if the export raised, or it is damaged."""
        return self._left if isinstance(self._left, Graph) else None

    @cached_property
    def _left(self) -> Graph | StageError:
        path, call = self.shipped.path, self.shipped.export
        if call.graph is None:
            assert call.error is not None
            return refused(call.error)
        if path is None:
            return call.graph
        if not path.exists():
            raise UsageError(
                f"the script exported {path} and removed it, and left no file that stands for it"
            )
        try:
            return onnx_file.read(path)
        except UsageError as error:
            return StageError(Stage.LOAD, str(error), tool=Tool.SCRIPT)

    @cached_property
    def arguments(self) -> ModuleArguments:
        """The call's own, with the names that the file has for its inputs."""
        given, exported = self.shipped.export.arguments, self.shipped.export.graph
        described = {name: given.get(name) for name in _DESCRIBING}
        described["export"] = {name: given[name] for name in _SHAPING if name in given}
        opset = exported.opset if exported else given.get("opset_version")
        arguments = ModuleArguments.of(
            {**described, "opset_version": opset or export.default_opset()}
        )
        if exported is None or self.final is None:
            return arguments
        script = self._script(replace(arguments, dynamic_axes={}, dynamic_shapes=None))
        names = _names_in(exported, script, len(arguments.input_names))
        renamed = _renamed(exported, self.final)
        return replace(
            arguments,
            input_names=[renamed.get(name, name) for name in names],
            dynamic_axes={renamed.get(n, n): axes for n, axes in arguments.dynamic_axes.items()},
        )

    def _script(self, arguments: ModuleArguments) -> binding.Script:
        model, kind = self.shipped.export.model.module, "dynamo" if arguments.dynamo else "legacy"
        binding.require_module(model, "the exported model")
        return binding.from_args(model, arguments, kind)

    def script(self, arguments: ModuleArguments) -> binding.Script:
        """An axis is dynamic if the call says so, or if the file now does."""
        script = self._script(arguments)
        if self.final is None:
            return script
        values = {value.name: value for value in self.final.inputs}

        def widened(tensor: Tensor) -> Tensor:
            shape = values[tensor.name].shape if tensor.name in values else None
            if tensor.stated or shape is None or len(shape) != len(tensor.axes):
                return tensor
            theirs = [onnx_file.axis(tensor.name, *each) for each in enumerate(shape)]
            pairs = zip(tensor.axes, theirs, strict=True)
            return replace(tensor, axes=tuple(b if b.dims and not a.dims else a for a, b in pairs))

        args, kwargs = nest.replace((script.call.args, dict(script.call.kwargs)), Tensor, widened)
        return replace(script, call=replace(script.call, args=args, kwargs=kwargs))

    @contextlib.contextmanager
    def subject(self, job: Job) -> Iterator[Subject]:
        model, arguments = self.shipped.export.model, job.module_arguments
        with model.as_it_was():
            bound = module.Bound.to_args(self.script(arguments), arguments)
            with module.opened(job, model.module, bound, self._with_graph) as subject:
                subject.oracle.caveats += self.caveats
                if any(isinstance(each, _TRACED) for each in model.module.modules()):
                    subject.oracle.caveats.append(
                        "the reference holds TorchScript or an exported program, so it cannot show "
                        "what that has frozen: export the module that it was made from"
                    )
                yield subject

    def _with_graph(self, job: Job, subject: Subject) -> Subject:
        call, final = self.shipped.export, self.final
        if call.graph is None or final is None:
            return replace(subject, graph=self._left)
        if call.was_training and self.arguments.dynamo:
            clue = "the module was in training mode, which this exporter keeps: call eval() first"
            subject = replace(subject, clues=[clue])
        asked = call.arguments.get("opset_version")
        if asked not in (None, call.graph.opset, final.opset):
            cause = (
                f"the script asks for opset {asked}, and the {job.exporter} exporter wrote "
                f"{call.graph.opset}: ask for that, or pass dynamo=False"
            )
            return replace(subject, graph=StageError(Stage.EXPORT, cause))
        onnx_file.require_comparable_outputs(final)
        final = onnx_file.unlinked(final, job.scratch().parent)
        assert subject.exporter is not None
        if final.digest == call.graph.digest:
            graph = module.typed_alike(final, subject.exporter.reference)
            return replace(subject, graph=graph, is_users_file=True)
        before = _with_names(call.graph, _renamed(call.graph, final), job)
        return rewrites.rewritten(job, replace(subject, graph=before), Tool.SCRIPT, final)


def _names_in(graph: Graph, script: binding.Script, given: int) -> list[str]:
    """The script's names, with the graph's in place of those that the call did not give.

    The graph has its inputs in the same order, but lacks those that nothing reads.
    """
    names, start = list(script.names), given
    for value in graph.inputs:
        if value.name in script.names[:given]:
            continue
        fitting = [i for i in range(start, len(names)) if _fits(value, script.sample.get(names[i]))]
        # The legacy exporter names an input after its parameter, or else after its position.
        stem = re.sub(r"\.\d+$", "", value.name or "")
        position = re.fullmatch(r"onnx::\w+_(\d+)", value.name or "")
        meant = [i for i in fitting if names[i] == stem or (position and int(position[1]) == i)]
        if len(graph.inputs) == len(names):
            meant = [start]
        if found := meant or fitting:
            names[found[0]], start = value.name or "", found[0] + 1
    return names


def _fits(value: ir.Value, example: Any) -> bool:
    """`example` is None for a Python number."""
    shape = () if example is None else tuple(example.shape)
    if value.shape is None:
        return True
    sizes = zip(value.shape, shape, strict=False)
    return len(value.shape) == len(shape) and all(
        not isinstance(a, int) or a == b for a, b in sizes
    )


def _renamed(exported: Graph, final: Graph) -> dict[str, str]:
    """The inputs to which a later step gave other names."""
    gone = [name for name in exported.input_names if name not in final.input_names]
    new = [name for name in final.input_names if name not in exported.input_names]
    return dict(zip(gone, new, strict=True)) if len(gone) == len(new) else {}


def _with_names(graph: Graph, renamed: Mapping[str, str], job: Job) -> Graph:
    if not renamed:
        return graph
    model = graph.editable()
    for value in model.graph.inputs:
        value.name = renamed.get(value.name or "", value.name)
    return Graph.save(model, job.scratch())
