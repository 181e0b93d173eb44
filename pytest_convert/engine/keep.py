"""Handing over a cell's files: the graph, test data for it, and each verified model."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from pytest_convert.backends.artifact import Artifact
from pytest_convert.core import owned, phrases
from pytest_convert.core.errors import UsageError
from pytest_convert.core.results import Outcome, Result
from pytest_convert.engine import unrecorded
from pytest_convert.engine.job import Job
from pytest_convert.engine.subject import Subject
from pytest_convert.graph import Graph
from pytest_convert.search.trial import Trial
from pytest_convert.spec.signature import Case

FORMAT = 1
_OPTION = phrases.option("keep")
_BYTECODE = shutil.ignore_patterns("__pycache__")
"""Python rewrites it when a kept model is used, which would look like a user's edit."""


def require_replaceable(job: Job, subject: Subject) -> None:
    """Refuse before the check what `artifacts` would have to refuse after it."""
    if job.kept is None:
        return
    folder, home = owned.Folder(job.kept, unrecorded.kept), Path(os.path.realpath(job.kept))
    graph = subject.original or subject.graph
    sources = [artifact.path for artifact in subject.artifacts.values()]
    if isinstance(graph, Graph):
        sources.append(graph.path)
    try:
        contents = folder.contents()
    except OSError as error:
        raise UsageError(_OPTION, f" cannot read {job.kept}: {error}") from None
    folder.refuse(contents.edited | (contents.added & {"model.onnx"}))
    # The graph itself is kept again under the same name, so it may be checked where it lies.
    replaced = {home / name for name in contents.ours - {"model.onnx"}}
    for source in sources:
        if source.resolve() in replaced:
            raise UsageError(_OPTION, f" would replace {source}: check a copy of it")


def artifacts(job: Job, subject: Subject, trials: Mapping[str, Trial], result: Result) -> Result:
    """The result with its files' paths: in the test's scratch folder, or under --convert-keep."""
    graph = subject.graph if isinstance(subject.graph, Graph) else None
    if subject.random is not None:  # What the targets ran always draws the same numbers.
        graph, trials = subject.random, {}
    paths = {"onnx": graph.path} if graph else {}
    for name, trial in trials.items():
        artifact, outcome = trial.session.artifact, result.targets[name]
        if artifact.path != paths.get("onnx") and name not in subject.artifacts:
            paths[name] = artifact.path.parent
            if outcome.stage is None:
                manifest = _manifest(job, subject, name, artifact, outcome)
                (paths[name] / owned.MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n")
    if job.kept is None:
        return replace(result, artifacts=paths)
    # A model that failed is kept to be looked at, under a name that nobody would ship.
    names = {n: f"{n}-failed" if result.targets[n].stage else n for n in paths.keys() - {"onnx"}}
    try:
        with owned.Folder(job.kept, unrecorded.kept).replacing() as folder:
            if graph:
                graph.copy(folder / "model.onnx")
            if graph and subject.random is None:
                _write_test_data(subject, graph, folder)
            for name, kept in names.items():
                shutil.copytree(paths[name], folder / kept, ignore=_BYTECODE)
            for reproducer in job.cell.folder.glob("reproducer-*"):
                shutil.copytree(reproducer, folder / reproducer.name)
    except OSError as error:
        raise UsageError(_OPTION, f" cannot write {job.kept}: {error}") from None
    return replace(result, artifacts={n: job.kept / names.get(n, "model.onnx") for n in paths})


def _manifest(
    job: Job, subject: Subject, name: str, artifact: Artifact, outcome: Outcome
) -> object:
    repairs = job.target(name).repairs
    theirs = {declared: runtime for runtime, declared in artifact.renamed.items()}
    inputs = [
        {
            "name": theirs.get(tensor.name, tensor.name),
            "declared_as": tensor.name,
            "dtype": artifact.input_types.get(tensor.name, tensor.dtype.name),
            "shape": [axis.text if axis.dims else axis({}) for axis in tensor.axes],
            "low": getattr(tensor.low, "text", tensor.low),
            "high": getattr(tensor.high, "text", tensor.high),
        }
        for tensor in subject.call.tensors
        if tensor.name in theirs or not theirs
    ]
    loop = subject.oracle.loop
    return {
        "format": FORMAT,
        "target": name,
        "model": artifact.path.name,
        "versions": job.toolchain.versions,
        "converter": outcome.converter,
        "repairs": outcome.repairs,
        "costs": {
            name: cost
            for name in outcome.repairs
            if name in repairs and (cost := repairs[name].cost)
        },
        "settings": outcome.settings,
        "inputs": inputs,
        "outputs": subject.oracle.reference.output_names,
        **({"carry": loop.carry} if loop else {}),
        "checked": {
            "against": subject.oracle.reference.title,
            "device": job.cell.device,
            "seed": job.config.seed,
            "inputs": outcome.examples + outcome.samples,
            "ranges": outcome.covered.ranges,
            "max_abs_error": outcome.max_abs_error,
        },
    }


def _write_test_data(subject: Subject, graph: Graph, folder: Path) -> None:
    """The smallest, example and largest sizes, in the layout that ONNX's own tools read."""
    import onnx_ir as ir
    from onnx.numpy_helper import from_array

    # Arrays hold bfloat16 as float32.
    values = [*graph.inputs, *graph.model.graph.outputs]
    narrow = {value.name for value in values if value.dtype is ir.DataType.BFLOAT16}
    oracle, space = subject.oracle, subject.oracle.signature.space
    ends = [next(space.around(end), None) for end in (space.lowest, space.highest)]
    small, large = (Case.at(sizes) if sizes and oracle.generates else None for sizes in ends)
    cases = dict.fromkeys(filter(None, [small, oracle.signature.example, large]))
    for number, expected in enumerate(filter(None, map(oracle.expected, cases))):
        (data := folder / f"test_data_set_{number}").mkdir()
        inputs = [(name, expected.arrays[name]) for name in graph.input_names]
        answer = oracle.reference.run(expected.arrays) if oracle.loop else expected.outputs
        halves = {judge.name for judge in expected.judges if judge.held_as}
        answer = [
            array.astype("float16") if name in halves else array
            for name, array in zip(oracle.reference.output_names, answer, strict=False)
        ]
        outputs = zip(graph.output_names, answer, strict=False)
        for kind, tensors in (("input", inputs), ("output", outputs)):
            for index, (name, array) in enumerate(tensors):
                if name in narrow:
                    tensor = ir.tensor(array.astype(ir.DataType.BFLOAT16.numpy()), name=name)
                    proto = ir.serde.serialize_tensor(tensor)
                else:
                    proto = from_array(array, name)
                (data / f"{kind}_{index}.pb").write_bytes(proto.SerializeToString())
