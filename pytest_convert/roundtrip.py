"""One cell, top to bottom: prepare each target once, vary the inputs, explain what fails."""

from __future__ import annotations

import contextlib

from pytest_convert import keep, known
from pytest_convert.compare.judge import Verdict
from pytest_convert.diagnose import diagnose
from pytest_convert.diagnose.inquiry import Inquiry
from pytest_convert.errors import StageError
from pytest_convert.job import Job
from pytest_convert.outcome import failed, passed
from pytest_convert.reports.failure import with_messages
from pytest_convert.results import Outcome, Result
from pytest_convert.search import shrink
from pytest_convert.search.course import Course
from pytest_convert.search.trial import Trial
from pytest_convert.subject import Subject
from pytest_convert.targets import Target
from pytest_convert.targets.session import Session


def check(job: Job, subject: Subject) -> Result:
    cell, oracle, course = job.cell, subject.oracle, Course(job, subject)
    outcomes: dict[str, Outcome] = {}
    trials, refusals = {}, {}
    with contextlib.ExitStack() as stack:
        for target in job.targets:
            cell.progress(f"preparing {target.name}")
            try:
                trials[target.name] = Trial(
                    oracle, stack.enter_context(_open(job, subject, target))
                )
            except StageError as error:
                refusals[target.name] = shrink.Failure(
                    None, Verdict.of(error), repairs=error.repairs
                )

        course.run(list(trials.values()))
        oracle.require_substance()

        failures = {}
        for name, trial in trials.items():
            if (first := trial.first_failure) is not None:
                cell.progress(f"shrinking {name}'s failure")
                oracle.require_repeatable(first)
                failures[name] = shrink.smallest(trial, course.space, first)
        course.remember(failure.case for failure in failures.values())
        failures |= refusals

        for target in job.targets:
            if target.name in failures:
                cell.progress(f"diagnosing {target.name}'s failure")
                inquiry = Inquiry(job, subject, course, target, trials.get(target.name), failures)
                outcomes[target.name] = failed(inquiry, diagnose(inquiry, outcomes.values()))
            else:
                outcomes[target.name] = passed(trials[target.name])

    outcomes = known.expect(outcomes, job.known)
    title, example = oracle.reference.title, oracle.signature.example.sizes
    result = Result(cell.id, cell.name, cell.opset, cell.device, outcomes, title, example)
    return with_messages(job, keep.artifacts(job, subject, trials, result))


def _open(job: Job, subject: Subject, target: Target) -> Session:
    if isinstance(subject.graph, StageError):
        raise subject.graph
    artifact = subject.artifacts.get(target.name)
    artifact = artifact or target.prepare(subject.graph, job.cell.folder / target.name, job.repairs)
    return Session(target, artifact, job.cell.device, job.settings(target))
