"""Putting a target's detections in the reference's order, so that they can be judged as usual.

A detection is one row of each of the outputs that are `Unordered`, side by side: a box, its score
and its label. So a score that has moved to another box is still wrong. Within each image, the
closest pair of detections is matched first, then the closest of the rest, and so on.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from pytest_convert.compare.output import Output
from pytest_convert.core.arrays import Array
from pytest_convert.core.errors import UsageError, describe
from pytest_convert.spec.criteria import Unordered

_UNMATCHED = -1
_FAR = 1e15
"""Stands in for NaN and the infinities, whose distances could not be compared."""


def arranged(
    judges: Sequence[Output], wanted: Sequence[Array], got: Sequence[Array]
) -> list[Array]:
    """The target's outputs, with the detections that can be matched in the reference's order."""
    outputs = list(got)
    for step in dict.fromkeys(judge.step for judge in judges):
        members = [judge for judge in judges if judge.step == step and judge.unordered]
        if not members:
            continue
        criterion = members[0].unordered
        assert criterion is not None
        axis, group = _group(criterion, {judge.index: wanted[judge.index] for judge in members})
        ours, theirs = [wanted[i] for i in group], [got[i] for i in group]
        if group and _differ_in_count_alone(ours, theirs, axis):
            for index, array in zip(group, _matched(criterion, ours, theirs, axis), strict=True):
                outputs[index] = array
    return outputs


def _group(criterion: Unordered, outputs: dict[int, Array]) -> tuple[int, list[int]]:
    """The axis of the detections, and the outputs that have a row for each.

    A batch of them has three axes or more, and its outputs agree on the first two.
    """
    widest = max(outputs.values(), key=lambda array: array.ndim)
    axis = criterion.axis
    if axis is None:
        starts = {array.shape[:2] for array in outputs.values() if array.ndim > 1}
        axis = 1 if widest.ndim > 2 and len(starts) == 1 else 0
    if axis >= widest.ndim:
        raise UsageError(f"{criterion} finds no output that has an axis {axis}")
    start = widest.shape[: axis + 1]
    return axis, [index for index, array in outputs.items() if array.shape[: axis + 1] == start]


def _differ_in_count_alone(ours: Sequence[Array], theirs: Sequence[Array], axis: int) -> bool:
    if any(want.ndim != got.ndim for want, got in zip(ours, theirs, strict=True)):
        return False
    count = theirs[0].shape[axis]
    return all(
        got.shape == (*want.shape[:axis], count, *want.shape[axis + 1 :])
        for want, got in zip(ours, theirs, strict=True)
    )


def _matched(
    criterion: Unordered, ours: Sequence[Array], theirs: Sequence[Array], axis: int
) -> Sequence[Array]:
    """`theirs` in our order. They stay as they are if a detection that counts has no partner."""
    matched = [want.astype(got.dtype) for want, got in zip(ours, theirs, strict=True)]
    for image in np.ndindex(ours[0].shape[:axis]):
        want, got = _joined(ours, image), _joined(theirs, image)
        partners = _partners(want, got)
        spare = np.setdiff1d(np.arange(len(got)), partners)
        may_lack, may_add = (_are_optional(criterion.optional, rows) for rows in (want, got))
        is_paired = partners != _UNMATCHED
        if not may_lack[~is_paired].all() or not may_add[spare].all():
            return theirs
        rows = np.flatnonzero(is_paired)
        rows = rows[~(may_lack[rows] & may_add[partners[rows]])]
        for array, source in zip(matched, theirs, strict=True):
            array[image][rows] = source[image][partners[rows]]
    return matched


def _joined(arrays: Sequence[Array], image: tuple[int, ...]) -> Array:
    parts = [array[image] for array in arrays]
    columns = [part.reshape(len(part), np.prod(part.shape[1:], dtype=int)) for part in parts]
    return np.concatenate(columns, axis=1, dtype=np.float64)


def _partners(want: Array, got: Array) -> Array:
    """For each of our rows, the index of the target's row that it is matched with."""
    want, got = (np.nan_to_num(rows, nan=_FAR, posinf=_FAR, neginf=-_FAR) for rows in (want, got))
    # Each column in units of its own range, so that a score counts as much as a coordinate.
    unit = np.abs(want).max(0, initial=0)
    unit[unit == 0] = 1
    want, got = want / unit, got / unit
    distances = np.square(want).sum(1)[:, None] - 2 * want @ got.T + np.square(got).sum(1)
    partners = np.full(len(want), _UNMATCHED)
    rows, columns = np.arange(len(want)), np.arange(len(got))
    while len(rows) and len(columns):
        # Rows that are each other's nearest are what matching the closest pair first would match.
        left = distances[np.ix_(rows, columns)]
        nearest = left.argmin(1)
        is_mutual = left.argmin(0)[nearest] == np.arange(len(rows))
        partners[rows[is_mutual]] = columns[nearest[is_mutual]]
        rows, columns = rows[~is_mutual], np.delete(columns, nearest[is_mutual])
    return partners


def _are_optional(optional: Callable[[Array], object] | None, rows: Array) -> Array:
    if optional is None:
        return np.zeros(len(rows), bool)
    try:
        return np.array([bool(optional(row)) for row in rows], bool)
    except Exception as error:
        raise UsageError(
            f"`optional` raised on a row of {rows.shape[1]} values: {describe(error)}"
        ) from None
