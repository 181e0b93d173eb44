"""The grid of sizes that a test declares."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pytest_convert.errors import UsageError, require_known
from pytest_convert.results import Sizes, format_sizes
from pytest_convert.spec import Dim

DEFAULT_DIM = Dim(1, 32)
_MOST_POINTS_ASKED = 200_000


@dataclass(frozen=True)
class Space:
    dims: Mapping[str, range]
    assume: Callable[[Sizes], bool] | None = None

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
        return cls(values, assume)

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
        return replace(self, dims={**self.dims, **pins})

    def around(self, centre: Sizes) -> Iterator[Sizes]:
        """Allowed sizes, nearest to `centre` first. From `lowest`, that is smallest first."""
        start = tuple(min(max(centre[n], v[0]), v[-1]) for n, v in self.dims.items())
        start = tuple(
            size - (size - v[0]) % v.step for size, v in zip(start, self.dims.values(), strict=True)
        )
        heap, seen = [(0, start)], {start}
        while heap and len(seen) < _MOST_POINTS_ASKED:
            _, point = heapq.heappop(heap)
            if self.allows(sizes := dict(zip(self.dims, point, strict=True))):
                yield sizes
            for i, values in enumerate(self.dims.values()):
                for size in (point[i] - values.step, point[i] + values.step):
                    near = (*point[:i], size, *point[i + 1 :])
                    if size in values and near not in seen:
                        seen.add(near)
                        distance = sum(abs(a - b) for a, b in zip(near, start, strict=True))
                        heapq.heappush(heap, (distance, near))

    def example(self, given: Sizes, avoid: Iterable[int]) -> Sizes:
        """Small sizes above 1 that differ from each other, so that no dim passes for another."""
        taken, sizes = {0, 1, *avoid, *given.values()}, dict(given)
        for name, values in sorted(self.dims.items(), key=lambda item: len(item[1])):
            if name not in sizes:
                sizes[name] = next((size for size in values if size not in taken), values[-1])
                taken.add(sizes[name])
        if len(given) == len(self.dims):
            return {name: given[name] for name in self.dims}
        nearest = list(itertools.islice(self.pinned(given).around(sizes), 1))
        if not nearest:
            fixed = f" with {format_sizes(given)}" if given else ""
            raise UsageError(f"`assume` allows no sizes{fixed}: loosen it, or widen `dims`")
        if self.assume is None:
            return nearest[0]
        choices = itertools.islice(self.pinned(given).around(sizes), 8)
        return max(choices, key=lambda s: (min(*s.values(), 2), len(set(s.values()))))


def _dim(name: str, declared: Any) -> Dim:
    if isinstance(declared, Dim):
        return declared
    if not isinstance(declared, (tuple, list)) or len(declared) != 2:
        raise UsageError(f"dim {name!r} must be (low, high) or a Dim, not {declared!r}")
    try:
        return Dim(*declared)
    except UsageError as error:
        raise UsageError(f"dim {name!r}: {error}") from None
