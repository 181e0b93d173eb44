"""Whether a known failure has grown, by holding the target to the extent that was recorded.

A reading that differs from the recorded one is only a suspicion, which costs nothing to raise. It
counts once three things hold: the judge finds that output wrong, the difference is more than the
model's rounding noise explains, and a new process gives it again.
"""

from __future__ import annotations

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from pytest_convert.core.arrays import Array
from pytest_convert.core.changes import ChangeKind
from pytest_convert.core.results import Stage
from pytest_convert.engine.gate import distance
from pytest_convert.engine.gate.distance import Distance
from pytest_convert.engine.gate.extent import (
    GROWTH,
    Answered,
    Extent,
    Reading,
    label,
    probes,
)
from pytest_convert.engine.gate.neighbours import is_plain, worst_like
from pytest_convert.search.trial import Trial
from pytest_convert.spec.signature import Case
from pytest_convert.spec.tensor import at
from pytest_convert.spec.values import ordinary_draw

_LOOSE_GROWTH = 100
"""In place of `GROWTH`, where the record is of other weights or of a neighbouring input."""
_MENDING = 1 / 3
"""A drift that is down to this share of the recorded error may take any other form."""
_DRIFT = 10
"""A drift is an error of at most so many times the least visible one."""
_DRIFT_GROWTH = 2.5
"""A drift that keeps its form is the same fault, up to this many times its size."""
_SHRINKING = 2 / 3
"""A larger error that keeps its form is the same fault if it is down to this share."""
_SAME_SIZE = 0.1
"""A fault that changed its size by more than this share rounds anew, whatever the setup."""
_OTHER_DRAWS = 3
_NOISE_OF_BOTH = 2
"""The recorded run had its rounding noise, and so has this one."""
Found = tuple[ChangeKind, str]


@dataclass
class Regression:
    trial: Trial
    before: Extent
    same_reference: bool
    """Whether the weights and inputs are those that were recorded."""
    same_setup: bool
    """Whether the versions, settings and processor are too, so that only the graph can differ."""
    _compared: int = field(default=0, init=False)
    _doubtful: list[Case] = field(default_factory=list, init=False)
    """Inputs that got worse in a way that may be chance, unless it is so for most."""
    _improved: Found | None = field(default=None, init=False)

    def find(self, cases: Iterable[Case]) -> Found | None:
        """The first regression on these inputs, or else an improvement."""
        for probe in probes(self.trial, filter(self._is_worth_a_run, cases)):
            if found := self._compare(probe):
                return found
        if 2 * len(self._doubtful) > self._compared:
            where = _where(self._doubtful[0])
            return ChangeKind.WORSE, f"now also fails on most other inputs, first{where}"
        return self._improved

    def _is_worth_a_run(self, case: Case) -> bool:
        if self.before.steady:
            return True
        recorded = self.before.readings.get(label(case))
        return recorded is not None and Reading(Stage.RUN) not in recorded

    def _compare(self, probe: Answered) -> Found | None:
        name = label(probe.case)
        is_exact = self.same_reference and name in self.before.readings
        recorded = self.before.readings.get(name) or worst_like(self.before.readings, probe.case)
        profiles = self.before.profiles.get(name, ()) if is_exact else ()
        self._compared += 1
        for index, (old, new) in enumerate(zip(recorded, probe.readings, strict=False)):
            growth = GROWTH if is_exact else _LOOSE_GROWTH
            packed = profiles[index] if index < len(profiles) else None
            found = None
            if new.exceeds(old, growth):
                found = self._grown(probe, index, old, growth)
            if found is None and old.stage is new.stage and packed is not None:
                found = self._altered(probe, index, old, distance.unpack(packed))
            if found or probe.case in self._doubtful:
                return found
            if is_exact and self.before.steady and _has_shrunk(probe, index, old, new):
                self._improved = ChangeKind.BETTER, f"{_output(probe, index)} is less wrong"
        return None

    def _fails_for_its_sizes(self, probe: Answered, index: int) -> bool:
        """A failure that takes rare values may turn up at any new size, with nothing changed."""
        others = [replace(probe.case, draw=ordinary_draw(turn + 1)) for turn in range(_OTHER_DRAWS)]
        return all(other.verdict(index).wrong for other in probes(self.trial, others))

    def _grown(self, probe: Answered, index: int, old: Reading, growth: float) -> Found | None:
        verdict, new = probe.verdict(index), probe.reading(index)
        if verdict.ok:
            return None
        if verdict.undecided or (new.stage is Stage.RUN and not self.before.steady):
            self._doubtful.append(probe.case)
            return None
        found = probe.distance(index)
        if old.error and new.stage is Stage.VALUES:
            assert found is not None
            if found.worst(_noise(probe, index, found)) <= growth * old.error:
                return None
        is_new = label(probe.case) not in self.before.readings
        if is_new and is_plain(probe.case) and not self._fails_for_its_sizes(probe, index):
            return None
        if not self._repeats(probe, index, exactly=old != Reading()):
            return None
        if old == Reading() or new.stage is not Stage.VALUES:
            return ChangeKind.WORSE, f"now also fails{_where(probe.case)}: {verdict.cause}"
        return ChangeKind.WORSE, (
            f"{_output(probe, index)} had an error of {old}, and now has one of {new}"
        )

    def _altered(self, probe: Answered, index: int, old: Reading, profile: Array) -> Found | None:
        """Whether an output that is about as far off as it was now holds other values."""
        found = probe.distance(index)
        if found is None or found.matches(profile, same_setup=self.same_setup):
            return None
        if not probe.verdict(index).wrong:
            return None
        is_exact = self.same_setup
        # One wrong integer is as bad as another, however near it is.
        if old.stage is Stage.VALUES and found.visible and not found.is_constant:
            is_mended = found.worst() <= _MENDING * old.error
            if is_mended and found.worst() <= _DRIFT * found.visible:
                return None
            factor = found.multiple_of(profile)
            is_drift = self._usual_error(index) <= _DRIFT * found.visible
            if 0 < factor <= (_DRIFT_GROWTH if is_drift else _SHRINKING):
                profile = factor * profile
                is_exact &= math.isclose(factor, 1, rel_tol=_SAME_SIZE)
        # With the same setup the same fault gives the same bits, so noise explains nothing.
        noise = 0.0 if is_exact else _noise(probe, index, found)
        if found.matches(profile, noise, is_exact):
            return None
        if not self._repeats(probe, index, exactly=True):
            return None
        return ChangeKind.ALTERED, f"{_output(probe, index)} is still wrong, but has other values"

    def _usual_error(self, index: int) -> float:
        """The median of an output's recorded errors."""
        recorded = [each[index] for each in self.before.readings.values() if index < len(each)]
        return statistics.median(reading.error for reading in recorded if reading.error)

    def _repeats(self, probe: Answered, index: int, exactly: bool) -> bool:
        """A runtime that reads memory which it never set is wrong by another amount each time."""
        again = next(probes(self.trial, [probe.case]), None)
        if again is None or again.reading(index).stage is not probe.reading(index).stage:
            return False
        first, second = probe.distance(index), again.distance(index)
        if first is None or second is None or (self.before.steady and not exactly):
            return again.verdict(index).wrong
        return first.matches(second.profile)


def _has_shrunk(probe: Answered, index: int, old: Reading, new: Reading) -> bool:
    """Errors too small to see are left out, since they come and go with the machine."""
    found = probe.distance(index)
    if old.stage is Stage.VALUES and (found is None or old.error < found.visible / 2):
        return False
    return old.exceeds(new, GROWTH)


def _noise(probe: Answered, index: int, found: Distance) -> Array:
    noise = _NOISE_OF_BOTH * probe.expected.noise(index)
    return noise if noise.shape == found.gap.shape else np.asarray(noise.max(initial=0))


def _output(probe: Answered, index: int) -> str:
    return f"output {probe.expected.judges[index].title}{_where(probe.case)}"


def _where(case: Case) -> str:
    if case.sample is not None:
        return f" on sample {case.sample}"
    return f"{at(case.sizes)} on draw {case.draw}" if case.draw else at(case.sizes)
