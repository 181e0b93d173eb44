"""Why a target failed. This never replaces the failure with an error of its own."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import fields, replace
from typing import TypeVar

from pytest_convert.diagnose import blame, cures, divergence, pattern, reproducer, sources
from pytest_convert.diagnose.inquiry import Inquiry
from pytest_convert.errors import describe
from pytest_convert.results import UPSTREAM, Diagnosis, Outcome, Stage, Tool

T = TypeVar("T")


def diagnose(inquiry: Inquiry, earlier: Iterable[Outcome]) -> Diagnosis:
    clues: list[str] = []

    def ask(question: str, answer: Callable[[], T]) -> T | None:
        try:
            return answer()
        except Exception as error:
            clues.append(f"could not find {question}: {describe(error)}")
            return None

    verdict = inquiry.failure.verdict
    if verdict.stage is Stage.EXPORT or inquiry.failure.tool:
        return Diagnosis(inquiry.failure.tool or Tool.EXPORTER)
    if not inquiry.job.toolchain.options.diagnosis:
        return Diagnosis()
    if verdict.hung or inquiry.failure.flaky:  # Experiments would hang too, or prove nothing.
        return Diagnosis(blame.suspect(inquiry))
    for other in earlier:  # A wrong export makes every target wrong, and is explained once.
        same = (other.sizes, other.draw) == (inquiry.case.sizes, inquiry.case.draw)
        if other.tool in UPSTREAM and inquiry.target.reads_onnx and inquiry.failure.case and same:
            return Diagnosis(**{f.name: getattr(other, f.name) for f in fields(Diagnosis)})

    found = ask("the tool at fault", lambda: blame.blame(inquiry)) or Diagnosis()
    found = replace(found, pattern=ask("which sizes fail", lambda: pattern.describe(inquiry)))
    site = None
    if found.tool is Tool.EXPORTER:
        from pytest_convert.diagnose import tracing

        trace = tracing.Tracing(inquiry)
        frozen = ask("what tracing froze", trace.frozen)
        site = ask("the node", trace.site)
        found = replace(found, frozen=frozen)
        clues += sources.tracer_clues(inquiry.subject.tracer_warnings)
    elif found.tool is Tool.ONNXSIM:
        site = ask("the node", lambda: divergence.simplified_site(inquiry))
    elif inquiry.target.reads_onnx and inquiry.target.name not in inquiry.subject.artifacts:
        site = ask("the node", lambda: divergence.site(inquiry))
        repairs = cures.Repairs(
            inquiry.job, inquiry.subject, inquiry.course, inquiry.target.name, inquiry.failing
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
