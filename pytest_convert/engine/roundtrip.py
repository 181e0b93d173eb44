"""One cell, top to bottom: prepare each target once, vary the inputs, explain what fails."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping

from pytest_convert.core import files, known
from pytest_convert.core.results import Diagnosis, Outcome, Result
from pytest_convert.engine import keep
from pytest_convert.engine.diagnose import diagnose
from pytest_convert.engine.diagnose.inquiry import Inquiry
from pytest_convert.engine.gate.cell import Gate
from pytest_convert.engine.job import Job
from pytest_convert.engine.ladder import Ladder
from pytest_convert.engine.message import with_messages
from pytest_convert.engine.outcome import failed, passed
from pytest_convert.engine.subject import Subject
from pytest_convert.search.course import Course
from pytest_convert.search.shrink import Counterexample, smallest
from pytest_convert.search.trial import Trial


def check(job: Job, subject: Subject) -> Result:
    keep.require_replaceable(job, subject)
    cell, oracle, course = job.cell, subject.oracle, Course(job, subject)
    gate = Gate(job, subject, course)
    with contextlib.ExitStack() as sessions:
        ladders = {t.name: Ladder(job, subject, course, t, sessions) for t in job.targets}
        trials = _search(job, ladders, course, gate)
        failures = _failures(job, ladders, course, gate)

        outcomes: dict[str, Outcome] = {}
        for target in job.targets:
            if (name := target.name) not in failures:
                outcomes[name] = passed(trials[name])
                continue
            cell.progress(f"diagnosing {name}'s failure")
            inquiry = Inquiry(job, subject, course, target, trials.get(name), failures)
            diagnosis = Diagnosis()
            if not gate.history(name).unchanged(failures[name]):
                diagnosis = diagnose(inquiry, outcomes.values())
            outcomes[name] = failed(inquiry, diagnosis)

        outcomes = known.expect(outcomes, job.known)
        title, example = oracle.reference.title, oracle.signature.example.sizes
        exporter = subject.exporter.kind if subject.exporter else None
        result = Result(
            cell.id, cell.name, cell.opset, cell.device, outcomes, title, exporter, example
        )
        result = gate.judge(result, trials)
    return with_messages(job, keep.artifacts(job, subject, trials, result))


def _search(
    job: Job, ladders: Mapping[str, Ladder], course: Course, gate: Gate
) -> dict[str, Trial]:
    """Each target that has something to load, run until it fails or has passed everything."""
    for name, ladder in ladders.items():
        job.cell.progress(f"preparing {name}")
        ladder.start()
    # Side by side first, so that the reference is computed once for all of them.
    started = [ladder.trial for ladder in ladders.values() if ladder.trial]
    gate.replay(started)
    course.run(started)
    for ladder in ladders.values():
        ladder.climb()
        ladder.audit()
    trials = {name: ladder.trial for name, ladder in ladders.items() if ladder.trial}
    gate.replay(trials.values())
    course.require_substance()
    return trials


def _failures(
    job: Job, ladders: Mapping[str, Ladder], course: Course, gate: Gate
) -> dict[str, Counterexample]:
    """Each target's failure, at the smallest input that shows it."""
    failures = {}
    for name, ladder in ladders.items():
        if (trial := ladder.trial) is None:
            assert ladder.refusal is not None
            failures[name] = Counterexample.before_any_input(ladder.refusal)
        elif (first := trial.first_failure) is not None:
            job.cell.progress(f"shrinking {name}'s failure")
            trial.oracle.require_repeatable(first)
            if (verdict := trial.verdicts[first]).undecided:
                failures[name] = Counterexample(
                    first, verdict, repairs=trial.session.artifact.repairs
                )
            else:
                recorded = gate.history(name).known(trial)
                failures[name] = recorded or smallest(trial, course.space, first)
    if failures:
        files.require_room(job.cell.folder)
    course.remember(failure.case for failure in failures.values())
    return failures
