"""The grid of sizes that a test declares."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from pytest_convert.core.errors import UsageError, describe, require_known
from pytest_convert.core.results import Sizes, format_sizes
from pytest_convert.spec import Dim
from pytest_convert.spec.region import Point, Region

DEFAULT_DIM = Dim(1, 32)
_EXAMPLE_CHOICES = 8
"""Under `assume`, the example is the best of this many allowed sizes near the wanted ones."""


@dataclass(frozen=True)
class Space:
    dims: Mapping[str, range]
    assume: Callable[[Sizes], bool] | None = None
    inferred: frozenset[str] = frozenset()
    """The dims whose ranges were found by asking PyTorch, which may yet reject a size in them."""

    @classmethod
    def declared(
        cls,
        names: Collection[str],
        dims: Mapping[str, Any],
        example: Sizes,
        assume: Callable[[Sizes], bool] | None,
    ) -> Space:
        require_known("dim", [*dims, *example], names)
        values = {}
        for name in dict.fromkeys([*dims, *names]):
            held = example.get(name, DEFAULT_DIM.low)
            default = Dim(min(DEFAULT_DIM.low, held), max(DEFAULT_DIM.high, held))
            values[name] = _dim(name, dims.get(name, default)).values
        return cls(values, assume and _reporting(assume))

    @property
    def count(self) -> int:
        return math.prod(len(values) for values in self.dims.values())

    @property
    def lowest(self) -> Sizes:
        return {name: values[0] for name, values in self.dims.items()}

    @property
    def highest(self) -> Sizes:
        return {name: values[-1] for name, values in self.dims.items()}

    def allows(self, sizes: Sizes) -> bool:
        return (
            sizes.keys() == self.dims.keys()
            and all(sizes[name] in values for name, values in self.dims.items())
            and (self.assume is None or bool(self.assume(dict(sizes))))
        )

    def pinned(self, sizes: Sizes) -> Space:
        pins = {name: range(size, size + 1) for name, size in sizes.items() if name in self.dims}
        return replace(self, dims={**self.dims, **pins}) if pins else self

    def nearest(self, sizes: Sizes, held: str | None = None) -> Sizes | None:
        """The allowed sizes nearest to `sizes`. The other dims give way to the one `held`."""
        point = self._region.nearest(self._on_grid(sizes), held)
        return None if point is None else self._sizes(point)

    def around(self, centre: Sizes) -> Iterator[Sizes]:
        """Allowed sizes, nearest to `centre` first. From `lowest`, that is smallest first."""
        region, start = self._region, self._on_grid(centre)
        first = region.nearest(start)
        if first is None:
            return
        yield self._sizes(first)

        def ranked(point: Point) -> tuple[int, Point]:
            return sum(abs(a - b) for a, b in zip(point, start, strict=True)), point

        # Walk outwards over allowed points. Anchors reach those that no step leads to.
        moves = region.steps
        anchors: Iterator[Point] = iter(())
        if self.assume is not None:
            moves, anchors = region.moves, region.anchors_around(start)
        heap: list[tuple[int, Point]] = []
        seen, point = {first}, first
        while True:
            reached = [tuple(a + b for a, b in zip(point, move, strict=True)) for move in moves]
            reached += itertools.islice((anchor for anchor in anchors if anchor not in seen), 1)
            for near in reached:
                if near not in seen and region.allows(near):
                    seen.add(near)
                    heapq.heappush(heap, ranked(near))
            if not heap:
                return
            _, point = heapq.heappop(heap)
            yield self._sizes(point)

    @cached_property
    def _region(self) -> Region:
        return Region(self.dims, self.assume or (lambda sizes: True))

    def _on_grid(self, sizes: Sizes) -> Point:
        point = []
        for name, values in self.dims.items():
            size = min(max(sizes[name], values[0]), values[-1])
            point.append(size - (size - values[0]) % values.step)
        return tuple(point)

    def _sizes(self, point: Point) -> Sizes:
        return dict(zip(self.dims, point, strict=True))

    def example(self, given: Sizes, avoid: Iterable[int]) -> Sizes:
        """Small sizes above 1 that differ from each other, so that no dim passes for another."""
        taken, sizes = {0, 1, *avoid, *given.values()}, dict(given)
        for name, values in sorted(self.dims.items(), key=lambda item: len(item[1])):
            if name not in sizes:
                sizes[name] = next((size for size in values if size not in taken), values[-1])
                taken.add(sizes[name])
        if len(given) == len(self.dims):
            return {name: given[name] for name in self.dims}
        choices = list(itertools.islice(self.pinned(given).around(sizes), _EXAMPLE_CHOICES))
        if not choices:
            fixed = f" with {format_sizes(given)}" if given else ""
            raise UsageError(f"`assume` allows no sizes{fixed}: loosen it, or widen `dims`")
        if self.assume is None:
            return choices[0]
        return max(choices, key=_merit_as_example)


def _merit_as_example(sizes: Sizes) -> tuple[int, int]:
    """First that no size is 0 or 1, which tracing treats specially; then that the sizes differ."""
    return min([*sizes.values(), 2]), len(set(sizes.values()))


def _reporting(assume: Callable[[Sizes], bool]) -> Callable[[Sizes], bool]:
    def allows(sizes: Sizes) -> bool:
        try:
            return bool(assume(sizes))
        except Exception as error:
            cause = describe(error)
            raise UsageError(f"`assume` raised at {format_sizes(sizes)}: {cause}") from None

    return allows


def _dim(name: str, declared: Any) -> Dim:
    if isinstance(declared, Dim):
        return declared
    if not isinstance(declared, (tuple, list)) or len(declared) != 2:
        raise UsageError(f"dim {name!r} must be (low, high) or a Dim, not {declared!r}")
    try:
        return Dim(*declared)
    except UsageError as error:
        raise UsageError(f"dim {name!r}: {error}") from None
