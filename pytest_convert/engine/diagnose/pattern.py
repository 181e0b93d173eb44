"""Which sizes fail, in words, where a simple rule fits every size that was tried."""

from __future__ import annotations

import itertools
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from pytest_convert.core.results import Sizes
from pytest_convert.engine.diagnose.inquiry import Inquiry
from pytest_convert.search import suspects
from pytest_convert.search.plan import BUDGET
from pytest_convert.search.shrink import Allowance
from pytest_convert.spec.signature import Case

_MOST_RUNS = 160


@dataclass(frozen=True)
class Pattern:
    words: str
    by_values: bool = False


@dataclass(frozen=True)
class _Rule:
    words: str
    holds: Callable[[Sizes], bool]
    is_exception: bool = False
    """Whether it is "every size but one", which reads best at the end of a sentence."""


def describe(inquiry: Inquiry) -> Pattern | None:
    trial, case, space = inquiry.trial, inquiry.failure.case, inquiry.course.space
    if trial is None or case is None or case.sample is not None or space.count == 1:
        return None
    if trial.oracle.loop is not None:  # The fewest steps say it, and each try would take them all.
        return None
    # Walk each dim through the failure and through the example, nearest sizes first.
    lines = [
        [
            {**centre, name: size}
            for size in sorted(values[:4096], key=lambda s: abs(s - centre[name]))
        ]
        for centre in (case.sizes, trial.oracle.signature.example.sizes)
        for name, values in space.dims.items()
    ]
    rng = random.Random(case.seed)
    anywhere = [
        {name: rng.choice(values) for name, values in space.dims.items()} for _ in range(24)
    ]
    allowance = Allowance(trial, BUDGET / 4)
    tried = filter(space.allows, suspects.interleave([space.highest], *lines, anywhere))
    for sizes in itertools.islice(tried, _MOST_RUNS):
        allowance.fails(Case.at(sizes, case.seed, case.draw))
    # Other values at the same sizes tell a fault of the sizes from one of the values.
    failing = [c for c, v in trial.verdicts.items() if not v.ok and c.sample is None][:6]
    others = Allowance(trial, BUDGET / 16, 2)
    twins = [Case(c.point, c.seed, draw) for draw in (0, 7, 14) for c in failing]
    if any(not others.fails(twin) and twin in trial.verdicts for twin in twins):
        return Pattern("it depends on the values, not on the sizes alone", by_values=True)
    same = [(c, v) for c, v in trial.verdicts.items() if c.draw == case.draw and c.sample is None]
    words = in_words([(c.sizes, not v.ok) for c, v in same])
    return Pattern(words) if words else None


def in_words(tried: Sequence[tuple[Sizes, bool]]) -> str | None:
    failing = [sizes for sizes, failed in tried if failed]
    passing = [sizes for sizes, failed in tried if not failed]
    if len(tried) < 3:
        return None
    if not passing:
        return "every size"
    rules = list(
        _rules({name: sorted({sizes[name] for sizes, _ in tried}) for name in tried[0][0]})
    )
    only_failing = [rule for rule in rules if not any(map(rule.holds, passing))]
    all_failing = [rule for rule in rules if all(map(rule.holds, failing))]
    for rule in only_failing:
        if rule in all_failing:
            return rule.words
    for a, b in itertools.combinations(only_failing, 2):
        if all(a.holds(sizes) or b.holds(sizes) for sizes in failing):
            return f"{a.words} or {b.words}"
    all_failing.sort(key=lambda rule: rule.is_exception)
    for a, b in itertools.combinations(all_failing, 2):
        if not any(a.holds(sizes) and b.holds(sizes) for sizes in passing):
            return f"{a.words} and {b.words}"
    for name in tried[0][0]:
        sizes = sorted({sizes[name] for sizes in failing})
        if not any(other[name] in sizes for other in passing) and len(sizes) <= 12:
            return f"{name} {', '.join(map(str, sizes))}"
    return f"{len(failing)} of {len(tried)} sizes, by no simple rule"


def _rules(seen: Mapping[str, Sequence[int]]) -> Iterator[_Rule]:
    """Simplest first."""

    def rule(name: str, words: str, holds: Callable[[int, int], bool], number: int) -> _Rule:
        return _Rule(words.format(name, number), lambda sizes: holds(sizes[name], number))

    def unequal(a: str, b: str, wanted: bool) -> _Rule:
        words = "differs from" if wanted else "equals"
        return _Rule(f"{a} {words} {b}", lambda sizes: (sizes[a] != sizes[b]) == wanted)

    for name, sizes in seen.items():
        for size in sizes:
            yield rule(name, "{} {}", lambda s, n: s == n, size)
            yield replace(
                rule(name, "every {} but {}", lambda s, n: s != n, size), is_exception=True
            )
    for name, sizes in seen.items():
        yield rule(name, "odd {}", lambda s, n: s % n == 1, 2)
        yield rule(name, "even {}", lambda s, n: s % n == 0, 2)
        for size in sizes:
            yield rule(name, "{} above {}", lambda s, n: s > n, size)
            yield rule(name, "{} below {}", lambda s, n: s < n, size)
        for step in (n for n in range(3, 65) if sum(size % n == 0 for size in sizes) > 1):
            yield rule(name, "{} not a multiple of {}", lambda s, n: s % n != 0, step)
            yield rule(name, "{} a multiple of {}", lambda s, n: s % n == 0, step)
    for a, b in itertools.combinations(seen, 2):
        yield unequal(a, b, True)
        yield unequal(a, b, False)
