"""Guessing a target's choice in a ranking from the rows that it picked, as of a detector's boxes.

The reference is run with the best candidates, and again with the next best. That shows the row
that each candidate gives, and each of the target's rows is taken for the nearest. A guess is only
a guess: it counts once the reference, run with it, gives what the target gave.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pytest_convert.arithmetic.ranking import Ranker
from pytest_convert.compare.witness import Evaluate, Witness
from pytest_convert.core.arrays import Array

_MOST_ROWS = 4096
"""Every row is compared with every candidate, so the cost grows with the square of this."""


def guess(evaluate: Evaluate, witness: Witness, outputs: Sequence[Array]) -> Array | None:
    """The indices that the last ranking seems to have begun with."""
    rankings, variant = witness.evaluation.rankings, witness.variant
    number = len(rankings) - 1
    if number < 0 or number in variant.choices:
        return None
    ranking = rankings[number]
    *batch, taken = ranking.indices.shape
    if ranking.axis != len(batch) or not ranking.indices.size:
        return None
    counts = [_row_count(output, batch) for output in outputs]
    count = max((n for n in counts if n <= min(taken, _MOST_ROWS)), default=0)
    picked = [index for index, n in enumerate(counts) if n == count]
    if not count:
        return None

    whole = replace(ranking, indices=np.empty(ranking.operand.shape, np.int64))
    order = Ranker(replace(variant, ties="first", choices={})).rank(whole)[..., : 2 * count]
    tables = []
    for candidates in (order[..., :count], order[..., -count:]):
        run = evaluate(replace(variant, choices={**variant.choices, number: candidates}))
        if run is None or [o.shape for o in run.outputs] != [o.shape for o in outputs]:
            return None
        tables.append(_rows(run.outputs, picked, count, batch))
    repeated = 2 * count - order.shape[-1]  # Where there are few values, the two runs overlap.
    table = np.concatenate([tables[0], tables[1][:, repeated:]], 1)
    places = list(map(_nearest, _rows(outputs, picked, count, batch), table))
    return np.take_along_axis(order, np.reshape(places, (*batch, count)), -1)


def _row_count(output: Array, batch: Sequence[int]) -> int:
    if output.ndim > len(batch) and list(output.shape[: len(batch)]) == batch and output.size:
        return int(output.shape[len(batch)])
    return 0


def _rows(outputs: Sequence[Array], picked: Sequence[int], count: int, batch: list[int]) -> Array:
    """For each item of the batch, a row of numbers for each pick."""
    items = int(np.prod(batch))
    parts = [outputs[index].reshape(items, count, -1) for index in picked]
    return np.nan_to_num(np.concatenate(parts, -1, dtype=np.float64), posinf=0, neginf=0)


def _nearest(rows: Array, table: Array) -> list[int]:
    """For each row in turn, the nearest in the table that is still free."""
    unit = np.abs(table).max(0)
    unit[unit == 0] = 1
    rows, table = rows / unit, table / unit
    distances = np.square(table).sum(1) - 2 * rows @ table.T
    places: list[int] = []
    for distance in distances:
        distance[places] = np.inf
        places.append(int(distance.argmin()))
    return places
