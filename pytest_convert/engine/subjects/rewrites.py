"""What happens to a graph between its export and the targets."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from pytest_convert.core import progress
from pytest_convert.core.errors import StageError
from pytest_convert.core.results import Tool
from pytest_convert.engine.job import Job
from pytest_convert.engine.subject import Rewrite, Subject
from pytest_convert.engine.subjects.oracles import Oracles
from pytest_convert.export.simplify import simplify
from pytest_convert.export.transform import in_order, transform
from pytest_convert.graph import Graph, fixed_random
from pytest_convert.reference.overflow import Overflows
from pytest_convert.spec.signature import Signature
from pytest_convert.spec.tensor import Tensor


@contextlib.contextmanager
def finished(oracles: Oracles, subject: Subject) -> Iterator[Subject]:
    """The subject after each step that the test asks for, with an oracle that fits its graph."""
    job = oracles.job
    if job.arguments.simplify and isinstance(subject.graph, Graph):
        with progress.doing("simplifying"):
            made = simplify(job.toolchain.host, subject.graph, job.scratch().with_suffix(".onnx"))
        subject = rewritten(job, subject, Tool.ONNXSIM, made)
    if job.arguments.transform and isinstance(subject.graph, Graph):
        with progress.doing("transforming"):
            made = transform(job.arguments.transform, subject.graph, job.scratch())
        subject = rewritten(job, subject, Tool.TRANSFORM, made)
    graph = subject.graph
    if not isinstance(graph, Graph):
        yield subject
        return

    is_rewritten = any(rewrite.tool != Tool.ONNXSIM for rewrite in subject.rewrites)
    if is_rewritten or (subject.is_users_file and _has_float16(graph)):
        call = _narrowed(subject.call, graph)
        oracle = oracles.make(call, graph)
        oracle.notes[:0] = [note for note in subject.oracle.notes if note not in oracle.notes]
        subject = replace(subject, oracle=oracle, call=call)
    if job.arguments.fix_random:
        subject = _with_fixed_numbers(job, subject, graph)
    # A GPU's own kernels show an overflow, and may also fuse it away.
    if job.cell.device != "cpu" or not _has_float16(graph) or not job.plain.target.versions():
        yield subject
        return
    assert isinstance(subject.graph, Graph)
    with contextlib.closing(Overflows(job.plain, subject.graph, subject.oracle)) as overflows:
        subject.oracle.overflow = overflows.verdict
        yield subject


def rewritten(job: Job, subject: Subject, tool: str, made: Graph | StageError) -> Subject:
    before = subject.graph
    assert isinstance(before, Graph)
    if isinstance(made, Graph):
        made = in_order(made, before.output_names, job.scratch().with_suffix(".onnx"))
    return replace(subject, graph=made, rewrites=(*subject.rewrites, Rewrite(tool, before)))


def _narrowed(call: Signature, graph: Graph) -> Signature:
    """The signature, with float16 for each input that the graph now takes in it."""
    halves = {value.name for value in graph.inputs if value.dtype is ir.DataType.FLOAT16}
    tensors: dict[str, Tensor] = {
        tensor.name: replace(tensor, dtype=np.dtype(np.float16))
        for tensor in call.tensors
        if tensor.name in halves and tensor.dtype == np.float32
    }
    samples = []
    for sample in call.samples:
        narrow = {
            name: tensor.cast(sample.arrays[name], "a sample") for name, tensor in tensors.items()
        }
        samples.append(replace(sample, arrays={**sample.arrays, **narrow}))
    return replace(call.replacing(tensors), samples=tuple(samples))


def _with_fixed_numbers(job: Job, subject: Subject, graph: Graph) -> Subject:
    def fixed(each: Graph) -> Graph:
        return fixed_random.fixed(each, job.scratch().with_suffix(".onnx"))

    if (made := fixed(graph)) is graph:
        return subject
    subject.oracle.caveats.append("its random numbers were fixed, so no model is handed over")
    rewrites = [replace(rewrite, before=fixed(rewrite.before)) for rewrite in subject.rewrites]
    return replace(subject, graph=made, rewrites=rewrites, random=graph)


def _has_float16(graph: Graph) -> bool:
    half = ir.DataType.FLOAT16
    casts = (node for node in graph.model.graph.all_nodes() if node.op_type == "Cast")
    return any(value.dtype is half for value in graph.inputs) or (
        any(node.attributes.get_int("to") == half for node in casts)
        or any(tensor.dtype is half for tensor in graph.tensors())
    )
