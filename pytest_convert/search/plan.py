"""The inputs that a passing target is run on, in order."""

from __future__ import annotations

import itertools
import math
import random
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from pytest_convert.core.errors import UsageError
from pytest_convert.core.results import Sizes
from pytest_convert.reference.oracle import Oracle
from pytest_convert.reference.steps import STEPS
from pytest_convert.search import suspects
from pytest_convert.spec.signature import Case
from pytest_convert.spec.space import Space
from pytest_convert.spec.values import scaled_draws

BUDGET = 2e10
"""The multiply-adds that one cell spends when `examples` is left out."""
_FEWEST = 24
_VALUE_DRAWS = 84
_EXPLORED = 24
_EXTREMES = 2
"""The largest scale and the smallest, which lead the scaled draws."""
_SIZES_BEFORE_SCALES = 3
"""The example and both corners."""
_WORK_OF_AN_INPUT_VALUE = 200
"""Drawing one value and sending it to a worker takes about as long as this many multiply-adds."""


def work_of(oracle: Oracle, sizes: Sizes) -> float:
    """What it costs to make an input and to check it, in multiply-adds."""
    signature = oracle.signature
    if sizes.keys() != signature.space.dims.keys():
        return oracle.work(sizes)
    count = sum(math.prod(tensor.shape(sizes)) for tensor in signature.tensors)
    return oracle.work(sizes) + _WORK_OF_AN_INPUT_VALUE * count


@dataclass(frozen=True)
class Plan:
    space: Space
    example: Sizes
    numbers: Collection[int]
    work: Callable[[Sizes], float]
    seed: int
    examples: int | None = None
    first: Sequence[Case] = ()
    """Earlier failures, which are tried before anything else."""
    scalable: int = 0
    """How many of the inputs are also tried at other scales."""
    special: Sequence[int] = ()
    """Draws of values that this model, or its declared bounds, make suspect."""
    has_steps: bool = False
    """Whether one of the dims counts steps."""

    @property
    def essential(self) -> list[Case]:
        """What even the heaviest model is run on."""
        bounds = suspects.bounds(self.space, self.example)
        if not bounds:
            raise UsageError("`assume` allows none of the sizes to try: loosen it, or widen `dims`")
        if self.has_steps:  # However few inputs are asked for, they must reach the last step.
            last, leading = self.space.highest[STEPS], bounds[:_SIZES_BEFORE_SCALES]
            longest = (self.space.nearest({**sizes, STEPS: last}, STEPS) for sizes in leading)
            bounds[:_SIZES_BEFORE_SCALES] = filter(None, longest)
            if self.examples is None:  # Noise is first measured on it, which is cheap in few steps.
                bounds.insert(0, leading[0])
        first = [case for case in self.first if self.space.allows(case.sizes)]
        return list(dict.fromkeys([*first, *(Case.at(sizes, self.seed) for sizes in bounds)]))

    def cases(self) -> Iterator[Case]:
        if self.examples is None:
            return self._by_cost()
        return itertools.islice(self._by_count(self.examples), self.examples)

    def _by_cost(self) -> Iterator[Case]:
        rng = random.Random(self.seed)
        seen = set(self.essential)
        yield from self.essential
        scaled = self._at(self.example, scaled_draws(self.scalable))
        # The example is small, and what shows at one scale may show in few of its rows.
        scaled = itertools.chain(scaled, self._at(self.space.highest, scaled_draws(self.scalable)))
        for case in self._unseen(itertools.islice(scaled, _EXTREMES), seen):
            seen.add(case)
            yield case
        spent = sum(self.work(case.sizes) for case in seen)
        directed, drawn = self._directed(rng), self._drawn(_EXPLORED)
        # Past the budget a heavy model goes on to a minimum count, at sizes that cost little.
        modest = max(4 * self.work(self.example), BUDGET / _FEWEST)
        streams = [
            directed,
            self._at(self.example, self.special),
            self._values(rng),
            directed,
            drawn,
            scaled,
        ]
        for case in suspects.interleave(*(self._unseen(stream, seen) for stream in streams)):
            cost = self.work(case.sizes)
            if spent + cost <= BUDGET or (len(seen) < _FEWEST and cost <= modest):
                if case not in seen:
                    seen.add(case)
                    spent += cost
                    yield case
            elif len(seen) >= _FEWEST and spent + self.work(self.space.lowest) > BUDGET:
                return

    def _by_count(self, count: int) -> Iterator[Case]:
        """All at different sizes, and with new values where sizes run out."""
        scales = scaled_draws(self.scalable)
        extremes = list(itertools.islice(scales, _EXTREMES))
        cases = self._distinct(count, suspects.interleave(itertools.count(1), self.special, scales))
        bounds = len({case.point for case in self.essential})
        head = list(itertools.islice(cases, min(count, bounds + len(extremes))))
        for place, draw in zip(self._places_for_extremes(head, bounds), extremes, strict=False):
            head[place] = replace(head[place], draw=draw)
        return itertools.chain(head, cases)

    def _places_for_extremes(self, head: Sequence[Case], bounds: int) -> list[int]:
        """After the bounds. A count too small for that lends them the last bounds' sizes, and then
        the example's, at which no fault of size shows. The corners keep ordinary values."""
        places = [*range(bounds, len(head)), *reversed(range(min(bounds, len(head))))]
        kept = min(bounds, len(self.first) + _SIZES_BEFORE_SCALES)
        places = [place for place in places if place >= kept]
        if bounds >= _SIZES_BEFORE_SCALES and len(head) >= _SIZES_BEFORE_SCALES and not self.first:
            places.append(0)
        return places

    def _distinct(self, count: int, draws: Iterator[int]) -> Iterator[Case]:
        """The bounds and then other sizes, of which every third takes the next of `draws`."""
        rng = random.Random(self.seed)
        directed, drawn = self._directed(rng), self._drawn(min(count, _EXPLORED))
        rest = (Case.at(sizes, self.seed) for sizes in self.space.around(self.example))
        used = {case.point: case for case in reversed(self.essential)}
        yield from dict.fromkeys(used[case.point] for case in self.essential)
        for case in itertools.chain(suspects.interleave(directed, directed, drawn), rest):
            if case.point not in used:
                used[case.point] = case
                yield Case(case.point, self.seed, 0 if len(used) % 3 else next(draws))
        for point in itertools.cycle(used):
            yield Case(point, self.seed, next(draws))

    @staticmethod
    def _unseen(cases: Iterator[Case], seen: set[Case]) -> Iterator[Case]:
        return (case for case in cases if case not in seen)

    def _directed(self, rng: random.Random) -> Iterator[Case]:
        found = suspects.suspects(self.space, self.example, self.numbers, self.work, rng)
        return (Case.at(sizes, self.seed) for sizes in found)

    def _drawn(self, count: int) -> Iterator[Case]:
        if self.space.count > 1:
            from pytest_convert.search import draws

            for sizes in draws.explore(self.space, count, self.seed):
                yield Case.at(sizes, self.seed)

    def _at(self, near: Sizes, draws: Iterable[int]) -> Iterator[Case]:
        if (sizes := self.space.nearest(near)) is not None:
            yield from (Case.at(sizes, self.seed, draw) for draw in draws)

    def _values(self, rng: random.Random) -> Iterator[Case]:
        """Each style of values: first at the example's sizes, then anywhere."""
        for draw in range(1, _VALUE_DRAWS + 1):
            anywhere = {name: rng.choice(values) for name, values in self.space.dims.items()}
            sizes = self.space.nearest(self.example if draw < 7 else anywhere)
            if sizes is not None:
                yield Case.at(sizes, self.seed, draw)
