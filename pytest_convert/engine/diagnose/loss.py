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
_LOWEST_COSINE = 0.5
_AGREEMENT = 3
"""An SNR this many decibels below what its cosine implies means that the scale is wrong too."""


def measured(inquiry: Inquiry) -> Diagnosis:
    rows = list(_rows(inquiry))
    worst = likeness.worst(each.worst for each in rows)
    if worst is None or inquiry.job.arguments.compare is not None:
        return Diagnosis(loss=worst)
    usual = np.median(np.concatenate([each.decibels for each in rows]))
    criterion = _criterion(worst) if usual >= _LEAST_USUAL_SNR else None
    return Diagnosis(loss=worst, fixed_by_compare=repr(criterion) if criterion else None)


def _rows(inquiry: Inquiry) -> Iterator[Likeness]:
    """Of each float output, on the ordinary inputs of the course."""
    oracle = inquiry.subject.oracle
    rows = dict(zip(oracle.reference.output_names, oracle.rows, strict=False))
    ordinary = (case for case in inquiry.course.cases() if case.ordinary)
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


def _criterion(worst: Loss) -> Cosine | SNR | None:
    """A cosine is blind to a wrong scale, so it is offered only where the scale is right."""
    error = 10 ** (-worst.snr / 20)
    angle = math.sqrt(max(0, 1 - worst.cosine**2))
    if error > angle * 10 ** (_AGREEMENT / 20):
        decibels = math.floor(worst.snr - 20 * math.log10(_ROOM))
        return SNR(decibels) if decibels >= _LEAST_USUAL_SNR else None
    gap = _ROOM**2 * (1 - worst.cosine)
    if worst.cosine <= 0 or not 0 < gap <= 1 - _LOWEST_COSINE:
        return None
    digits = -math.floor(math.log10(gap))  # So that the gap has one digit.
    return Cosine(math.floor((1 - gap) * 10**digits) / 10**digits)
