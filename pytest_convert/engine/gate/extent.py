"""The extent of a known failure: on which inputs each output is off, and by how much.

An ordinary run stops at a target's first failure. Under a baseline the target goes on through the
whole course, and each answer gets a *reading*. `regression.py` holds later runs to those readings.
"""

from __future__ import annotations

from collections import Counter, UserDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from pytest_convert.compare.judge import Comparator
from pytest_convert.compare.verdict import Verdict
from pytest_convert.core import typed_json
from pytest_convert.core.errors import StageError
from pytest_convert.core.results import Point, Stage
from pytest_convert.engine.gate import distance
from pytest_convert.engine.gate.distance import Distance
from pytest_convert.engine.gate.fingerprint import order_of
from pytest_convert.search.trial import Answer, Trial
from pytest_convert.spec.signature import Case

GROWTH = 3
"""How many times its recorded error an output may reach. A record holds one digit of it."""
_PROFILED = 1000
"""The numbers kept in one output's profiles. That is 17 inputs, or more where it is small."""
_MOST_CRASHES = 8
"""Each costs a new process and a load. A hang costs a whole time limit, so one is the last."""
_CLEAR_PASS = 0.5
"""The share of its least tolerance within which an output counts as not off at all."""
_STAGES = (Stage.VALUES, Stage.DTYPE, Stage.SHAPE, Stage.RUN)
"""From the mildest."""
T = TypeVar("T")


@dataclass(frozen=True)
class Reading:
    """One output on one input."""

    stage: Stage = Stage.VALUES
    error: float = 0.0

    @classmethod
    def parse(cls, text: str) -> Reading:
        return cls(Stage(text)) if text in _STAGES else cls(error=float(text))

    def __str__(self) -> str:
        return f"{self.error:.1g}" if self.stage is Stage.VALUES else str(self.stage)

    @property
    def rank(self) -> tuple[int, float]:
        return _STAGES.index(self.stage), self.error

    def exceeds(self, other: Reading, factor: float) -> bool:
        """Whether it is at a graver stage, or has more than `factor` times the other's error."""
        return self.rank > (other.rank[0], factor * other.error)


class Readings(UserDict[str, tuple[Reading, ...]]):
    """Each output's reading, by the label of the input.

    Most inputs read alike, so the file has it the other way round: `{"0 shape": "1/0 2/0"}`.
    """

    @classmethod
    def from_json(cls, saved: object) -> Readings:
        readings = cls()
        for found, labels in typed_json.convert(saved, dict[str, str]).items():
            for name in labels.split():
                point_of(name)  # Raises ValueError if it is no label.
                readings[name] = tuple(map(Reading.parse, found.split()))
        return readings

    def to_json(self) -> dict[str, str]:
        alike: dict[str, list[str]] = {}
        for name in sorted(self):
            alike.setdefault(" ".join(map(str, self[name])), []).append(name)
        return {found: " ".join(alike[found]) for found in sorted(alike)}


@dataclass(frozen=True)
class Extent:
    """Inputs are named by `label`, and the outputs are in the order of `outputs`."""

    outputs: Sequence[str]
    readings: Readings
    profiles: Mapping[str, tuple[str | None, ...]]
    steady: bool
    """False where the runtime crashed, hung or was flaky. A damaged process fails by chance."""
    setup: str | None = None
    """A digest of all that decides how the outputs round, but for the graph. None on a GPU."""

    def in_order(self, names: Sequence[str]) -> Extent:
        order = order_of(self.outputs, names)

        def arranged(rows: Mapping[str, tuple[T, ...]]) -> dict[str, tuple[T, ...]]:
            return {
                name: tuple(row[index] for index in order) if len(row) == len(order) else row
                for name, row in rows.items()
            }

        readings, profiles = Readings(arranged(self.readings)), arranged(self.profiles)
        return replace(self, outputs=names, readings=readings, profiles=profiles)


@dataclass(frozen=True)
class Answered:
    """A target's answer to one input, beside the reference's."""

    case: Case
    expected: Comparator
    answer: Answer

    def distance(self, index: int) -> Distance | None:
        """None where the target did not give that output."""
        wanted = self.expected.outputs
        if isinstance(self.answer, StageError) or len(self.answer) != len(wanted):
            return None
        return Distance.of(self.expected.judges[index], wanted[index], self.answer[index])

    def reading(self, index: int) -> Reading:
        if isinstance(self.answer, StageError):
            return Reading(Stage.RUN)
        if (found := self.distance(index)) is None:
            return Reading(Stage.SHAPE)
        judge, want = self.expected.judges[index], self.expected.outputs[index]
        if (mismatch := judge.mismatch(want, self.answer[index])) is not None:
            assert mismatch.stage is not None
            return Reading(mismatch.stage)
        if not want.size or (found.gap <= _CLEAR_PASS * judge.floor(want)).all():
            return Reading()
        return Reading(error=found.worst())

    def verdict(self, index: int, hasty: bool = False) -> Verdict:
        """The verdict on one output. Any other that is wrong is replaced by the reference's."""
        if isinstance(self.answer, StageError):
            return Verdict.of(self.answer)
        outputs, wanted = list(self.answer), self.expected.outputs
        while True:
            verdict = self.expected.judge(outputs, hasty)
            other = verdict.output
            if verdict.ok or other is None or other == index:
                return verdict
            if outputs[other] is wanted[other]:
                return Verdict()
            outputs[other] = wanted[other]

    @property
    def readings(self) -> tuple[Reading, ...]:
        return tuple(self.reading(index) for index in range(len(self.expected.outputs)))

    @property
    def broke_down(self) -> bool:
        return isinstance(self.answer, StageError) and (self.answer.died or self.answer.hung)


def probes(trial: Trial, cases: Iterable[Case]) -> Iterator[Answered]:
    """Run the target on each input, starting in a new process, until it has crashed too often."""
    trial.session.close()
    crashes = 0
    for case in cases:
        if case in trial.verdicts and trial.verdicts[case].hung:
            continue
        collect = trial.submit(case)
        expected, answer = trial.oracle.expected(case), collect()
        if expected is not None:
            if not isinstance(answer, StageError):
                answer = expected.arranged(answer)
            yield Answered(case, expected, answer)
        if isinstance(answer, StageError):
            if answer.died or answer.stage is Stage.LOAD:
                crashes += 1
            if answer.hung or crashes == _MOST_CRASHES:
                return


def survey(trial: Trial, cases: Iterable[Case], flaky: bool, setup: str | None) -> Extent:
    readings = Readings()
    profiles: dict[str, tuple[str | None, ...]] = {}
    profiled: Counter[str] = Counter()
    steady = not flaky and not any(v.died or v.hung for v in trial.verdicts.values())
    for probe in probes(trial, cases):
        name = label(probe.case)
        steady &= not probe.broke_down
        row = list(probe.readings)
        packed: list[str | None] = [None] * len(row)
        for index, reading in enumerate(row):
            if reading == Reading() or (found := probe.distance(index)) is None:
                continue
            output = probe.expected.judges[index].name
            has_room = profiled[output] < _PROFILED
            if found.is_mostly_off and not has_room:
                continue  # Its verdict would cost runs of the reference, and change nothing.
            verdict = probe.verdict(index, hasty=True)
            if verdict.ok:  # Its error is rounding, which must not make room for a later fault.
                row[index] = Reading()
            elif verdict.wrong and has_room:
                packed[index] = distance.pack(found.profile)
                profiled[output] += max(found.profile.size, 1)
        readings[name] = tuple(row)
        if any(packed):
            profiles[name] = tuple(packed)
    return Extent(list(trial.oracle.reference.output_names), readings, profiles, steady, setup)


def label(case: Case) -> str:
    """`3x17/0` is draw 0 at those sizes, with the dims in alphabetical order. `s2` is a sample."""
    if case.sample is not None:
        return f"s{case.sample}"
    return f"{'x'.join(str(size) for _, size in sorted(case.point))}/{case.draw}"


def point_of(name: str, dims: Iterable[str] = ()) -> Point:
    if name.startswith("s"):
        return Point({}, sample=int(name[1:]))
    sizes, draw = name.split("/")
    numbers = [int(size) for size in sizes.split("x") if size]
    return Point(dict(zip(sorted(dims), numbers, strict=False)), int(draw))
