"""The search of one cell: all its targets through one course, and each failure made small."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Mapping

from pytest_convert.core import files, phrases, progress
from pytest_convert.core.background import Task
from pytest_convert.core.errors import UsageError
from pytest_convert.core.known import listed
from pytest_convert.engine.job import Job
from pytest_convert.engine.ladder import Ladder
from pytest_convert.engine.subject import Subject
from pytest_convert.graph import Graph
from pytest_convert.search.course import Brief, Course
from pytest_convert.search.memory import Memory
from pytest_convert.search.prior import Prior
from pytest_convert.search.shrink import Counterexample, smallest
from pytest_convert.search.trial import Trial


def course(job: Job, subject: Subject, is_gated: bool) -> Course:
    config, cell = job.config, job.cell
    # A gate run depends on its baseline alone, so it remembers no failure of the last run.
    folder = None if is_gated else config.cache
    memory = Memory.of(folder, cell.id, cell.name)
    brief = Brief(config.seed, job.examples, config.sizes, config.draw, memory)
    graph = subject.graph if isinstance(subject.graph, Graph) else None
    return Course(brief, subject.oracle, graph, subject.original)


def run(
    course: Course, ladders: Mapping[str, Ladder], priors: Mapping[str, Prior]
) -> dict[str, Trial]:
    """Each target that has something to load, run until it fails or has passed everything."""

    def replayed() -> dict[str, Trial]:
        trials = {name: ladder.trial for name, ladder in ladders.items() if ladder.trial}
        for name, trial in trials.items():
            priors[name].replay(trial)
        return trials

    _prepare(course, ladders.values())
    # Side by side first, so that the reference is computed once for all of them.
    course.run(list(replayed().values()))
    for ladder in ladders.values():
        ladder.climb()
        ladder.audit()
    return replayed()


def _prepare(course: Course, ladders: Collection[Ladder]) -> None:
    """Convert and load for every target at once, while the reference works ahead."""
    with contextlib.ExitStack() as stack:
        tasks = [
            stack.enter_context(contextlib.closing(Task(ladder.load)))
            for ladder in ladders
            if not ladder.needs_the_module
        ]
        for ladder in ladders:
            if ladder.needs_the_module:
                ladder.start()
        course.work_ahead(until=lambda: all(task.done for task in tasks))
        for task in tasks:
            task.wait()


def require_exercised(job: Job, subject: Subject, course: Course, is_gated: bool) -> None:
    """Refuse a pass that has not exercised the model, unless the test fails anyway."""
    with progress.doing("checking that each output responds"):
        complaint = course.complaint()
    if complaint is None:
        return
    failed = set(job.target_names) - course.passed
    for known in job.known:
        failed -= set(listed(known.target) or failed)
    # A baseline may absorb any failure.
    if not failed or is_gated:
        raise UsageError(*complaint)
    subject.oracle.notes.append(phrases.worded(complaint, job.cell.front_end))


def shrink(
    job: Job, course: Course, ladders: Mapping[str, Ladder], priors: Mapping[str, Prior]
) -> dict[str, Counterexample]:
    """Each target's failure, at the smallest input that shows it."""
    failures = {}
    for name, ladder in ladders.items():
        if (trial := ladder.trial) is None:
            assert ladder.refusal is not None
            failures[name] = Counterexample.before_any_input(ladder.refusal)
        elif (first := trial.first_failure) is not None:
            trial.oracle.require_repeatable(first)
            verdict, repairs = trial.verdicts[first], trial.session.artifact.repairs
            if verdict.undecided:
                failures[name] = Counterexample(first, verdict, repairs=repairs)
            else:
                known = priors[name].counterexample(trial)
                with progress.doing(f"shrinking {name}'s failure"):
                    failures[name] = known or smallest(trial, course.space, first, course.seed)
    if failures:
        files.require_room(job.cell.folder)
    course.remember(failure.case for failure in failures.values())
    return failures
