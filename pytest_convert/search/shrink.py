"""From the first failure found to the smallest one."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from pytest_convert.compare.verdict import Verdict
from pytest_convert.core import progress
from pytest_convert.core.errors import StageError
from pytest_convert.core.results import Sizes, Stage
from pytest_convert.reference.steps import STEPS, at_step
from pytest_convert.search.plan import BUDGET, work_of
from pytest_convert.search.trial import Trial
from pytest_convert.spec.signature import Case
from pytest_convert.spec.space import Space
from pytest_convert.spec.values import ordinary_draw

_FEWEST_RUNS = 36


@dataclass(frozen=True)
class Counterexample:
    """The input that a target fails on, as small as it could be made."""

    case: Case | None
    """None where it failed before any input mattered."""
    verdict: Verdict
    flaky: bool = False
    repairs: tuple[str, ...] = ()
    tool: str | None = None
    """The tool at fault, where that needs no diagnosis."""

    @classmethod
    def before_any_input(cls, error: StageError) -> Counterexample:
        return cls(None, Verdict.of(error), repairs=error.repairs, tool=error.tool)


class Allowance:
    """A limit on further runs of a failing target, counted in work."""

    def __init__(self, trial: Trial, work: float, fewest: int = 0) -> None:
        self._trial, self._work, self._runs = trial, work, fewest
        self._whole_work, self._all_runs = work, fewest

    @property
    def spent(self) -> bool:
        return self._work <= 0 and self._runs <= 0

    @property
    def _share_left(self) -> float:
        return max(0, self._work / max(self._whole_work, 1), self._runs / max(self._all_runs, 1))

    def fails(self, case: Case) -> bool:
        if case not in self._trial.verdicts:
            if self.spent:
                return False
            with progress.doing(f"{1 - self._share_left:.0%} of its budget spent"):
                verdict = self._trial.check(case, hasty=True)
            self._work -= work_of(self._trial.oracle, case.sizes)
            self._runs -= 1
            if verdict.hung:
                # Each further hang would cost a whole time limit.
                self._work = self._runs = 0
            elif not self._trial.session.loaded:
                self._work -= BUDGET / 20
        return not self._trial.verdicts.get(case, Verdict()).ok


def smallest(trial: Trial, space: Space, first: Case, seed: int) -> Counterexample:
    """Shrink, and confirm the result in a new process."""
    verdict, repairs = trial.verdicts[first], trial.session.artifact.repairs
    if verdict.hung or verdict.stage is Stage.LOAD:
        flaky = not verdict.hung and trial.repeat(first).ok
        return Counterexample(
            None if verdict.stage is Stage.LOAD else first, verdict, flaky, repairs
        )
    best = first if first.sample is not None else _shrink(trial, space, first)
    if trial.oracle.loop is not None and best.sample is not None:
        best = _fewest_steps(trial, best)
    if first.sample is not None and first == trial.oracle.signature.example:
        # The test's `args` failed. Generated values usually fail there too, and those can shrink.
        twin = Case(first.point, seed)
        if trial.oracle.generates and space.allows(twin.sizes) and not trial.check(twin).ok:
            best = _shrink(trial, space, twin)
    for case in dict.fromkeys([best, first]):
        if not (again := trial.repeat(case)).ok:
            return Counterexample(case, again, repairs=repairs)
    return Counterexample(first, verdict, flaky=True, repairs=repairs)


def _shrink(trial: Trial, space: Space, first: Case) -> Case:
    """Fewer steps come first, since they make every later run cheaper."""
    if trial.oracle.loop is None:
        return _smallest_sizes(trial, space, first)
    shortest = _fewest_steps(trial, first)
    space = space.pinned({STEPS: shortest.sizes[STEPS]})
    return _fewest_steps(trial, _smallest_sizes(trial, space, shortest))


def _fewest_steps(trial: Trial, failing: Case) -> Case:
    """A case fails if its first steps do, so bisection finds where it starts to."""

    def fails(steps: int) -> bool:
        return not trial.check(at_step(failing, steps), hasty=True).ok

    low, high = 1, failing.sizes[STEPS]
    output, expected = trial.verdicts[failing].output, trial.oracle.expected(failing)
    if output is not None and expected is not None:  # The wrong output's step is nearly always it.
        step = expected.judges[output].step or high
        if fails(step):
            low, high = (1, step - 1) if step > 1 and fails(step - 1) else (step, step)
    return at_step(failing, low + bisect.bisect_left(range(low, high), True, key=fails))


def _smallest_sizes(trial: Trial, space: Space, first: Case) -> Case:
    allowance, best = Allowance(trial, BUDGET, _FEWEST_RUNS), first

    def fails(sizes: Sizes, draws: Iterable[int] = (0, first.draw)) -> bool:
        nonlocal best
        if not space.allows(sizes):
            return False
        for draw in draws:
            if allowance.fails(case := Case.at(sizes, first.seed, draw)):
                best = min(best, case, key=_size)
                return True
        return False

    lowest = next(space.around(space.lowest), first.sizes)
    if fails(lowest, [0, first.draw, *range(1, ordinary_draw(2))]):
        return best
    if space.assume is None:
        from pytest_convert.search import draws

        draws.shrink(space, first.sizes, fails, first.seed)
    else:
        _bisect(space, first.sizes, fails)
    # Failures are not monotonic, so go up from the bottom too: along each dim, then everywhere.
    for name, values in space.dims.items():
        for size in range(values[0], best.sizes[name], values.step):
            if allowance.spent or fails({**best.sizes, name: size}):
                break
    for sizes in space.around(space.lowest):
        if allowance.spent or _size(Case.at(sizes)) >= _size(best) or fails(sizes):
            break
    return best


def _bisect(space: Space, failing: Sizes, fails: Callable[[Sizes], bool]) -> None:
    """Lower each dim in turn, and let the others follow as `assume` demands.

    Hypothesis lowers one dim at a time, which `h == w` never allows.
    """

    def lowered(name: str, size: int) -> bool:
        nonlocal failing
        sizes = space.nearest({**failing, name: size}, name)
        if sizes is None or sum(sizes.values()) >= sum(failing.values()) or not fails(sizes):
            return False
        failing = sizes
        return True

    # Each dim that drops to its bottom makes the runs for the others cheaper.
    for name, values in space.dims.items():
        lowered(name, values[0])
    for name, values in space.dims.items():
        low, high = 0, (failing[name] - values[0]) // values.step
        while high - low > 1:
            middle = (low + high) // 2
            if lowered(name, values[middle]):
                high = middle
            else:
                low = middle


def _size(case: Case) -> tuple[int, list[int], int]:
    sizes = list(case.sizes.values())
    return sum(sizes), sizes, case.draw
