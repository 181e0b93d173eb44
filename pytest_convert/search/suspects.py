"""The sizes that break models, likeliest first."""

from __future__ import annotations

import itertools
import random
from collections.abc import Collection, Iterable, Iterator
from typing import TypeVar

from pytest_convert.results import Sizes
from pytest_convert.spec.space import Space

T = TypeVar("T")

_PRIMES = (3, 5, 7, 11, 13, 17, 31, 61, 97, 127, 251, 509, 1021)
_SMALL_GRID = 320
_LONGEST_SWEEP = 1024


def bounds(space: Space, example: Sizes) -> list[Sizes]:
    """The example, both corners, and each dim at each of its ends."""
    ends = [space.lowest, space.highest]
    ends += [{**example, name: end[name]} for end in ends for name in space.dims]
    return [sizes for wanted in (example, *ends) for sizes in _nearest(space, wanted)]


def suspects(
    space: Space, example: Sizes, numbers: Collection[int], rng: random.Random
) -> Iterator[Sizes]:
    """Special sizes, then every value of each dim, then the whole grid if it is small."""
    special = {
        name: _special(values, example[name], numbers) for name, values in space.dims.items()
    }
    one_dim = [[{**example, name: size} for size in sizes] for name, sizes in special.items()]
    for sizes in interleave(*one_dim, _related(space, example, special), _corners(space)):
        yield from _nearest(space, sizes)

    sweeps = []
    for name, values in space.dims.items():
        shuffled = rng.sample(values, min(len(values), _LONGEST_SWEEP))
        sweeps.append([{**example, name: size} for size in shuffled])
    for sizes in interleave(*sweeps):
        yield from _nearest(space, sizes)

    if space.count <= _SMALL_GRID:
        grid = list(space.around(space.lowest))
        yield from rng.sample(grid, len(grid))


def interleave(*streams: Iterable[T]) -> Iterator[T]:
    for row in itertools.zip_longest(*streams):
        yield from (item for item in row if item is not None)


def _nearest(space: Space, sizes: Sizes) -> Iterator[Sizes]:
    return itertools.islice(space.around(sizes), 1)


def _special(values: range, example: int, numbers: Collection[int]) -> list[int]:
    step = values.step
    powers = [2**n for n in range(values[-1].bit_length(), 0, -1)]
    groups = [
        [example + step, example - step, 2 * example, values[-1] - step, values[0] + step],
        [n + offset for n in sorted(numbers, reverse=True) for offset in (step, 0, -step)],
        [n + offset for n in powers for offset in (step, 0, -step)],
        _PRIMES,
    ]
    allowed = ([size for size in group if size in values] for group in groups)
    return list(dict.fromkeys(interleave([1] * (1 in values), *allowed)))


def _related(space: Space, example: Sizes, special: dict[str, list[int]]) -> Iterator[Sizes]:
    """Dims equal, one apart and swapped; then all of them special at once."""
    for a, b in itertools.permutations(space.dims, 2):
        for size in (example[b], example[b] + space.dims[a].step):
            if size in space.dims[a]:
                yield {**example, a: size}
        yield {**example, a: example[b], b: example[a]}
    for row in zip(*special.values(), strict=False):
        yield dict(zip(special, row, strict=True))


def _corners(space: Space) -> Iterator[Sizes]:
    ends = [(values[0], values[-1]) for values in space.dims.values()]
    for corner in itertools.islice(itertools.product(*ends), 32):
        yield dict(zip(space.dims, corner, strict=True))
