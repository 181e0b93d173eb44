"""Whether the inputs so far have exercised the model, without which a pass means nothing."""

from __future__ import annotations

import functools
import zlib
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from pytest_convert.compare.output import Output
from pytest_convert.compare.tolerance import difference
from pytest_convert.core import phrases
from pytest_convert.core.arrays import Array, Arrays
from pytest_convert.core.errors import UsageError
from pytest_convert.spec.signature import Case

_GLIMPSE = 256


class Exercise:
    """A record of how the reference answered each input."""

    def __init__(self, title: str, names: Sequence[str], judges: Sequence[Output]) -> None:
        """`title` is the reference's, and `names` are those of the outputs to watch."""
        self._title, self._names, self._judges = title, names, judges
        self._glimpses: dict[tuple[Case, int], Array] = {}
        """Some values of each float output, to tell a response from rounding."""
        self._barely_differ = functools.cache(self._is_close)
        """A search asks again about every earlier pair after each new input."""
        self._shown: set[int] = set()
        self.answers: dict[Case, list[Hashable | None]] = {}
        """A checksum of each output. None where unusual values made it overflow."""
        self.varied: set[str] = set()
        """The inputs that have had two different values at the same sizes."""
        self._first_inputs: dict[Hashable, Hashable] = {}
        self._fills: dict[int, set[float | None]] = defaultdict(set)
        self.floats: set[int] = set()
        """The outputs that hold floats."""

    def see(self, case: Case, arrays: Arrays, outputs: Sequence[Array]) -> None:
        """Take note of an input, and of the reference's outputs on it."""
        for name in arrays.keys() - self.varied:
            checksum = _checksum(arrays[name])
            if self._first_inputs.setdefault((name, case.point), checksum) != checksum:
                self.varied.add(name)
        answer: list[Hashable | None] = []
        for index, output in enumerate(outputs):
            missing = np.isnan(output)
            if case.ordinary and not missing.all():
                self._shown.add(index)
            if output.dtype.kind == "f":
                self.floats.add(index)
                self._glimpses[case, index] = output.flat[:: output.size // _GLIMPSE | 1]
            if output.size > 1 and None not in self._fills[index]:
                fill = output.flat[0]
                self._fills[index].add(float(fill) if (output == fill).all() else None)
            answer.append(_checksum(output) if case.ordinary or not missing.any() else None)
        if self.answers.get(case, answer) != answer:  # Its `make` draws other values each time.
            self._barely_differ.cache_clear()
        self.answers[case] = answer

    def movers(self, index: int, cases: Iterable[Case]) -> tuple[Case, Case] | None:
        """The first two of `cases` that have the same sizes and differ in that output."""
        firsts: dict[Hashable, Case] = {}
        for case in cases:
            answer = self.answers.get(case, ())
            if index < len(answer) and answer[index] is not None:
                first = firsts.setdefault(frozenset(case.point), case)
                differs = self.answers[first][index] != answer[index]
                if differs and not self._barely_differ(index, first, case):
                    return first, case
        return None

    def _is_close(self, index: int, *cases: Case) -> bool:
        """Whether a target that gave one answer for the other could well pass."""
        first, second = (self._glimpses.get((case, index)) for case in cases)
        if first is None or second is None or first.shape != second.shape:
            return False
        gap = difference(first, second)
        if index >= len(self._judges) or not gap.any():  # What differs lies outside the glimpse.
            return False
        return bool((gap <= self._judges[index].least_change(first)).all())

    def is_filler(self, index: int) -> bool:
        """Whether an output has only ever held copies of one number, as padding does."""
        return len(self._fills[index]) == 1 and None not in self._fills[index]

    @property
    def vacuous(self) -> list[str]:
        """The outputs that have been empty or all NaN on every input so far."""
        return [n for i, n in enumerate(self._names) if i not in self._shown]

    def require_substance(self) -> None:
        for name in self.vacuous:
            raise UsageError(
                f"output {name} of {self._title} is empty or all NaN on every input, so "
                "a pass would mean nothing. Give inputs that the model responds to: ",
                phrases.RESPONSIVE_INPUTS,
            )


def _checksum(array: Array) -> Hashable:
    if array.dtype.kind == "f":
        array = array + 0  # Turns -0.0, which a product with a mask leaves, into 0.0.
    return array.shape, zlib.crc32(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
