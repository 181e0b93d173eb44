"""How much a lossy graph loses on ordinary values, and a criterion that states it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

import numpy as np

from pytest_convert.compare import likeness
from pytest_convert.compare.likeness import Likeness
from pytest_convert.core.errors import StageError
from pytest_convert.core.results import Diagnosis, Loss
from pytest_convert.engine.diagnose.inquiry import Inquiry
from pytest_convert.search.trial import Trial
from pytest_convert.spec.criteria import SNR, Cosine

_MOST_INPUTS = 200
_ROOM = 2
"""Another seed finds worse rows, so a criterion allows this many times the error seen."""
_LEAST_USUAL_SNR = 10
"""In decibels. Where most rows are worse than this, the graph is broken and not merely coarse."""
_LOWEST_COSINE = 0.1
_AGREEMENT = 2
"""An error this many times what its angle explains means that a row's scale is wrong too."""


def measured(inquiry: Inquiry) -> Diagnosis:
    rows = list(_rows(inquiry))
    worst = likeness.worst(each.worst for each in rows)
    if worst is None or inquiry.job.arguments.compare is not None:
        return Diagnosis(loss=worst)
    cosines = np.concatenate([each.cosines for each in rows])
    decibels = np.concatenate([each.decibels for each in rows])
    if np.median(decibels) < _LEAST_USUAL_SNR:
        return Diagnosis(loss=worst)
    # A cosine is blind to a wrong scale, so it is offered only where the scale is right.
    is_scaled = 10 ** (-decibels / 20) > _AGREEMENT * np.sqrt(1 - np.square(cosines))
    criterion = _snr(worst) if is_scaled.mean() > 0.5 else _cosine(worst)
    return Diagnosis(loss=worst, fixed_by_compare=repr(criterion) if criterion else None)


def _rows(inquiry: Inquiry) -> Iterator[Likeness]:
    """Of each float output, on the ordinary inputs of the course."""
    oracle = inquiry.subject.oracle
    rows = dict(zip(oracle.reference.output_names, oracle.rows, strict=False))
    ordinary = (case for case in inquiry.course.cases if case.ordinary)
    with inquiry.job.plain.session(inquiry.graph) as session:
        trial = Trial(oracle, session)
        for case in itertools.islice(ordinary, _MOST_INPUTS):
            collect = trial.submit(case)
            expected, answer = oracle.expected(case), collect()
            if expected is None or isinstance(answer, StageError):
                continue
            outputs = zip(
                expected.judges, expected.outputs, expected.arranged(answer), strict=False
            )
            for judge, want, got in outputs:
                if want.dtype.kind == "f" and want.size and want.shape == got.shape:
                    yield Likeness.of(want, got, rows[judge.name])


def _snr(worst: Loss) -> SNR | None:
    decibels = math.floor(worst.snr - 20 * math.log10(_ROOM))
    return SNR(decibels) if decibels > 0 else None


def _cosine(worst: Loss) -> Cosine | None:
    if not _LOWEST_COSINE < worst.cosine < 1:
        return None
    gap = min(_ROOM**2 * (1 - worst.cosine), 1 - _LOWEST_COSINE)
    unit = 10 ** -math.floor(math.log10(gap))  # So that the gap has one digit.
    return Cosine((unit - math.ceil(gap * unit)) / unit)
