"""Judging one output by a criterion, row by row, so that no bad row hides in an average."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from pytest_convert.compare.likeness import Likeness, masked_in_both
from pytest_convert.compare.output import Output
from pytest_convert.compare.tolerance import difference
from pytest_convert.compare.verdict import Verdict
from pytest_convert.core.arrays import Array
from pytest_convert.core.errors import UsageError, describe
from pytest_convert.core.results import Stage
from pytest_convert.spec.criteria import SNR, Cosine, TopK, Unordered, spelled

_ROUNDING = 1e-12
"""A cosine of equal directions may come out this far below 1."""


def judge(output: Output, want: Array, got: Array, is_ordinary: bool) -> Verdict:
    """On unusual values only the shape and finiteness count: no quantizer is calibrated there."""
    if (mismatch := output.mismatch(want, got)) is not None:
        return mismatch
    if not want.size:
        return Verdict()
    error = np.where(masked_in_both(want, got), 0, difference(want, got))
    blown = np.isinf(error)
    if not is_ordinary:
        blown &= np.isfinite(want)
    if blown.any():
        return output.differing(want, got, blown)
    criterion = output.criterion
    if not is_ordinary or criterion is None:
        return Verdict()

    assert not isinstance(criterion, Unordered)
    likeness = Likeness.of(want, got, output.rows)
    if isinstance(criterion, (Cosine, SNR)):
        # A row of zeros has no direction and no signal, so mere rounding would fail it.
        is_rounding = np.all(output.rows.flat(np.asarray(error <= output.floor(want))), axis=1)
        verdict = _by_likeness(criterion, likeness, is_rounding)
    elif isinstance(criterion, TopK):
        verdict = _by_top(criterion, output, want, got)
    else:
        verdict = _by_function(criterion, output, want, got)
    verdict = replace(verdict, error=float(error.max()), loss=likeness.worst)
    if verdict.ok:
        return verdict
    cause = f"output {output.title} fails {spelled(criterion)}: {verdict.cause}"
    return replace(verdict, cause=cause, output=output.index)


def _by_likeness(criterion: Cosine | SNR, likeness: Likeness, is_rounding: Array) -> Verdict:
    if isinstance(criterion, Cosine):
        used = (1 - likeness.cosines) / max(1 - criterion.at_least, _ROUNDING)
    else:
        used = 10 ** ((criterion.decibels - likeness.decibels) / 20)
    used = np.where(is_rounding, 0, used)
    row = int(used.argmax())
    if used[row] <= 1:
        return Verdict(used=float(used[row]))
    cause = (
        f"row {row} of {len(used)} has a cosine of {likeness.cosines[row]:.6g} and an SNR of "
        f"{likeness.decibels[row]:.1f} dB"
    )
    return Verdict(Stage.VALUES, cause, used=float(used[row]))


def _by_top(criterion: TopK, output: Output, want: Array, got: Array) -> Verdict:
    """Each place that the target ranks in its top must be in the reference's, or all but in it."""
    k, places = criterion.k, want.shape[-1] if want.ndim else 1
    if k >= places:
        raise UsageError(
            f"{criterion} cannot fail on output {output.name}, whose last axis has only {places} "
            "values: lower `k`, or give that output another criterion"
        )
    masked = masked_in_both(want, want) | ~np.isfinite(want)
    want, got = (np.nan_to_num(array.astype(np.float64), nan=-np.inf) for array in (want, got))
    least, theirs = (np.partition(array, -k, axis=-1)[..., -k, None] for array in (want, got))
    # Where the target's own scores are equal, the first of them are the ones that it would pick.
    is_tied = got == theirs
    room = k - (got > theirs).sum(-1, keepdims=True)
    is_picked = (got > theirs) | (is_tied & (is_tied.cumsum(-1) <= room))

    top = np.where(masked, 0, want.max(-1, keepdims=True))
    spread = np.where(masked, 0, top - np.where(masked, 0, want)).max(-1, keepdims=True)
    allowed = criterion.ties * np.maximum(spread, output.rows.spread)
    with np.errstate(all="ignore"):
        used = np.where(is_picked & (want < least), (least - want) / allowed, 0)
    worst = np.unravel_index(used.argmax(), want.shape)
    if used[worst] <= 1:
        return Verdict(used=float(used[worst]))
    rank = int((want[worst[:-1]] > want[worst]).sum()) + 1
    cause = (
        f"the score at {[int(i) for i in worst]} is among the {k} highest of its row, where "
        f"{output.reference} has it in place {rank}"
    )
    return Verdict(Stage.VALUES, cause, used=float(used[worst]))


def _by_function(
    function: Callable[[Array, Array], object], output: Output, want: Array, got: Array
) -> Verdict:
    rows = list(zip(output.rows.split(want), output.rows.split(got), strict=True))
    for number, (ours, theirs) in enumerate(rows):
        if (objection := _objection(function, ours, theirs.astype(ours.dtype))) is not None:
            cause = f"on row {number} of {len(rows)}, {objection}"
            return Verdict(Stage.VALUES, cause, used=math.inf)
    return Verdict()


def _objection(function: Callable[[Array, Array], object], want: Array, got: Array) -> str | None:
    """The function may return a bool, or assert. One that does neither could never fail."""
    try:
        answer = _call(function, want, got)
    except AssertionError as error:
        return f"it raised {describe(error)}"
    if answer is None and _asserts(function, want):
        return None
    if np.asarray(answer).dtype != bool:
        raise UsageError(
            f"the function in `compare` must return True or False, or assert, and "
            f"{spelled(function)} returned {answer!r:.80}"
        )
    return None if np.asarray(answer).all() else "it returned False"


def _asserts(function: Callable[[Array, Array], object], want: Array) -> bool:
    """Whether it raises on values that are nothing like the reference's."""
    far = ~want if want.dtype.kind != "f" else -1000 * np.nan_to_num(want) - 1000
    try:
        _call(function, want, far)
    except AssertionError:
        return True
    return False


def _call(function: Callable[[Array, Array], object], want: Array, got: Array) -> object:
    try:
        return function(want.copy(), got.copy())
    except AssertionError:
        raise
    except Exception as error:
        raise UsageError(
            f"the function in `compare` raised on arrays of shape {want.shape}: {describe(error)}"
        ) from None
