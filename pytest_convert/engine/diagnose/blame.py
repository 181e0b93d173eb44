"""Which tool is at fault, told by running the same input with fewer of them in the way."""

from __future__ import annotations

import math
from dataclasses import replace

from pytest_convert.arithmetic.formats import HALVES, QUANTIZED, coarsest
from pytest_convert.backends.repair import select
from pytest_convert.backends.session import Session
from pytest_convert.core.results import COMPARED, Diagnosis, ErrorKind, Stage, Tool
from pytest_convert.engine.diagnose.inquiry import Inquiry
from pytest_convert.reference.graph_variants import precisions


def suspect(inquiry: Inquiry) -> str:
    """The tool that was running, where no experiment can say more."""
    target = inquiry.target
    own = target.tool or target.name
    if target.converts and inquiry.failure.verdict.stage is Stage.CONVERT:
        return target.converter_tool or own
    # Where the usual suspect is the converter, it had finished by the time that a model ran.
    if inquiry.trial is not None and (target.accelerator or own == target.converter_tool):
        return target.kernels or target.name
    return own


def overflowed(inquiry: Inquiry) -> bool:
    """Whether a kernel of ONNX Runtime has turned a number into an infinity or a NaN.

    Its rounding may be legal, which leaves the input undecided, but the node is still worth naming.
    """
    return not math.isfinite(inquiry.failure.verdict.error) and _by_kernel(inquiry)


def of_the_loss(inquiry: Inquiry) -> str | None:
    """The tool that made the graph coarser than the reference, if that is why values differ."""
    verdict, subject = inquiry.failure.verdict, inquiry.subject
    if verdict.stage is not Stage.VALUES or verdict.output is None:
        return None
    name = inquiry.expected.judges[verdict.output].name
    theirs = precisions(inquiry.graph)[list(subject.oracle.reference.output_names).index(name)]
    own = subject.oracle.survey.coarsest
    if theirs not in (QUANTIZED, *HALVES) or coarsest([theirs, own]) == own or inquiry.plain.ok:
        return None
    if subject.oracle.explicit.compare is not None and inquiry.kernels.at_fault:
        return None
    if subject.rewrites:
        return _rewriter(inquiry)
    return Tool.QUANTIZATION if theirs == QUANTIZED and subject.exporter is None else None


def _rewriter(inquiry: Inquiry) -> str | None:
    """The last tool that was given a graph which is right on the failing input."""
    for rewrite in reversed(inquiry.subject.rewrites):
        if inquiry.judge(inquiry.job.plain.session(rewrite.before)).ok:
            return rewrite.tool
    return None


def _by_kernel(inquiry: Inquiry) -> bool:
    """Whether a kernel of ONNX Runtime explains this target's failure."""
    concerned = inquiry.kernels.in_reference or inquiry.target.kernels == Tool.ONNXRUNTIME
    return concerned and inquiry.kernels.at_fault


def _upstream(inquiry: Inquiry) -> str | None:
    """The tool before this target's own, if it is already wrong on the failing input."""
    job, target = inquiry.job, inquiry.target
    if _by_kernel(inquiry):
        return Tool.ONNXRUNTIME
    # ONNX Runtime having no kernel for an op, or a wrong one, says nothing about the graph.
    has_kernels = inquiry.plain.kind is not ErrorKind.NO_KERNEL
    if not inquiry.plain.ok and has_kernels and not inquiry.kernels.at_fault:
        return _rewriter(inquiry) or Tool.EXPORTER
    if target.follows and (inquiry.failure.case or inquiry.failure.verdict.stage is Stage.LOAD):
        other = job.target(target.follows, inquiry.subject.ranges)
        repairs = select(inquiry.failure.repairs, other.repairs)
        artifact = other.prepare(inquiry.graph, job.scratch(), repairs)
        if not inquiry.judge(Session(other, artifact, "cpu", other.relaxations[-1])).ok:
            return other.tool
    return None


def _second_opinion(inquiry: Inquiry) -> tuple[str, ...]:
    kernels, reference = inquiry.kernels, inquiry.subject.oracle.reference
    if kernels.at_fault and kernels.in_reference:
        return (f"ONNX's own evaluator agrees with {inquiry.target.title}: the reference is wrong",)
    if kernels.at_fault:
        return (f"ONNX's own evaluator agrees with {reference.title}, so the graph is right",)
    if kernels.trouble:
        return (f"ONNX's own evaluator gave no second opinion on the graph: {kernels.trouble}",)
    return ()


def passes_on_cpu(inquiry: Inquiry) -> bool:
    """Whether the artifact that failed on an accelerator passes that input on the CPU.

    The CPU's optimizations have faults of their own, so a pass without them counts too.
    """
    if inquiry.trial is None or inquiry.target.accelerator is None:
        return False
    target, failed = inquiry.target, inquiry.trial.session
    settings = target.without_accelerator(failed.settings)
    return any(
        inquiry.judge(Session(target, failed.artifact, "cpu", {**settings, **relaxed})).ok
        for relaxed in [{}, *target.relaxations[-1:]]
    )


def blame_on_accelerator(inquiry: Inquiry) -> Diagnosis:
    """The CPU has cleared the export and the conversion, which leaves the runtime."""
    found = _runtime(inquiry, inquiry.target.kernels or inquiry.target.name)
    return replace(found, cuda_only=True)


def blame(inquiry: Inquiry) -> Diagnosis:
    target, verdict = inquiry.target, inquiry.failure.verdict
    if inquiry.trial is None:
        return Diagnosis(suspect(inquiry))
    own_fault = not target.reads_onnx or (verdict.stage is Stage.LOAD and target.converts)
    if not own_fault and (tool := _upstream(inquiry)):
        return Diagnosis(tool, clues=_second_opinion(inquiry))
    return _runtime(inquiry, target.tool or target.name)


def _runtime(inquiry: Inquiry, otherwise: str) -> Diagnosis:
    """The target's optimizer, if the input passes without it."""
    assert inquiry.trial is not None
    target, verdict = inquiry.target, inquiry.failure.verdict
    failed = inquiry.trial.session
    deployed, again = failed.settings, None
    for relaxed in target.relaxations:
        if relaxed.items() <= {**deployed, **failed.used}.items():
            continue
        artifact = failed.artifact
        if target.reads_onnx and target.name not in inquiry.subject.artifacts:
            artifact = target.prepare_under(relaxed, artifact, inquiry.graph, inquiry.job.scratch())
        again = inquiry.judge(inquiry.session(artifact, relaxed))
        if again.ok and inquiry.course.passes(inquiry.session(artifact, relaxed), inquiry.failing):
            return Diagnosis(
                target.optimizer or otherwise, fixed_by_settings={**deployed, **relaxed}
            )
    if again is not None and again.ok:
        clue = "with optimizations off this input passes, but others fail"
        return Diagnosis(target.optimizer or otherwise, clues=(clue,))
    if again is not None and again.stage is not verdict.stage and again.stage in COMPARED:
        return Diagnosis(otherwise, clues=(f"with optimizations off it runs, but {again.cause}",))
    return Diagnosis(otherwise)
