"""A folder that shows a fault without this plugin, ready for an upstream bug report."""

from __future__ import annotations

import json
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx_ir as ir

from pytest_convert.backends.onnxruntime.target import UNOPTIMIZED
from pytest_convert.backends.paddle import unsafe_text
from pytest_convert.backends.paddle.repairs import DEFAULT, names
from pytest_convert.compare import tolerance
from pytest_convert.compare.verdict import Verdict
from pytest_convert.core.arrays import Array, Arrays
from pytest_convert.core.errors import StageError
from pytest_convert.core.results import UPSTREAM, Stage, Tool
from pytest_convert.engine.diagnose import divergence
from pytest_convert.engine.diagnose.inquiry import Inquiry
from pytest_convert.engine.diagnose.sources import Site
from pytest_convert.graph import Graph, surgery
from pytest_convert.reference.onnx_graph import plain_session

Piece = tuple[Graph, Arrays, Sequence[Array]]
"""A graph, its inputs, and the outputs that it should give."""


def write(inquiry: Inquiry, tool: Tool | str | None, site: Site | None) -> str | None:
    """Returns where the folder will be kept."""
    job, exporter = inquiry.job, tool in UPSTREAM
    target = "onnxruntime" if exporter else inquiry.target.name
    if target not in ("onnxruntime", "paddle"):
        return None
    if tool is Tool.ONNXRUNTIME and target != "onnxruntime":
        return None  # The reference is at fault, and the target has nothing to show.
    pieces = (
        (_export_parts if exporter else _parts)(inquiry, site.node) if site and site.node else ()
    )
    whole = inquiry.graph, inquiry.expected.arrays, inquiry.expected.outputs
    graph, arrays, wanted = next(iter(pieces), whole)
    feeds = [arrays[name] for name in graph.input_names]
    if target == "paddle" and "paddle" not in inquiry.subject.artifacts:
        graph = _as_named_for_x2paddle(inquiry, graph)
        if unsafe_text.could_run(graph):
            return None  # Whoever opens the folder would give this graph to X2Paddle.

    folder = job.cell.folder / f"reproducer-{inquiry.target.name}"
    folder.mkdir()
    graph.copy(folder / "model.onnx")
    inputs = graph.input_names
    if target == "paddle":
        inputs = _ship_conversion(inquiry, graph, folder) or [names.variable(n) for n in inputs]
    np.savez(folder / "inputs.npz", *feeds)
    np.savez(folder / "expected.npz", *wanted)
    np.savez(folder / "allowed.npz", *(_allowed(array) for array in wanted))
    case = {
        "runtime": target,
        "device": "cpu" if exporter or inquiry.trial is None else job.cell.device,
        "settings": UNOPTIMIZED if exporter else _settings(inquiry),
        "inputs": inputs,
        "onnx_api": "onnx-api" in job.repairs,
        "fault": inquiry.failure.verdict.cause,
        "expected_from": inquiry.subject.oracle.reference.title if exporter else "the ONNX graph",
        "versions": job.toolchain.versions,
    }
    (folder / "case.json").write_text(json.dumps(case, indent=2))
    shutil.copyfile(Path(__file__).parents[2] / "backends/reproduce.py", folder / "reproduce.py")
    assert job.kept is not None
    return str(job.kept / folder.name)


def _settings(inquiry: Inquiry) -> dict[str, object]:
    """Those that the failing session ran with, a repair's among them."""
    if inquiry.trial is None:
        return dict(inquiry.job.settings(inquiry.target))
    return dict(inquiry.trial.session.settings)


def _as_named_for_x2paddle(inquiry: Inquiry, graph: Graph) -> Graph:
    """The graph with safe names, if the conversion gave it those."""
    if names.SAFE_NAMES.name not in inquiry.failure.repairs:
        return graph
    model = graph.editable()
    assert names.SAFE_NAMES.rewrite is not None
    names.SAFE_NAMES.rewrite(model)
    return Graph.save(model, inquiry.job.scratch())


def _refused_for_its_names(inquiry: Inquiry) -> bool:
    renamed = names.SAFE_NAMES.name in inquiry.failure.repairs
    return inquiry.trial is None and not renamed and bool(names.unsafe(inquiry.graph.model))


def _allowed(array: Array) -> Array:
    return np.asarray(4 * tolerance.allowance(array) if array.dtype.kind == "f" else 0)


def _ship_conversion(inquiry: Inquiry, graph: Graph, folder: Path) -> list[str] | None:
    """The script cannot redo the user's pipeline or our repairs, so it gets their product."""
    artifact = inquiry.subject.artifacts.get("paddle")
    if artifact is None:
        if inquiry.trial is None or not set(inquiry.failure.repairs) - set(DEFAULT):
            return None
        artifact = inquiry.prepare(graph)
    (folder / "inference_model").mkdir()
    for path in (artifact.path, artifact.path.with_suffix(".pdiparams")):
        if path.exists():
            shutil.copyfile(path, folder / "inference_model" / f"model{path.suffix}")
    renamed = {declared: theirs for theirs, declared in artifact.renamed.items()}
    return [renamed[name] for name in graph.input_names]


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
    if _refused_for_its_names(inquiry):
        return  # A merge needs both tensors, and the script shows it in the values.
    for cut in _cuts(inquiry, node):
        part = surgery.part(inquiry.graph, cut, ends, values, inquiry.job.scratch())
        if divergence.shows_fault(inquiry, part, wanted, 4):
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
        with plain_session(job, above) as session:
            values |= zip(sorted(cut), session.run(values), strict=True)
    else:
        return
    part = surgery.part(graph, cut, ends, values, job.scratch())
    try:
        with plain_session(job, part) as session:
            outputs = session.run(values)
        if wanted and not divergence.agree(wanted[0], outputs[0], 4):
            yield part, values, wanted
    except StageError as error:
        if divergence.alike(Verdict.of(error), plain):
            yield part, values, wanted
