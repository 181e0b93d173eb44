"""Another opset or exporter that was tried, and whose graph passes in ONNX Runtime."""

from __future__ import annotations

import bisect
import importlib.util
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pytest_convert.core.errors import StageError
from pytest_convert.core.parsing import OPSETS
from pytest_convert.engine.diagnose.inquiry import Inquiry

if TYPE_CHECKING:
    from pytest_convert.export import Exporter

_LOWEST_DYNAMO_OPSET = 18
"""The dynamo exporter writes this opset, and seldom manages to convert it to a lower one."""


def that_passes(inquiry: Inquiry, other_exporter: bool) -> dict[str, Any] | None:
    """The lowest newer opset, or else the dynamo exporter if `other_exporter` allows it."""
    exporter = inquiry.subject.exporter
    if exporter is None:
        return None

    def passes(kind: str, opset: int) -> bool:
        return _passes(inquiry, replace(exporter, asked=kind, opset=opset))

    kind, newer = exporter.kind, [opset for opset in OPSETS if opset > exporter.opset]
    if newer and passes(kind, newer[-1]):
        index = bisect.bisect_left(newer[:-1], True, key=lambda opset: passes(kind, opset))
        return {"exporter": kind, "opset": newer[index]}
    if other_exporter and kind == "legacy" and importlib.util.find_spec("onnxscript"):
        opset = max(exporter.opset, _LOWEST_DYNAMO_OPSET)
        if passes("dynamo", opset):
            return {"exporter": "dynamo", "opset": opset}
    return None


def wrapper_clues(inquiry: Inquiry) -> list[str]:
    """Says so if the fault lies only in how the exporter passes the user's `args`."""
    exporter = inquiry.subject.exporter
    if exporter and exporter.own and _passes(inquiry, replace(exporter, own=None)):
        return [
            "the export passes from a wrapper whose `forward` takes only the tensors, calls the "
            "model as you do, and returns a tuple"
        ]
    return []


def _passes(inquiry: Inquiry, exporter: Exporter) -> bool:
    job = inquiry.job
    if not job.plain.target.versions():
        return False
    try:
        graph, _ = exporter(inquiry.subject.example, job.scratch())
    except StageError:
        return False
    return inquiry.course.passes(job.plain.session(graph), inquiry.failing)
