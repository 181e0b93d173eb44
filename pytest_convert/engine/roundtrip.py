"""One cell, from top to bottom."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from pytest_convert.core import allocator, known, progress
from pytest_convert.core.results import Outcome, Result
from pytest_convert.engine import keep, latency, message, outcome, searching, subjects
from pytest_convert.engine.diagnose import diagnose
from pytest_convert.engine.diagnose.inquiry import Inquiry
from pytest_convert.engine.gate.baseline import Baseline
from pytest_convert.engine.gate.cell import Gate
from pytest_convert.engine.job import Job
from pytest_convert.engine.ladder import Ladder
from pytest_convert.engine.subject import Subject
from pytest_convert.search.trial import Trial


def check(job: Job, source: object, baseline: Baseline | None = None) -> Result:
    """Check each target against the reference. `source` is a module, or an ONNX file's path."""
    return checked(job, source, baseline)[0]


def checked(job: Job, source: object, baseline: Baseline | None) -> tuple[Result, dict[str, Trial]]:
    """The result, and the trial of each target that had something to load."""
    for name in job.target_names:
        job.target(name).require_installed()

    # Work out the inputs, run the reference on the example, and export once.
    with job.watched(), subjects.of(job, source) as model, contextlib.ExitStack() as sessions:
        keep.require_replaceable(job, model)
        model.oracle.caveats += job.cell.caveats
        course = searching.course(job, model, is_gated=baseline is not None)
        gate = Gate(job, model, course, baseline)
        priors = gate.priors()

        # Convert once for each target, and vary the inputs until it fails or has passed them all.
        targets = {name: job.target(name, model.ranges) for name in job.target_names}
        ladders = {name: Ladder(job, model, course, targets[name], sessions) for name in targets}
        with allocator.reusing_memory():
            trials = searching.run(course, ladders, priors)
        searching.require_exercised(job, model, course, is_gated=baseline is not None)

        # Shrink each failure, and find out whose it is.
        failures = searching.shrink(job, course, ladders, priors)
        outcomes: dict[str, Outcome] = {}
        for name, target in targets.items():
            if name not in failures:
                times = latency.measured(job, model, trials[name])
                outcomes[name] = replace(outcome.passed(trials[name], model), latency=times)
                continue
            inquiry = Inquiry(job, model, course, target, trials.get(name), failures)
            diagnosis = None
            if not priors[name].is_same(failures[name]) and _is_asked_about(inquiry):
                with progress.doing(f"diagnosing {name}'s failure"):
                    diagnosis = diagnose(inquiry, list(outcomes.values()))
            outcomes[name] = outcome.failed(inquiry, diagnosis)

        # Hold what was found to what the markers and the baseline expect, and hand it over.
        result = _result(job, model, known.expect(outcomes, job.known))
        result = gate.judge(result, trials)
        sessions.close()
        result = keep.artifacts(job, model, trials, result)
        return message.added_to(job, result), trials


def _is_asked_about(inquiry: Inquiry) -> bool:
    """Nobody reads the diagnosis of an expected failure, which can cost more than the check."""
    job, name = inquiry.job, inquiry.target.name
    if job.config.diagnoses_known or job.kept is not None:
        return True
    return not job.expects(name, inquiry.failure.verdict.stage)


def _result(job: Job, model: Subject, outcomes: dict[str, Outcome]) -> Result:
    cell, oracle = job.cell, model.oracle
    return Result(
        id=cell.id,
        name=cell.name,
        opset=job.opset,
        device=cell.device,
        targets=outcomes,
        reference=oracle.reference.title,
        exporter=model.exporter.kind if model.exporter else None,
        example=oracle.signature.example.sizes,
    )
