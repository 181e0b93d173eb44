"""All that imports Hypothesis: drawing sizes, and shrinking a failure's."""

from __future__ import annotations

import contextlib
import functools
import random
from collections.abc import Callable
from typing import Any

import hypothesis
from hypothesis import Phase
from hypothesis import strategies as st

from pytest_convert.core.results import Sizes
from pytest_convert.spec.space import Space


def explore(space: Space, count: int, seed: int) -> list[Sizes]:
    """Up to `count` allowed sizes. One seed always gives the same ones."""
    drawn = _explored(tuple(space.dims.items()), count, seed)
    return [sizes for sizes in map(space.nearest, drawn) if sizes is not None]


@functools.lru_cache(maxsize=64)
def _explored(dims: tuple[tuple[str, range], ...], count: int, seed: int) -> list[Sizes]:
    """Every opset of a test asks the same."""

    # Built from bits, because Hypothesis mixes the constants of whichever modules happen to be
    # imported into the integers that it draws.
    @st.composite
    def sizes(draw: st.DrawFn) -> Sizes:
        drawn = {}
        for name, values in dims:
            bits = len(values).bit_length() + 1
            share = sum(draw(st.booleans()) << bit for bit in range(bits))
            drawn[name] = values[share * len(values) >> bits]
        return drawn

    found: list[Sizes] = []

    def keep(drawn: Sizes) -> bool:
        if drawn not in found:
            found.append(drawn)
        return len(found) >= count

    _find(sizes(), keep, seed, 8 * count, Phase.generate)
    return found[:count]


def shrink(space: Space, failing: Sizes, fails: Callable[[Sizes], bool], seed: int) -> None:
    """Call `fails` on ever smaller sizes, starting from `failing`."""
    dims = {}
    for name, values in space.dims.items():
        below = range(values[0], max(failing[name], values[0]) + 1, values.step)
        # Hypothesis shrinks only what it has drawn itself, so most draws land on the failure.
        last = len(below) - 1
        dims[name] = st.integers(0, 16 * last).map(lambda i, b=below, n=last: b[min(i, n)])  # type: ignore[misc]
    # Not `fixed_dictionaries`, which shuffles its keys: the dims' order is part of an input's name.
    drawn = st.tuples(*dims.values()).map(lambda sizes: dict(zip(dims, sizes, strict=True)))
    _find(drawn, fails, seed, 40, Phase.generate, Phase.shrink)


def _find(
    strategy: st.SearchStrategy[Any],
    condition: Callable[[Any], bool],
    seed: int,
    attempts: int,
    *phases: Phase,
) -> None:
    errors: list[Exception] = []

    def guarded(value: Any) -> bool:
        # Hypothesis would take an error of ours for the failure, and shrink that.
        try:
            return not errors and condition(value)
        except Exception as error:
            errors.append(error)
            return False

    # Every setting is spelled out, since a profile such as `ci` may be in force.
    settings = hypothesis.settings(
        max_examples=max(attempts, 1),
        phases=phases,
        database=None,
        deadline=None,
        derandomize=False,
        verbosity=hypothesis.Verbosity.quiet,
        suppress_health_check=list(hypothesis.HealthCheck),
        backend="hypothesis",
    )
    with contextlib.suppress(hypothesis.errors.NoSuchExample, hypothesis.errors.Flaky):
        hypothesis.find(strategy, guarded, settings=settings, random=random.Random(seed))
    if errors:
        raise errors[0]
