"""A trial, summed up for the reports."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from pytest_convert.backends.artifact import Note, NoteKind
from pytest_convert.backends.target import Target
from pytest_convert.compare import likeness
from pytest_convert.core import progress
from pytest_convert.core.phrases import worded
from pytest_convert.core.results import Diagnosis, Outcome, Stage, Status
from pytest_convert.engine.diagnose.inquiry import Inquiry
from pytest_convert.engine.subject import Subject
from pytest_convert.search.trial import Trial


def passed(trial: Trial, subject: Subject) -> Outcome:
    session, verdicts = trial.session, trial.verdicts.values()
    samples = sum(case.sample is not None for case in trial.ran)
    notes = list(_notes(trial))
    with progress.doing(f"finding how much of its tolerance {session.target.name} used"):
        margin = None if trial.failed else trial.margin
    return Outcome(
        status=Status.PASSED,
        examples=len(trial.ran) - samples,
        samples=samples,
        undecided=len(trial.undecided),
        covered=trial.coverage,
        tried=trial.tried,
        max_abs_error=max(verdict.error for verdict in verdicts),
        tolerance_used=margin,
        tolerance=trial.oracle.method,
        converter=_converter(subject, session.target, session.artifact.repairs),
        repairs=session.artifact.repairs,
        settings={**session.settings, **session.used},
        placement=session.placement,
        tokens=trial.decoding.tokens,
        loss=likeness.worst(verdict.loss for verdict in verdicts),
        notes=tuple(note.text for note in notes),
        caveats=tuple(note.text for note in notes if note.kind is NoteKind.CAVEAT),
    )


def _converter(subject: Subject, target: Target, repairs: Sequence[str]) -> str | None:
    """None for a model from the user's own pipeline."""
    return None if target.name in subject.artifacts else target.converter_under(repairs)


def _notes(trial: Trial) -> Iterator[Note]:
    session, target = trial.session, trial.session.target
    yield from session.artifact.notes
    own = target.notes(session.used)
    if not isinstance(own, (list, tuple)) or not all(isinstance(note, Note) for note in own):
        raise target.mistake(f"`notes` must return a list of Notes, not {own!r}")
    yield from own
    for name in session.artifact.repairs:
        if name in target.repairs and (cost := target.repairs[name].cost):
            yield Note(f"{name}: {cost}")
    if target.accelerator and session.placement is None and not trial.failed:
        yield Note(f"its runtime does not tell which ops ran on {target.accelerator.title}")
    yield from map(Note, trial.oracle.notes)
    yield from (Note(text, NoteKind.CAVEAT) for text in dict.fromkeys(trial.oracle.caveats))
    if count := len(trial.undecided):
        yield Note(f"on {count} of the inputs, rounding or ties left some values undecided")


def failed(inquiry: Inquiry, diagnosis: Diagnosis | None) -> Outcome:
    failure, verdict = inquiry.failure, inquiry.failure.verdict
    measured = verdict.stage is Stage.VALUES
    so_far, diagnosis = Outcome(), diagnosis or Diagnosis()
    if inquiry.trial:
        so_far = passed(inquiry.trial, inquiry.subject)
    outcome = replace(
        so_far,
        status=Status.FAILED,
        stage=verdict.stage,
        cause=verdict.cause,
        kind=verdict.kind,
        flaky=failure.flaky,
        inconclusive=bool(verdict.undecided),
        converter=_converter(inquiry.subject, inquiry.target, failure.repairs),
        repairs=failure.repairs,
        max_abs_error=verdict.error if measured and math.isfinite(verdict.error) else None,
        tolerance_used=verdict.used if measured and math.isfinite(verdict.used) else None,
        **vars(replace(diagnosis, loss=diagnosis.loss or so_far.loss)),
    )
    if outcome.converter and outcome.tool == inquiry.target.converter_tool:
        outcome = replace(outcome, tool=outcome.converter)
    if (case := failure.case) is None:
        return outcome
    if described := inquiry.subject.oracle.signature.describe(case):
        kind, advice = described
        outcome = replace(outcome, values=f"{kind}. {worded(advice, inquiry.job.cell.front_end)}")
    return replace(outcome, sizes=case.sizes, seed=case.seed, draw=case.draw, sample=case.sample)
