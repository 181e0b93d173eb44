"""A trial, summed up for the reports."""

from __future__ import annotations

import math
from dataclasses import replace

from pytest_convert.backends.paddle.repairs import REPAIRS
from pytest_convert.core.results import Diagnosis, Outcome, Stage, Status
from pytest_convert.engine.diagnose.inquiry import Inquiry
from pytest_convert.search.trial import Trial


def passed(trial: Trial) -> Outcome:
    session, verdicts = trial.session, trial.verdicts.values()
    samples = sum(case.sample is not None for case in trial.ran)
    costs = [f"{n}: {cost}" for n in session.artifact.repairs if (cost := REPAIRS[n].cost)]
    notes = [*session.artifact.notes, *costs]
    if session.device == "cuda":
        notes.append("TF32 is off")
        if session.placement is None and not trial.failed:
            notes.append("its runtime does not tell which ops ran on the GPU")
    notes += trial.oracle.notes
    if trial.undecided:
        notes.append(
            f"on {len(trial.undecided)} of the inputs, rounding or ties left some values undecided"
        )
    return Outcome(
        status=Status.PASSED,
        examples=len(trial.ran) - samples,
        samples=samples,
        undecided=len(trial.undecided),
        covered=trial.coverage,
        tried=trial.tried,
        max_abs_error=max(verdict.error for verdict in verdicts),
        tolerance_used=None if trial.failed else trial.margin,
        tolerance=trial.oracle.method,
        repairs=session.artifact.repairs,
        settings=dict(session.settings),
        placement=session.placement,
        notes=tuple(notes),
        caveats=tuple(n for n in notes if n.startswith(("deploy", "the export folded"))),
    )


def failed(inquiry: Inquiry, diagnosis: Diagnosis) -> Outcome:
    failure, verdict = inquiry.failure, inquiry.failure.verdict
    measured = verdict.stage is Stage.VALUES
    outcome = replace(
        passed(inquiry.trial) if inquiry.trial else Outcome(),
        status=Status.FAILED,
        stage=verdict.stage,
        cause=verdict.cause,
        flaky=failure.flaky,
        inconclusive=bool(verdict.undecided),
        repairs=failure.repairs,
        max_abs_error=verdict.error if measured and math.isfinite(verdict.error) else None,
        tolerance_used=verdict.used if measured and math.isfinite(verdict.used) else None,
        **vars(diagnosis),
    )
    if (case := failure.case) is None:
        return outcome
    if described := inquiry.subject.oracle.signature.describe(case):
        kind, advice = described
        outcome = replace(outcome, values=f"{kind}. {advice}")
    return replace(outcome, sizes=case.sizes, seed=case.seed, draw=case.draw, sample=case.sample)
