"""Whether other versions make a model slower, by timing the old and the new one in turns.

A turn gives each a few hundredths of a second, and yields the ratio of their fastest runs. Whatever
else loads the machine then slows both alike, or neither. A process can also be slow for its whole
life, by where its memory and threads happened to land. So a ratio past the limit counts only if the
new model is slower in each of several new pairs of processes, loses nearly every turn, and is
clearly slower even in its best turn than the old one in its own.
"""

from __future__ import annotations

import contextlib
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_convert.backends.host import Host
from pytest_convert.core.errors import StageError, UsageError
from pytest_convert.core.options import DEFAULT_MAX_SLOWDOWN
from pytest_convert.core.results import Sizes
from pytest_convert.workers.pool import Pool

if TYPE_CHECKING:
    from pytest_convert.backends.kit import Kit

_WARM_UP, _TURN = 0.02, 0.03
"""In seconds."""
_TURNS = 8
_PAIRS = 3
_LOST = 0.85
"""The share of its turns that a slower model must lose. Chance gives 21 of 24 once in 7,000."""

Turns = Sequence[tuple[float, float]]
"""The old and the new time of each turn of one pair of processes."""


@dataclass(frozen=True)
class Timing:
    """One target of one cell at some sizes."""

    cell: str
    target: str
    sizes: Sizes
    before: float
    after: float
    """The seconds of a turn's fastest run, in the median turn."""
    ratio: float
    limit: float
    is_slower: bool
    """Whether the ratio is past the limit, and clear of the noise."""


@dataclass(frozen=True)
class Timings:
    timed: Sequence[Timing] = ()
    untimed: Sequence[str] = ()
    """For each that could not be timed, a sentence that says why."""

    @property
    def slower(self) -> list[Timing]:
        return [timing for timing in self.timed if timing.is_slower]


@dataclass(frozen=True)
class Race:
    old: Path
    new: Path
    """The folders of the two runs' kits."""
    limit: float | None
    """Left out, it is the suite's own, or else the default."""
    only_if_asked: bool = False
    """Whether to time only where the suite was given an option about times."""

    def run(self) -> Timings:
        timed, untimed = [], []
        with contextlib.closing(Pool()) as pool:
            for old, new in self._pairs():
                label = f"{new.cell} {new.target} was not timed"
                if old.python is None:
                    untimed.append(f"{label}: its worker is no Python")
                    continue
                try:
                    timed += self._timed(Host(pool), old, new)
                except (StageError, UsageError) as error:
                    untimed.append(f"{label}: {error}")
        return Timings(timed, untimed)

    def _pairs(self) -> Iterator[tuple[Kit, Kit]]:
        from pytest_convert.backends.kit import Kit  # `report` must work without numpy.

        before = {kit.key: kit for kit in Kit.all_in(self.old)}
        for kit in Kit.all_in(self.new):
            if kit.key in before and (kit.is_asked_for or not self.only_if_asked):
                yield before[kit.key], kit

    def _timed(self, host: Host, old: Kit, new: Kit) -> list[Timing]:
        limit = self.limit or new.max_slowdown or DEFAULT_MAX_SLOWDOWN
        shared = {n: sizes for n, sizes in enumerate(new.sizes) if sizes in old.sizes}
        pairs: dict[int, list[Turns]] = {number: [] for number in shared}
        suspects = shared
        for _ in range(_PAIRS):
            for number, turns in self._one_pair(host, old, new, suspects):
                pairs[number].append(turns)
            # One pair may understate a slowdown as well as overstate it.
            suspects = {n: shared[n] for n in suspects if _ratio(*pairs[n]) > _halfway(limit)}
            if not suspects:
                break
        return [_summed(new, shared[number], pairs[number], limit) for number in shared]

    def _one_pair(
        self, host: Host, old: Kit, new: Kit, shared: Mapping[int, Sizes]
    ) -> Iterator[tuple[int, Turns]]:
        """For each of the sizes, the turns of two new processes."""
        with old.session(self.old, host) as before, new.session(self.new, host) as after:
            sessions = (before, after)
            for session in sessions:
                session.start()
            for number, sizes in shared.items():
                inputs = old.inputs(self.old, sizes), new.inputs(self.new, sizes)
                for session, arrays in zip(sessions, inputs, strict=True):
                    session.time(arrays, _WARM_UP)
                turns = []
                for turn in range(_TURNS):
                    order = (1, 0) if turn % 2 else (0, 1)
                    times = {side: sessions[side].time(inputs[side], _TURN) for side in order}
                    turns.append((min(times[0]), min(times[1])))
                yield number, turns


def _ratio(*pairs: Turns) -> float:
    return statistics.median(after / before for turns in pairs for before, after in turns)


def _halfway(limit: float) -> float:
    return (1 + limit) / 2


def is_slower(pairs: Sequence[Turns], limit: float) -> bool:
    turns = [turn for each in pairs for turn in each]
    if len(pairs) < _PAIRS or _ratio(turns) <= limit or min(map(_ratio, pairs)) <= 1:
        return False
    best_before, best_after = map(min, zip(*turns, strict=True))
    if best_after <= _halfway(limit) * best_before:
        return False
    return sum(after > before for before, after in turns) >= _LOST * len(turns)


def _summed(kit: Kit, sizes: Sizes, pairs: Sequence[Turns], limit: float) -> Timing:
    turns = [turn for each in pairs for turn in each]
    before, after = map(statistics.median, zip(*turns, strict=True))
    slower = is_slower(pairs, limit)
    return Timing(kit.cell, kit.target, sizes, before, after, _ratio(turns), limit, slower)
