"""Which tool is at fault, told by running the same input with fewer of them in the way."""

from __future__ import annotations

from pytest_convert.diagnose.inquiry import Inquiry
from pytest_convert.results import Diagnosis, Stage, Tool

_COMPARED = (Stage.SHAPE, Stage.DTYPE, Stage.VALUES)


def suspect(inquiry: Inquiry) -> Tool | None:
    """The tool that was running, where no experiment can say more."""
    running = inquiry.failure.verdict.stage is not Stage.CONVERT
    return Tool.PADDLE if running and inquiry.target.tool is Tool.X2PADDLE else inquiry.target.tool


def blame(inquiry: Inquiry) -> Diagnosis:
    target, verdict = inquiry.target, inquiry.failure.verdict
    if inquiry.trial is None:
        return Diagnosis(target.tool)
    if verdict.stage is not Stage.LOAD or not target.converts:
        plain = inquiry.plain
        # ONNX Runtime having no kernel for an op says nothing about the export.
        if not plain.ok and "Could not find an implementation" not in plain.cause:
            return Diagnosis(Tool.EXPORTER)

    artifact, deployed, again = inquiry.trial.session.artifact, inquiry.trial.session.settings, None
    for relaxed in target.relaxations:
        if relaxed.items() <= deployed.items():
            continue
        again = inquiry.judge(inquiry.session(artifact, relaxed))
        if again.ok and inquiry.course.passes(inquiry.session(artifact, relaxed), inquiry.failing):
            return Diagnosis(target.optimizer, fixed_by_settings={**deployed, **relaxed})
    if again is not None and again.ok:
        clue = "with optimizations off this input passes, but others fail"
        return Diagnosis(target.optimizer, clues=(clue,))
    if again is not None and again.stage is not verdict.stage and again.stage in _COMPARED:
        return Diagnosis(target.tool, clues=(f"with optimizations off it runs, but {again.cause}",))
    return Diagnosis(target.tool)
