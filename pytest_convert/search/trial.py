"""One artifact on trial: every case that it has been run on, and the verdicts."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence

from pytest_convert.backends.session import Session
from pytest_convert.compare.judge import Comparator
from pytest_convert.compare.precedent import Precedents
from pytest_convert.compare.verdict import Verdict
from pytest_convert.core import progress
from pytest_convert.core.arrays import Array
from pytest_convert.core.errors import StageError
from pytest_convert.core.results import Coverage, Stage
from pytest_convert.reference.oracle import Oracle
from pytest_convert.reference.steps import Step
from pytest_convert.search.tokens import Decoding
from pytest_convert.spec.signature import Case
from pytest_convert.spec.tensor import at
from pytest_convert.spec.values import ordinary_draw

FURTHER_RUNS = 3
_STAND_INS = 12
"""Other inputs at the same sizes that may be tried for the elements that one left undecided."""
_MOST_UNDECIDED = 0.05
"""Where more of an output is undecided, the rest may agree by chance, and is no evidence either."""
_HEAVY = 1e9
"""From this many multiply-adds, an input is first held to the target's precedents."""
Answer = Sequence[Array] | StageError


class Trial:
    def __init__(self, oracle: Oracle, session: Session) -> None:
        self.oracle, self.session = oracle, session
        self.verdicts: dict[Case, Verdict] = {}
        self.failed = False
        self.undecided: list[Case] = []
        """The inputs that could not decide some elements. They are among `verdicts`."""
        self.decoding = Decoding()
        self._precedents = Precedents()
        self._heavy_margin = 0.0
        """An upper bound, since no noise is measured on a heavy input just to report it."""
        self._no_evidence: dict[Case, Verdict] = {}
        self._closest: tuple[float, Comparator, Sequence[Array]] | None = None

    def check(self, case: Case, hasty: bool = False) -> Verdict:
        """The verdict on a case, run only if it has not been.

        `hasty` measures less noise before it fails. That serves to shrink a known failure, since
        the smallest case is then judged again in full.
        """
        if case not in self.verdicts:
            run_cases(self.oracle, [self], [case], hasty and case.ordinary)
        return self.verdicts.get(case, Verdict())

    def repeat(self, case: Case) -> Verdict:
        """Run a case again, in a new process that no earlier run can have damaged."""
        self.session.close()
        again = Trial(self.oracle, self.session)
        verdict = again.check(case)
        if not self.session.loaded:
            return verdict
        # A runtime that has corrupted its heap may answer first, and crash only on further work.
        # The crash is the fault to report, since what it answers is a matter of chance.
        limit = self.oracle.time_limit(case.sizes)
        try:
            if not verdict.ok:
                for _ in range(FURTHER_RUNS):
                    self.session.run(self.oracle.arrays(case), limit)
            self.session.unload(limit)
        except StageError as error:
            return Verdict.of(error) if error.died or verdict.ok else verdict
        return verdict

    def finish(self) -> None:
        if self.failed or not self.verdicts:
            return
        if 2 * len(self._no_evidence) > sum(case.ordinary for case in self.verdicts):
            self.record(*next(iter(self._no_evidence.items())))
            return
        last = next(reversed(self.verdicts))
        try:
            self.session.unload(self.oracle.time_limit(last.sizes))
        except StageError as error:
            self.record(last, Verdict.of(error))

    def submit(self, case: Case) -> Callable[[], Answer]:
        """Start a run. Returns what waits for its answer."""

        oracle, session = self.oracle, self.session
        limit = oracle.time_limit(case.sizes)

        def collect() -> Answer:
            try:
                first = Step(1, arrays, session.collect())
                return oracle.continued(case, first, lambda later: session.run(later, limit))
            except StageError as error:
                return error

        try:
            own = oracle.loop.first_in(session.target.name, case) if oracle.loop else None
            arrays = own or oracle.arrays(case)
            session.submit(arrays, limit)
        except StageError as error:
            refusal = error
            return lambda: refusal
        return collect

    def judge(
        self, case: Case, expected: Comparator, answer: Answer, hasty: bool = False
    ) -> Verdict:
        if isinstance(answer, StageError):
            return Verdict.of(answer)
        oracle = self.oracle
        if oracle.loop and oracle.loop.decodes:
            self.decoding.see(case, expected.outputs, answer)
        if (overflow := oracle.overflow(case)) is not None:
            return overflow
        if oracle.work(case.sizes) >= _HEAVY:
            verdict = self._precedents.judge(expected, answer, hasty)
            if verdict.ok:
                self._heavy_margin = max(self._heavy_margin, min(verdict.used, 1))
            return verdict
        verdict = expected.judge(answer, hasty)
        if verdict.ok and verdict.used > (self._closest[0] if self._closest else 0):
            self._closest = verdict.used, expected, answer
        return verdict

    def settle(self, case: Case, undecided: Verdict) -> Verdict:
        """What becomes of an undecided input. It fails if its sizes get no verdict otherwise.

        Each element must be decided by some ordinary input at those sizes. Rare flips are cleared
        by the next input, and an element that is always in doubt never is.
        """
        self.undecided.append(case)
        oracle, left = self.oracle, _unchecked(undecided)
        if self.failed or not case.ordinary:
            return Verdict()
        if not oracle.generates or not oracle.signature.space.allows(case.sizes):
            if any(marks.all() for marks in left.values()):
                self._no_evidence[case] = undecided
            return Verdict()
        for turn in range(1, _STAND_INS + 1):
            other = Case(case.point, case.seed, ordinary_draw(turn))
            if (expected := oracle.expected(other)) is None:
                continue
            verdict = self.judge(other, expected, self.submit(other)())
            if verdict.wrong:
                self.record(other, verdict)
                break
            if not (left := _still_undecided(left, _unchecked(verdict))):
                return verdict if verdict.ok else Verdict()
        return undecided

    @property
    def margin(self) -> float:
        """The share of its tolerance that the closest pass used."""
        light = self._closest[1].margin(self._closest[2]) if self._closest else 0.0
        return max(light, self._heavy_margin)

    def record(self, case: Case, verdict: Verdict) -> None:
        self.verdicts[case] = verdict
        self.failed |= not verdict.ok

    @property
    def first_failure(self) -> Case | None:
        return next((case for case, verdict in self.verdicts.items() if not verdict.ok), None)

    @property
    def ran(self) -> list[Case]:
        return [case for case, verdict in self.verdicts.items() if verdict.stage is not Stage.LOAD]

    @property
    def tried(self) -> tuple[tuple[float | None, ...], ...]:
        """A row for each point: its sizes, whether all passed, the largest share of tolerance."""
        dims, rows = self.oracle.signature.space.dims, {}
        for case in sorted(
            self.ran, key=lambda c: (not self.verdicts[c].ok, self.verdicts[c].used)
        ):
            verdict, sizes = self.verdicts[case], case.sizes
            measured = verdict.ok or verdict.stage is Stage.VALUES
            used = float(f"{min(verdict.used, 1e9):.2g}") if measured else None
            rows[case.point] = (*(sizes.get(dim, 0) for dim in dims), int(verdict.ok), used)
        return tuple(rows[point] for point in sorted(rows))

    @property
    def coverage(self) -> Coverage:
        points = {case.point for case in self.ran}
        sizes: dict[str, list[int]] = {name: [] for name in self.oracle.signature.space.dims}
        for name, size in (entry for point in points for entry in point):
            sizes[name].append(size)
        return Coverage(len(points), {n: (min(s), max(s)) for n, s in sizes.items() if s})


def _unchecked(verdict: Verdict) -> dict[int, Array]:
    """By output, the elements that an input is no evidence for."""
    return {i: marks | (marks.mean() > _MOST_UNDECIDED) for i, marks in verdict.undecided.items()}


def _still_undecided(before: Mapping[int, Array], now: Mapping[int, Array]) -> dict[int, Array]:
    left = {}
    for index in before.keys() & now.keys():
        marks = now[index]
        if before[index].shape == marks.shape:
            marks = marks & before[index]
        if marks.any():
            left[index] = marks
    return left


def run_cases(
    oracle: Oracle,
    trials: Sequence[Trial],
    cases: Iterable[Case],
    hasty: bool = False,
    total: int | None = None,
) -> None:
    """Run each target until it fails. `total` is how many cases there are at most.

    A target gets its next input as soon as it has answered, so it works while its last answer is
    judged and the reference computes.
    """
    for trial in trials:
        with contextlib.suppress(StageError):  # Its first run starts it again.
            trial.session.start()
    answers: dict[Trial, Callable[[], Answer]] = {}

    def check(case: Case, following: Case | None) -> None:
        for trial in trials:
            if trial not in answers:
                answers[trial] = trial.submit(case)
        expected, given = oracle.expected(case), {}
        if following and trials:
            oracle.arrays(following)
        for trial in trials:
            given[trial] = answers.pop(trial)()
            if following and not isinstance(given[trial], StageError):
                answers[trial] = trial.submit(following)
        if expected is None:
            return
        for trial, answer in given.items():
            if (verdict := trial.judge(case, expected, answer, hasty)).undecided:
                if trial in answers:  # Its next answer is on the way, and is kept.
                    answers[trial] = functools.cache(answers[trial])
                    answers[trial]()
                verdict = trial.settle(case, verdict)
            trial.record(case, verdict)
            if not verdict.ok and trial in answers:
                trial.session.close()  # It may be hanging on the input that it no longer needs.

    pairs = itertools.pairwise(itertools.chain(cases, [None]))
    for number, (case, following) in enumerate(pairs, 1):
        assert case is not None
        which = f"input {number} of {total}" if total else "an input"
        with progress.doing(f"{which}{at(case.sizes)}"):
            check(case, following)
        trials = [trial for trial in trials if trial.verdicts.get(case, Verdict()).ok]
