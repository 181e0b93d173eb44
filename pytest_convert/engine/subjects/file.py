"""The subject of `convert_onnx`: a file, with a module or itself as the reference."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pytest_convert.core import naming
from pytest_convert.core.errors import StageError, UsageError, require_known
from pytest_convert.engine.job import Job
from pytest_convert.engine.subject import Subject
from pytest_convert.engine.subjects import rewrites
from pytest_convert.engine.subjects.oracles import Oracles
from pytest_convert.graph import Graph, fixed_random
from pytest_convert.reference.onnx_graph import GraphReference
from pytest_convert.spec import onnx_file
from pytest_convert.spec.arguments import FileArguments
from pytest_convert.spec.tensor import Tensor, declare

if TYPE_CHECKING:
    from pytest_convert.reference.module import ModuleReference


@contextlib.contextmanager
def subject(job: Job, path: object, arguments: FileArguments) -> Iterator[Subject]:
    if not isinstance(path, (str, os.PathLike)):
        raise UsageError(f"give the path of an ONNX file, not a {type(path).__name__}")
    graph = onnx_file.unlinked(onnx_file.read(Path(path)), job.scratch().parent)
    inputs = onnx_file.inputs(graph, declare(arguments.inputs))
    onnx_file.require_comparable_outputs(graph)
    require_known("target in `artifacts`", arguments.artifacts, job.toolchain.targets)
    if arguments.artifacts and (arguments.fix_random or arguments.transform):
        raise UsageError("`artifacts` are checked as they are: drop `transform` and `fix_random`")
    artifacts = {
        name: job.target(name).adopt(graph, Path(made).absolute())
        for name, made in arguments.artifacts.items()
    }
    reference: GraphReference | ModuleReference
    if arguments.reference is not None:
        reference = _module(arguments, graph, inputs)
    elif arguments.fix_random:
        reference = GraphReference(job.plain, fixed_random.fixed(graph, job.scratch()))
    else:
        reference = GraphReference(job.plain, graph)
    with reference.borrowed():
        oracles = Oracles(job, reference)
        call = oracles.signature(inputs, arguments.samples, graph)
        oracle = oracles.make(call, graph)
        checked: Graph | StageError = graph
        if not isinstance(reference, GraphReference):
            from pytest_convert.engine.subjects.module import typed_alike

            checked = typed_alike(graph, reference)
            if left_out := [path for path in reference.returned if path not in reference.compared]:
                names = ", ".join(map(naming.dotted, left_out))
                oracle.notes.append(f"the file leaves out these outputs of the module: {names}")
        with rewrites.finished(oracles, Subject(oracle, call, checked, artifacts=artifacts)) as it:
            yield it


def _module(
    arguments: FileArguments, graph: Graph, inputs: Mapping[str, Tensor]
) -> ModuleReference:
    """A module whose weights are float32 is a float16 file's source, and is fed float32."""
    import torch

    from pytest_convert.engine.subjects.module import reference_of
    from pytest_convert.spec import binding

    model = arguments.reference
    binding.require_module(model, "`reference`")
    dtypes = {weight.dtype for weight in (*model.parameters(), *model.buffers())}
    if torch.float32 in dtypes and torch.float16 not in dtypes:
        inputs = {
            name: replace(tensor, dtype=np.dtype(np.float32))
            if tensor.dtype == np.float16
            else tensor
            for name, tensor in inputs.items()
        }
    call = binding.bind_file(model, inputs, arguments.kwargs)
    return reference_of(arguments, model, call, graph.output_names, by_name=True)
