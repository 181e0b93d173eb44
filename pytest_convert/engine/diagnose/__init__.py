"""Why a target failed: which tool, at which sizes, at which node, and what cures it.

Each answer comes from experiments on the failing input. One that goes wrong becomes a clue, so a
diagnosis never replaces the failure with an error of its own.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import TypeVar

from pytest_convert.core import progress
from pytest_convert.core.errors import ExportRefused, describe
from pytest_convert.core.results import REWRITERS, UPSTREAM, Diagnosis, Outcome, Stage, Tool
from pytest_convert.engine.diagnose import (
    blame,
    cures,
    divergence,
    exports,
    layers,
    loss,
    pattern,
    reproducer,
    sources,
)
from pytest_convert.engine.diagnose.inquiry import Inquiry

T = TypeVar("T")


def diagnose(inquiry: Inquiry, earlier: Sequence[Outcome]) -> Diagnosis:
    """`earlier` are the outcomes of the cell's other targets so far."""
    investigation = _Investigation(inquiry, earlier)
    found = investigation.run()
    return replace(found, clues=(*inquiry.subject.clues, *found.clues, *investigation.clues))


class _Investigation:
    def __init__(self, inquiry: Inquiry, earlier: Sequence[Outcome]) -> None:
        self._inquiry, self._earlier = inquiry, earlier
        self.clues: list[str] = []

    def run(self) -> Diagnosis:
        inquiry = self._inquiry
        failure, refusal = inquiry.failure, inquiry.subject.graph
        if isinstance(refusal, ExportRefused) and inquiry.target.reads_onnx:
            return self._refused_export(refusal)
        if failure.verdict.stage is Stage.EXPORT or failure.tool:
            return Diagnosis(failure.tool or Tool.EXPORTER)
        if not inquiry.job.config.diagnosis:
            return Diagnosis(Tool.FLOAT16 if failure.verdict.overflowed else None)
        if failure.verdict.overflowed:
            return self._inherited() or self._overflow()
        if failure.verdict.hung or failure.flaky:  # Experiments would hang too, or prove nothing.
            return Diagnosis(blame.suspect(inquiry))
        if tool := self._ask("whether it is meant to lose something", blame.of_the_loss):
            return self._inherited() or self._loss(tool)
        if failure.verdict.undecided and not self._ask("a second opinion", blame.overflowed):
            return Diagnosis()

        if self._ask("whether it passes on the CPU", blame.passes_on_cpu):
            found = self._ask("the tool at fault", blame.blame_on_accelerator)
        elif inherited := self._inherited():
            return inherited
        else:
            found = self._ask("the tool at fault", blame.blame)
        return self._in_detail(found or Diagnosis())

    def _ask(self, question: str, answer: Callable[[Inquiry], T]) -> T | None:
        try:
            with progress.doing(f"finding {question}"):
                return answer(self._inquiry)
        except Exception as error:
            self.clues.append(f"could not find {question}: {describe(error)}")
            return None

    def _ask_of_one_call(self, question: str, answer: Callable[[Inquiry], T]) -> T | None:
        return self._ask(question, lambda it: answer(it.one_call) if it.one_call else None)

    def _overflow(self) -> Diagnosis:
        inquiry = self._inquiry
        site = sources.Site(divergence.named_in(inquiry.failure.verdict, inquiry.graph.model))
        node = self._ask("the node's source", lambda _: sources.describe(inquiry, site))
        return Diagnosis(Tool.FLOAT16, node)

    def _loss(self, tool: str) -> Diagnosis:
        found = self._ask("how much it loses", loss.measured) or Diagnosis()
        worst = self._ask("the layers that lose the most", layers.worst)
        return replace(found, tool=tool, layers=worst or ())

    def _refused_export(self, refusal: ExportRefused) -> Diagnosis:
        for other in self._earlier:
            if other.tool == Tool.EXPORTER:
                return _same_as(other)
        found = Diagnosis(Tool.EXPORTER, sources.refused_at(refusal))
        if not self._inquiry.job.config.diagnosis:
            return found
        return self._with_another_export(found, other_exporter=True)

    def _inherited(self) -> Diagnosis | None:
        """A wrong graph makes every target wrong, and is explained once."""
        case = self._inquiry.failure.case
        if case is None or not self._inquiry.target.reads_onnx:
            return None
        for other in self._earlier:
            if other.tool in UPSTREAM and (other.sizes, other.draw) == (case.sizes, case.draw):
                return _same_as(other)
        return None

    def _in_detail(self, found: Diagnosis) -> Diagnosis:
        """With the sizes that fail, the node, a cure and a reproducer."""
        inquiry, site = self._inquiry, None
        if sizes := self._ask("which sizes fail", pattern.describe):
            found = replace(found, pattern=sizes.words, by_values=sizes.by_values)
        if found.tool == Tool.EXPORTER:
            found, site = self._wrong_export(found)
        elif found.tool in REWRITERS:
            tool = found.tool
            site = self._ask_of_one_call("the node", lambda it: divergence.rewritten_site(it, tool))
        elif self._is_a_kernel(found):
            site = self._ask("the node", lambda _: sources.Site(inquiry.kernels.node()))
        elif inquiry.target.reads_onnx and inquiry.target.name not in inquiry.subject.artifacts:
            site = self._ask_of_one_call("the node", divergence.site)
            found = self._with_repairs(found, site)
        if site is not None:
            node = self._ask("the node's source", lambda _: sources.describe(inquiry, site))
            found = replace(found, node=node)
        if self._ask("its last step", lambda it: it.one_call is None):
            self.clues.append(
                "its last step is right when it is fed the reference's values, so the state "
                "drifts, or what an encoder gave is off"
            )
        if inquiry.job.kept is not None:
            write = partial(reproducer.write, tool=found.tool, site=site)
            found = replace(found, reproducer=self._ask_of_one_call("a reproducer", write))
        return found

    def _is_a_kernel(self, found: Diagnosis) -> bool:
        if found.tool != Tool.ONNXRUNTIME or found.cuda_only:
            return False
        return bool(self._ask("a second opinion", lambda inquiry: inquiry.kernels.at_fault))

    def _wrong_export(self, found: Diagnosis) -> tuple[Diagnosis, sources.Site | None]:
        # They need torch, which a check of a file alone has not imported.
        from pytest_convert.engine.diagnose import checkpoint, tracing

        frozen = site = None
        if trace := self._ask_of_one_call("its trace", tracing.Tracing):
            frozen = self._ask("what tracing froze", lambda _: trace.frozen())
            site = self._ask("the node", lambda _: trace.site())
        weights = self._ask_of_one_call("other weights", checkpoint.other_weights)
        found = replace(found, frozen=frozen, other_weights=weights or ())
        if frozen is None:
            found = self._with_another_export(found, other_exporter=False)
        self.clues += sources.tracer_clues(self._inquiry.subject.tracer_warnings)
        return found, site

    def _with_another_export(self, found: Diagnosis, other_exporter: bool) -> Diagnosis:
        if clues := self._ask("whether a wrapper helps", exports.wrapper_clues):
            self.clues += clues
        way = self._ask(
            "another export", partial(exports.that_passes, other_exporter=other_exporter)
        )
        return replace(found, fixed_by_export=way)

    def _with_repairs(self, found: Diagnosis, site: sources.Site | None) -> Diagnosis:
        inquiry = self._inquiry
        repairs = cures.Repairs(
            inquiry.job, inquiry.subject, inquiry.course, inquiry.target, inquiry.failing
        )
        cure = self._ask("a repair", lambda _: repairs.cure(site.node if site else None))
        return replace(found, fixed_by=cure or ())


def _same_as(other: Outcome) -> Diagnosis:
    return Diagnosis(**{field.name: getattr(other, field.name) for field in fields(Diagnosis)})
