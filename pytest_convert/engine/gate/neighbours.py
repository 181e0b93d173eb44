"""What to expect of a known failure on an input that the baseline never tried."""

from __future__ import annotations

import heapq
import math
from collections.abc import Iterable, Sequence

from pytest_convert.core.results import Sizes
from pytest_convert.engine.gate.extent import GROWTH, Reading, Readings, point_of
from pytest_convert.spec.signature import Case

_NEIGHBOURS = 4


def worst_like(readings: Readings, case: Case) -> Sequence[Reading]:
    """For each output, the worst reading of the recorded inputs that are like this one.

    They are the ordinary inputs at the nearest sizes. For other values, they are also all the
    inputs that were wrong for their values and not for their sizes.
    """
    cases = {name: _case_of(name, case.sizes) for name in readings}
    plain = {each.point: readings[n] for n, each in cases.items() if is_plain(each)}
    nearest = heapq.nsmallest(_NEIGHBOURS, plain, key=lambda point: _apart(dict(point), case))
    rows = [plain[point] for point in nearest]
    for name, each in cases.items():
        if not is_plain(case) and not is_plain(each):
            rows.append(_beyond(readings[name], plain.get(each.point)))
    columns = zip(*rows, strict=False)
    return [max(column, key=lambda reading: reading.rank) for column in columns]


def _case_of(name: str, dims: Iterable[str]) -> Case:
    point = point_of(name, dims)
    return Case.at(point.sizes, draw=point.draw, sample=point.sample)


def is_plain(case: Case) -> bool:
    return case.sample is None and case.draw == 0


def _beyond(readings: Sequence[Reading], plain: Sequence[Reading] | None) -> tuple[Reading, ...]:
    """The readings, less those that ordinary values at the same sizes gave as well."""
    if plain is None:
        return tuple(readings)
    pairs = zip(readings, plain, strict=False)
    return tuple(own if own.exceeds(other, GROWTH) else Reading() for own, other in pairs)


def _apart(sizes: Sizes, case: Case) -> float:
    return sum(abs(math.log1p(sizes.get(dim, 0)) - math.log1p(size)) for dim, size in case.point)
