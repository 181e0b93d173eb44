"""A folder that shows a fault without this plugin, ready for an upstream bug report."""

from __future__ import annotations

import json
import math
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import onnx_ir as ir

from pytest_convert.backends import reproduce
from pytest_convert.backends.artifact import Artifact
from pytest_convert.backends.fault import Fault
from pytest_convert.backends.onnxruntime.target import UNOPTIMIZED
from pytest_convert.backends.target import Target
from pytest_convert.compare import tolerance
from pytest_convert.compare.verdict import Verdict
from pytest_convert.core.arrays import Array, Arrays
from pytest_convert.core.errors import StageError
from pytest_convert.core.results import UPSTREAM, Stage, Tool
from pytest_convert.engine.diagnose import divergence
from pytest_convert.engine.diagnose.inquiry import Inquiry
from pytest_convert.engine.diagnose.sources import Site
from pytest_convert.graph import Graph, surgery

Piece = tuple[Graph, Arrays, Sequence[Array]]
"""A graph, its inputs, and the outputs that it should give."""


def write(inquiry: Inquiry, tool: str | None, site: Site | None) -> str | None:
    """Returns where the folder will be kept, or None if the target cannot write one."""
    job, is_upstream = inquiry.job, tool in UPSTREAM
    if tool == Tool.ONNXRUNTIME and inquiry.target.kernels != Tool.ONNXRUNTIME:
        return None  # The reference is at fault, and the target has nothing to show.
    if not is_upstream and not inquiry.target.reads_onnx:
        return None
    graph, arrays, wanted = _smallest_piece(inquiry, site, is_upstream)
    folder = job.scratch()
    folder.mkdir()
    if is_upstream:  # The graph itself is wrong, which ONNX Runtime alone shows best.
        target: Target = job.plain.target
        fault, settings = Fault(graph, folder, job.scratch), dict(UNOPTIMIZED)
    else:
        target, fault, settings = inquiry.target, _fault(inquiry, graph, folder), _settings(inquiry)
    particulars = target.write_reproducer(fault)
    if particulars is None:
        return None

    np.savez(folder / "inputs.npz", *(arrays[name] for name in graph.input_names))
    np.savez(folder / "expected.npz", *wanted)
    is_whole, has_loaded = graph is inquiry.graph, inquiry.trial is not None
    allowed = [_allowed(array) for array in wanted]
    if is_whole and inquiry.failure.verdict.stage is Stage.VALUES:
        allowed = _as_judged(inquiry, allowed, is_upstream)
    np.savez(folder / "allowed.npz", *allowed)
    case = {
        "runtime": target.name,
        "device": target.deployment.device if has_loaded else "cpu",
        "accelerator": asdict(target.accelerator) if has_loaded and target.accelerator else None,
        "settings": settings,
        "inputs": graph.input_names,
        "fault": inquiry.failure.verdict.cause,
        "expected_from": inquiry.subject.oracle.reference.title
        if is_upstream
        else "the ONNX graph",
        "versions": job.toolchain.versions,
        **particulars,
    }
    if inquiry.trial is not None and not is_upstream:
        case["used"] = inquiry.trial.session.used
        if is_whole:
            case["order"] = inquiry.trial.session.order
    (folder / "case.json").write_text(json.dumps(case, indent=2))
    shutil.copyfile(reproduce.__file__, folder / "reproduce.py")
    name = f"reproducer-{inquiry.target.name}"
    folder.rename(job.cell.folder / name)
    assert job.kept is not None
    return str(job.kept / name)


def _smallest_piece(inquiry: Inquiry, site: Site | None, is_upstream: bool) -> Piece:
    whole = inquiry.graph, inquiry.expected.arrays, inquiry.expected.outputs
    if site is None or site.node is None:
        return whole
    parts = _export_parts if is_upstream else _parts
    return next(parts(inquiry, site.node), whole)


def _fault(inquiry: Inquiry, graph: Graph, folder: Path) -> Fault:
    job, target = inquiry.job, inquiry.target
    adopted = inquiry.subject.artifacts.get(target.name)

    def artifact() -> Artifact:
        return adopted or inquiry.prepare(graph)

    return Fault(
        graph,
        folder,
        job.scratch,
        allowed=job.repairs(target),
        applied=inquiry.failure.repairs,
        artifact=artifact if inquiry.trial else None,
        adopted=adopted is not None,
    )


def _settings(inquiry: Inquiry) -> dict[str, Any]:
    """Those that the failing session ran with, a repair's among them."""
    if inquiry.trial is None:
        return dict(inquiry.target.deployment.settings)
    return dict(inquiry.trial.session.settings)


def _allowed(array: Array) -> Array:
    if array.dtype.kind != "f":
        return np.asarray(0)
    return np.asarray(divergence.CLOSE * tolerance.allowance(array))


def _as_judged(inquiry: Inquiry, loose: Sequence[Array], is_upstream: bool) -> list[Array]:
    """Limits for the whole graph's outputs, under which the script fails where the verdict did.

    A part of the graph is only ever chosen if it fails the loose limits. The whole may not.
    """
    expected, verdict = inquiry.expected, inquiry.failure.verdict
    allowed = []
    for judge, want, limit in zip(expected.judges, expected.outputs, loose, strict=True):
        stated = judge.explicit.allowance(judge.name, want)
        allowed.append(limit if stated is None else stated)
    index = verdict.output
    if inquiry.trial is None or index is None or not 1 < verdict.used < math.inf:
        return allowed
    if is_upstream:
        session = inquiry.job.plain.session(inquiry.graph)
    else:
        session = inquiry.session(inquiry.trial.session.artifact)
    with session:
        got = session.run(expected.arrays)[index]
    with np.errstate(all="ignore"):
        shares = tolerance.difference(expected.outputs[index], got) / allowed[index]
    if (used := np.nanmax(shares, initial=0)) <= 1:
        allowed[index] = allowed[index] * used / verdict.used
    return allowed


def _cuts(inquiry: Inquiry, node: ir.Node) -> Iterator[set[str]]:
    """Ever wider boundaries above a node: its own operands, theirs, and so on up to the inputs."""
    live, inside = surgery.varying(inquiry.graph.model), {node}
    for _ in range(4):
        edge = {v for n in inside for v in surgery.operands(n) if v.producer() not in inside}
        yield {v.name for v in edge if v.name and v.name in live}
        above = {producer for v in edge if v.name in live and (producer := v.producer())}
        if not above:
            return
        inside |= above
    yield set()


def _parts(inquiry: Inquiry, node: ir.Node) -> Iterator[Piece]:
    """The parts that end at the node and still fail, smallest first."""
    try:
        values = inquiry.values
    except StageError:
        return
    ends = [v.name for v in node.outputs if v.name and (v.uses() or v.is_graph_output())]
    wanted = [values[name] for name in ends]
    if inquiry.failure.verdict.suspects.needs_whole_graph:
        return
    for cut in _cuts(inquiry, node):
        part = surgery.part(inquiry.graph, cut, ends, values, inquiry.job.scratch())
        if divergence.shows_fault(inquiry, part, wanted, divergence.CLOSE):
            yield part, values, wanted


def _export_parts(inquiry: Inquiry, node: ir.Node) -> Iterator[Piece]:
    """From the last values that PyTorch agrees on, to the wrong output or the node that threw."""
    plain, graph, job = inquiry.plain, inquiry.graph, inquiry.job
    if plain.output is not None:
        values, wanted = inquiry.values, [inquiry.expected.outputs[plain.output]]
        cut, ends = next(_cuts(inquiry, node)), [graph.output_names[plain.output]]
    elif plain.stage is Stage.RUN:
        values, wanted = dict(inquiry.expected.arrays), []
        cut, ends = next(_cuts(inquiry, node)), [node.outputs[0].name or ""]
        above = surgery.part(graph, (), sorted(cut), {}, job.scratch())
        with job.plain.session(above) as session:
            values |= zip(sorted(cut), session.run(values), strict=True)
    else:
        return
    part = surgery.part(graph, cut, ends, values, job.scratch())
    try:
        with job.plain.session(part) as session:
            outputs = session.run(values)
        if wanted and not divergence.agree(wanted[0], outputs[0], divergence.CLOSE):
            yield part, values, wanted
    except StageError as error:
        if divergence.alike(Verdict.of(error), plain):
            yield part, values, wanted
