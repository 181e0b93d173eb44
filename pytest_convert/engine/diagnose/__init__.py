"""Why a target failed. This never replaces the failure with an error of its own."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import fields, replace
from typing import TypeVar

from pytest_convert.core.errors import ExportRefused, describe
from pytest_convert.core.results import UPSTREAM, Diagnosis, Outcome, Stage, Tool
from pytest_convert.engine.diagnose import (
    blame,
    cures,
    divergence,
    exports,
    pattern,
    reproducer,
    sources,
)
from pytest_convert.engine.diagnose.inquiry import Inquiry

T = TypeVar("T")


def diagnose(inquiry: Inquiry, earlier: Iterable[Outcome]) -> Diagnosis:
    clues: list[str] = []

    def ask(question: str, answer: Callable[[], T]) -> T | None:
        try:
            return answer()
        except Exception as error:
            clues.append(f"could not find {question}: {describe(error)}")
            return None

    inquiry.job.cell.progress(f"diagnosing {inquiry.target.name}'s failure")
    verdict = inquiry.failure.verdict
    if isinstance(refusal := inquiry.subject.graph, ExportRefused) and inquiry.target.reads_onnx:
        for other in earlier:
            if other.tool == Tool.EXPORTER:
                return _same_as(other)
        found = Diagnosis(Tool.EXPORTER, sources.refused_at(refusal))
        if inquiry.job.config.diagnosis:
            way = ask("another export", lambda: exports.that_passes(inquiry, other_exporter=True))
            clues += ask("whether a wrapper helps", lambda: exports.wrapper_clues(inquiry)) or []
            found = replace(found, fixed_by_export=way, clues=tuple(clues))
        return found
    if verdict.stage is Stage.EXPORT or inquiry.failure.tool:
        return Diagnosis(inquiry.failure.tool or Tool.EXPORTER)
    if not inquiry.job.config.diagnosis:
        return Diagnosis()
    if verdict.hung or inquiry.failure.flaky:  # Experiments would hang too, or prove nothing.
        return Diagnosis(blame.suspect(inquiry))
    if ask("whether it is quantized", lambda: blame.is_meant_to_differ(inquiry)):
        return Diagnosis(Tool.QUANTIZATION)
    if verdict.undecided and not ask("a second opinion", lambda: blame.overflowed(inquiry)):
        return Diagnosis(clues=tuple(clues))
    cuda_only = ask("whether it passes on the CPU", lambda: blame.passes_on_cpu(inquiry))
    # A wrong export makes every target wrong, and is explained once.
    if not cuda_only and inquiry.target.reads_onnx and (case := inquiry.failure.case):
        for other in earlier:
            if other.tool in UPSTREAM and (other.sizes, other.draw) == (case.sizes, case.draw):
                return _same_as(other)

    culprit = blame.blame_on_accelerator if cuda_only else blame.blame
    found = ask("the tool at fault", lambda: culprit(inquiry)) or Diagnosis()
    if sizes := ask("which sizes fail", lambda: pattern.describe(inquiry)):
        found = replace(found, pattern=sizes.words, by_values=sizes.by_values)
    site, kernels = None, inquiry.kernels
    if found.tool == Tool.EXPORTER:
        from pytest_convert.engine.diagnose import checkpoint, tracing

        trace = tracing.Tracing(inquiry)
        frozen = ask("what tracing froze", trace.frozen)
        site = ask("the node", trace.site)
        weights = ask("other weights", lambda: checkpoint.other_weights(inquiry))
        found = replace(found, frozen=frozen, other_weights=weights or ())
        if frozen is None:
            clues += ask("whether a wrapper helps", lambda: exports.wrapper_clues(inquiry)) or []
            way = ask("another export", lambda: exports.that_passes(inquiry, other_exporter=False))
            found = replace(found, fixed_by_export=way)
        clues += sources.tracer_clues(inquiry.subject.tracer_warnings)
    elif found.tool == Tool.ONNXSIM:
        site = ask("the node", lambda: divergence.simplified_site(inquiry))
    elif (
        found.tool == Tool.ONNXRUNTIME
        and not cuda_only
        and ask("a second opinion", lambda: kernels.at_fault)
    ):
        site = ask("the node", lambda: sources.Site(kernels.node()))
    elif inquiry.target.reads_onnx and inquiry.target.name not in inquiry.subject.artifacts:
        site = ask("the node", lambda: divergence.site(inquiry))
        repairs = cures.Repairs(
            inquiry.job, inquiry.subject, inquiry.course, inquiry.target, inquiry.failing
        )
        cure = ask("a repair", repairs.cure) or cures.Cure()
        found = replace(found, fixed_by=cure.repairs)
        if cure.untried:
            clues.append(f"the model is too large to try it without {', '.join(cure.untried)}")
    if site is not None:
        node = ask("the node's source", lambda: sources.describe(inquiry, site))
        found = replace(found, node=node)
    if inquiry.job.kept is not None:
        folder = ask("a reproducer", lambda: reproducer.write(inquiry, found.tool, site))
        found = replace(found, reproducer=folder)
    return replace(found, clues=(*found.clues, *clues))


def _same_as(other: Outcome) -> Diagnosis:
    return Diagnosis(**{field.name: getattr(other, field.name) for field in fields(Diagnosis)})
