"""The part of a grid of sizes that `assume` allows.

`assume` is a black box, and the grid may hold 10**13 points of which one in a million is allowed.
So it is surveyed once, at a fixed cost, for *anchors*: points known to be allowed. The differences
between neighbouring anchors are the *moves* that tend to stay allowed, such as (1, 2) for
`w == 2*h`. To get near any point, start at the nearest anchor and repeat each move that helps, in
strides that double.

A small grid is surveyed whole, so its answers are exact. In a large one every answer is allowed,
but a nearer one may exist. No answer depends on what was asked before.
"""

from __future__ import annotations

import itertools
import math
import operator
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from pytest_convert.core.results import Sizes

Point = tuple[int, ...]

_WHOLE_GRID = 40_000
"""A grid of this many points is surveyed whole, in some tens of milliseconds."""
_COARSE_GRID = 4096
"""The most points in the first survey of a larger grid, which takes a few sizes of each dim."""
_LONGEST_LINE = 4096
"""A dim with more sizes than this is sampled, where a survey goes along it."""
_PLANE_SIDE = 32
"""The side of the square surveyed for each pair of dims. It holds a ratio of 9 to 16 twice."""
_RANDOM_POINTS = 1024
_ROUND = (2, 5)
"""Sizes that people choose are multiples of these, times a power of two."""
_LAST_RESORT = 200_000
"""The points to ask about before concluding that `assume` allows nothing."""
_HELD = 1 << 24
"""The weight of a held dim in a distance: more than all the others can add up to."""


class Region:
    def __init__(self, dims: Mapping[str, range], assume: Callable[[Sizes], bool]) -> None:
        self._names, self._ranges, self._assume = list(dims), list(dims.values()), assume
        self._whole = math.prod(map(len, self._ranges)) <= _WHOLE_GRID

    def allows(self, point: Point) -> bool:
        return all(map(operator.contains, self._ranges, point)) and bool(
            self._assume(dict(zip(self._names, point, strict=True)))
        )

    def nearest(self, centre: Point, held: str | None = None) -> Point | None:
        """The allowed point nearest to `centre`, moving the dim `held` only if it must."""
        if self.allows(centre):
            return centre
        if not self._anchors.size:
            return None
        weights = [_HELD if name == held else 1 for name in self._names]
        start = self._anchor(int(self._distances(centre, weights).argmin()))
        return start if self._whole else self._approach(start, centre, weights)

    def anchors_around(self, centre: Point) -> Iterator[Point]:
        distances = self._distances(centre, [1] * len(centre))
        return map(self._anchor, np.argsort(distances, kind="stable"))

    @cached_property
    def steps(self) -> list[Point]:
        """Each dim's step, up and down."""
        return [
            tuple(sign * values.step if i == axis else 0 for i in range(len(self._ranges)))
            for sign in (1, -1)
            for axis, values in enumerate(self._ranges)
        ]

    @cached_property
    def moves(self) -> list[Point]:
        """Steps of one dim, of two at once, and those that lead from one anchor to the next."""
        units = self.steps[: len(self._ranges)]
        found = list(units)
        for first, second in itertools.combinations(units, 2):
            found += [_moved(first, second, 1), _moved(first, second, -1)]
        if self._anchors.size:
            found += self._moves_from(self._anchor(0))
            found += self._moves_from(self._anchor(-1))
        backwards = [tuple(-step for step in move) for move in found]
        return list(dict.fromkeys(found + backwards))

    def _moves_from(self, anchor: Point) -> Iterator[Point]:
        distances = self._distances(anchor, [1] * len(anchor))
        for sizes, size in zip(self._anchors, anchor, strict=True):
            others = np.flatnonzero(sizes != size)
            if others.size:
                move = _moved(self._anchor(others[distances[others].argmin()]), anchor, -1)
                yield move
                yield tuple(step // math.gcd(*move) for step in move)

    def _approach(self, point: Point, centre: Point, weights: Sequence[int]) -> Point:
        def distance(other: Point) -> int:
            return sum(map(operator.mul, weights, map(abs, map(operator.sub, other, centre))))

        least, before = distance(point), None
        while point != before:
            before = point
            for move in self.moves:
                stride = 1
                while stride:
                    candidate = _moved(point, move, stride)
                    if distance(candidate) < least and self.allows(candidate):
                        point, least = candidate, distance(candidate)
                        stride *= 2
                    else:
                        stride //= 2
        return point

    def _anchor(self, index: int) -> Point:
        return tuple(self._anchors[:, index].tolist())

    def _distances(self, centre: Point, weights: Sequence[int]) -> NDArray[np.int64]:
        total = np.zeros(self._anchors.shape[1], np.int64)
        for sizes, size, weight in zip(self._anchors, centre, weights, strict=True):
            total += weight * np.abs(sizes - size)
        return total

    @cached_property
    def _anchors(self) -> NDArray[np.int64]:
        """A row for each dim and a column for each anchor, in sorted order."""
        found = self._among(itertools.product(*self._ranges)) if self._whole else self._survey()
        points = np.array(sorted(set(found)), np.int64).reshape(-1, len(self._ranges) or 1)
        return np.ascontiguousarray(points.T)

    def _among(self, points: Iterable[Point]) -> list[Point]:
        names, assume = self._names, self._assume
        return [point for point in points if assume(dict(zip(names, point, strict=True)))]

    def _survey(self) -> list[Point]:
        lowest = tuple(values[0] for values in self._ranges)
        highest = tuple(values[-1] for values in self._ranges)
        found = self._among(self._coarse_grid())
        found += self._among(self._random(_RANDOM_POINTS))
        found += _ends(self._among(self._diagonal()))
        for plane in self._planes(lowest):
            found += _ends(self._among(plane))
        for point in (lowest, highest):
            found += self._lines(point)
        if len(found) < _PLANE_SIDE:  # So few are a list, such as of a camera's resolutions.
            for base in _ROUND:
                found += self._among(self._round_grid(base))
        if not found:
            side = self._side(_LAST_RESORT)
            found = self._among(itertools.product(*(values[:side] for values in self._ranges)))
            found += self._among(self._random(_LAST_RESORT // 4))
        if not found:
            return []
        for point in {min(found), max(found)} - {lowest, highest}:
            found += self._lines(point)
        return found

    def _side(self, points: int) -> int:
        """How many sizes each dim may have in a grid of at most `points`."""
        side = 1
        while math.prod(min(len(values), side + 1) for values in self._ranges) <= points:
            if side >= max(map(len, self._ranges)):
                break
            side += 1
        return side

    def _coarse_grid(self) -> Iterator[Point]:
        side = self._side(_COARSE_GRID)
        return itertools.product(*(_notable(values, side) for values in self._ranges))

    def _round_grid(self, step: int) -> Iterator[Point]:
        """The multiples of `step`, or of its first double that leaves few enough."""
        while True:
            axes = [_multiples(values, step) for values in self._ranges]
            if math.prod(map(len, axes)) <= _WHOLE_GRID:
                return itertools.product(*axes)
            step *= 2

    def _random(self, count: int) -> Iterator[Point]:
        rng = random.Random(0)
        return zip(*(rng.choices(values, k=count) for values in self._ranges), strict=True)

    def _diagonal(self) -> Iterator[Point]:
        """All dims at one size, as far as their ranges allow."""
        sizes = np.array(_line(max(self._ranges, key=len)))
        return zip(*(_onto(values, sizes) for values in self._ranges), strict=True)

    def _planes(self, corner: Point) -> Iterator[Iterator[Point]]:
        for pair in itertools.combinations(range(len(corner)), 2):
            axes = [
                values[:_PLANE_SIDE] if axis in pair else [corner[axis]]
                for axis, values in enumerate(self._ranges)
            ]
            yield itertools.product(*axes)

    def _lines(self, point: Point) -> list[Point]:
        found = []
        for axis, values in enumerate(self._ranges):
            axes = [_line(values) if i == axis else [size] for i, size in enumerate(point)]
            found += _ends(self._among(itertools.product(*axes)))
        return found


def _moved(point: Point, move: Point, times: int) -> Point:
    return tuple([size + times * step for size, step in zip(point, move, strict=True)])


def _ends(points: list[Point]) -> list[Point]:
    """The points, less the inside of each evenly spaced run, which a move reaches from its ends."""
    if len(points) < _PLANE_SIDE:
        return points
    turns = np.diff(np.array(points), n=2, axis=0).any(axis=1)
    return [*points[:2], *itertools.compress(points[1:], np.ravel(turns)), *points[-2:]]


def _notable(values: range, count: int) -> list[int]:
    """Both ends, then the powers of two, then the smallest sizes."""
    powers = [2**n for n in range(values[-1].bit_length()) if 2**n in values]
    ranked = [values[0], values[-1], *powers[1::2], *powers[::2], *values[:count]]
    return list(dict.fromkeys(ranked))[:count]


def _multiples(values: range, step: int) -> list[int]:
    """The lowest size, and the multiples of `step` above it."""
    above = range(values[0] // step * step + step, values[-1] + 1, step)
    return [values[0], *(size for size in above if size in values)]


def _line(values: range) -> Sequence[int]:
    """All of a dim's sizes; or of a long one, both ends and even steps between them."""
    if len(values) <= _LONGEST_LINE:
        return values
    end = _LONGEST_LINE // 4
    between = values[:: len(values) // end]
    return sorted({*values[:end], *between, *_notable(values, end), *values[-end:]})


def _onto(values: range, sizes: NDArray[np.int64]) -> list[int]:
    inside = np.clip(sizes, values[0], values[-1])
    return list((inside - (inside - values[0]) % values.step).tolist())
