"""The sizes that break models, likeliest first."""

from __future__ import annotations

import itertools
import random
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import TypeVar

from pytest_convert.core.results import Sizes
from pytest_convert.spec.space import Space

T = TypeVar("T")

_PRIMES = (3, 5, 7, 11, 13, 17, 31, 61, 97, 127, 251, 509, 1021)
_SMALL_GRID = 320
_LONGEST_SWEEP = 1024


def bounds(space: Space, example: Sizes) -> list[Sizes]:
    """The example, both corners, and each dim at each of its ends."""
    corners = [space.lowest, space.highest]
    found = [space.nearest(sizes) for sizes in (example, *corners)]
    for corner in corners:
        found += [space.nearest({**example, name: corner[name]}, name) for name in space.dims]
    return [sizes for sizes in found if sizes is not None]


def suspects(
    space: Space,
    example: Sizes,
    numbers: Collection[int],
    work: Callable[[Sizes], float],
    rng: random.Random,
) -> Iterator[Sizes]:
    """Special sizes, then every value of each dim, then the whole grid if it is small."""
    special = {
        name: _special(values, example[name], numbers) for name, values in space.dims.items()
    }
    one_dim = [_along(space, example, name, sizes) for name, sizes in special.items()]
    related = map(space.nearest, _related(space, example, special))
    squares = map(space.nearest, _squares(space, example, numbers))
    yield from interleave(*one_dim, related, map(space.nearest, _corners(space)), squares)

    sweeps = []
    for name, values in space.dims.items():
        shuffled = rng.sample(values, min(len(values), _LONGEST_SWEEP))
        sweeps.append(_along(space, example, name, shuffled))
    # Under `h == w` a sweep of one dim makes both large, so such sizes wait until the end.
    ends = [{**example, name: values[-1]} for name, values in space.dims.items()]
    cheap, dear = 2 * max(map(work, filter(space.allows, [example, *ends])), default=0), []
    for sizes in interleave(*sweeps):
        if work(sizes) <= cheap:
            yield sizes
        else:
            dear.append(sizes)
    yield from dear

    if space.count <= _SMALL_GRID:
        grid = list(space.around(space.lowest))
        yield from rng.sample(grid, len(grid))


def interleave(*streams: Iterable[T | None]) -> Iterator[T]:
    for row in itertools.zip_longest(*streams):
        yield from (item for item in row if item is not None)


def _along(space: Space, centre: Sizes, name: str, sizes: Iterable[int]) -> Iterator[Sizes]:
    """One dim at each of `sizes`, with the others as near to `centre` as `assume` allows."""
    for size in sizes:
        if (found := space.nearest({**centre, name: size}, name)) is not None:
            yield found


def _special(values: range, example: int, numbers: Collection[int]) -> list[int]:
    step = values.step
    powers = [2**n for n in range(values[-1].bit_length(), 0, -1)]
    groups = [
        [1],
        [example + step, example - step, 2 * example, values[-1] - step, values[0] + step],
        [n + offset for n in sorted(numbers, reverse=True) for offset in (step, 0, -step)],
        [n + offset for n in powers for offset in (step, 0, -step)],
        _PRIMES,
    ]
    allowed = ([size for size in group if size in values] for group in groups)
    return list(dict.fromkeys(interleave(*allowed)))


def _related(space: Space, example: Sizes, special: dict[str, list[int]]) -> Iterator[Sizes]:
    """Dims equal, one apart and swapped; then all of them special at once."""
    for a, b in itertools.permutations(space.dims, 2):
        for size in (example[b], example[b] + space.dims[a].step):
            if size in space.dims[a]:
                yield {**example, a: size}
        yield {**example, a: example[b], b: example[a]}
    for row in zip(*special.values(), strict=False):
        yield dict(zip(special, row, strict=True))


def _squares(space: Space, example: Sizes, numbers: Collection[int]) -> Iterator[Sizes]:
    """Several dims at one of the model's numbers, such as the image size that it was trained on."""
    for number in sorted(numbers, reverse=True):
        names = [name for name, values in space.dims.items() if number in values]
        if len(names) > 1:
            yield {**example, **dict.fromkeys(names, number)}


def _corners(space: Space) -> Iterator[Sizes]:
    ends = [(values[0], values[-1]) for values in space.dims.values()]
    for corner in itertools.islice(itertools.product(*ends), 32):
        yield dict(zip(space.dims, corner, strict=True))
