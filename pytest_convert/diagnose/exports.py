"""Another opset or exporter that was tried, and whose graph passes in ONNX Runtime."""

from __future__ import annotations

import bisect
import importlib.util
from dataclasses import replace
from typing import Any

from pytest_convert.diagnose.inquiry import Inquiry
from pytest_convert.errors import StageError
from pytest_convert.parsing import OPSETS
from pytest_convert.reference.onnx_graph import plain_session

_LOWEST_DYNAMO_OPSET = 18
"""The dynamo exporter writes this opset, and seldom manages to convert it to a lower one."""


def that_passes(inquiry: Inquiry, other_exporter: bool) -> dict[str, Any] | None:
    """The lowest newer opset, or else the dynamo exporter if `other_exporter` allows it."""
    exporter = inquiry.subject.exporter
    if exporter is None or "onnxruntime" not in inquiry.job.toolchain.installed():
        return None

    def passes(kind: str, opset: int) -> bool:
        signature, job = inquiry.subject.oracle.signature, inquiry.job
        other = replace(exporter, asked=kind, opset=opset)
        try:
            graph, _ = other(signature.arrays(signature.example), job.scratch())
        except StageError:
            return False
        return inquiry.course.passes(plain_session(job, graph), inquiry.failing)

    kind, newer = exporter.kind, [opset for opset in OPSETS if opset > exporter.opset]
    if newer and passes(kind, newer[-1]):
        index = bisect.bisect_left(newer[:-1], True, key=lambda opset: passes(kind, opset))
        return {"exporter": kind, "opset": newer[index]}
    if other_exporter and kind == "legacy" and importlib.util.find_spec("onnxscript"):
        opset = max(exporter.opset, _LOWEST_DYNAMO_OPSET)
        if passes("dynamo", opset):
            return {"exporter": "dynamo", "opset": opset}
    return None
