"""How long a target that has passed takes, at the example's sizes and at the largest."""

from __future__ import annotations

import statistics
from collections.abc import Sequence

from pytest_convert.backends.kit import Kit
from pytest_convert.backends.session import Session
from pytest_convert.core import progress
from pytest_convert.core.arrays import Arrays
from pytest_convert.core.errors import StageError
from pytest_convert.core.results import Latency, Sizes
from pytest_convert.core.text import joined
from pytest_convert.engine.gate.baseline import plain_id
from pytest_convert.engine.job import Job
from pytest_convert.engine.subject import Subject
from pytest_convert.reference.steps import STEPS
from pytest_convert.search.trial import Trial
from pytest_convert.spec.signature import Case

_WARM_UP, _TURN, _TURNS = 0.02, 0.04, 5
"""In seconds. A slow model still runs once in each turn."""

Timed = tuple[Sizes, Arrays]


def measured(job: Job, subject: Subject, trial: Trial) -> tuple[Latency, ...]:
    """Nothing, unless it was asked for. Under `try`, the model is left to be timed later."""
    config = job.config
    if config.timing_kits is not None:
        _leave_kit(job, trial.session, _inputs(subject))
    if not config.latency or config.timing_kits is not None:
        return ()
    try:
        with trial.session, progress.doing(f"timing {trial.session.target.name}"):
            return tuple(_latency(trial.session, *timed) for timed in _inputs(subject))
    except StageError as error:
        subject.oracle.caveats.append(f"{trial.session.target.name} could not be timed: {error}")
        return ()


def _inputs(subject: Subject) -> list[Timed]:
    """Of a model that is run in steps, the first step's."""
    oracle, space = subject.oracle, subject.oracle.signature.space
    cases = [oracle.signature.example]
    if oracle.generates and (largest := space.nearest(space.highest)):
        cases.append(Case.at(largest))
    found: list[Timed] = []
    for case in cases:
        sizes = {dim: size for dim, size in case.point if dim != STEPS or oracle.loop is None}
        if sizes not in (known for known, _ in found) and oracle.expected(case):
            found.append((sizes, oracle.arrays(case)))
    return found


def _latency(session: Session, sizes: Sizes, arrays: Arrays) -> Latency:
    session.time(arrays, _WARM_UP)
    times = [seconds for _ in range(_TURNS) for seconds in session.time(arrays, _TURN)]
    return Latency(sizes, statistics.median(times), min(times), len(times))


def _leave_kit(job: Job, session: Session, inputs: Sequence[Timed]) -> None:
    config, target, artifact = job.config, session.target, session.artifact
    assert config.timing_kits is not None
    kit = Kit(
        cell=joined(plain_id(job.cell.id), job.cell.name),
        target=target.name,
        is_asked_for=config.latency or config.max_slowdown is not None,
        max_slowdown=config.max_slowdown,
        python=target.python if target.command() is None else None,
        preload=target.preload,
        runtime=target.runtime,
        device=session.device,
        settings=session.settings,
        model=artifact.path.name,
        renamed=artifact.renamed,
        input_types=artifact.input_types,
        names=list(inputs[0][1]),
        sizes=[sizes for sizes, _ in inputs],
    )
    kit.write(config.timing_kits, artifact.path, [arrays for _, arrays in inputs])
