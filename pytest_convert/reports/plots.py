"""The geometry of two small plots of what a target was tried on. `plot.svg.jinja` draws them."""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from pytest_convert.core.results import Outcome


@dataclass(frozen=True)
class Frame:
    """The edges of a plot's axes, in the units of the SVG, whose y grows downwards."""

    left: int
    right: int
    top: int
    bottom: int


FRAME = Frame(left=56, right=308, top=12, bottom=130)
_INSET = 8
"""Keeps the marks off the axes."""
_LEAST_SHARE, _MOST_SHARE = 1e-3, 1e3
_SHARE_TICKS = {-3: "≤0.001", 0: "1", 3: "≥1000"}
"""By the logarithm of the share of the tolerance."""

Point = tuple[float, float, bool]
"""x and y in the data's own units, and whether that input passed."""


@dataclass(frozen=True)
class Plot:
    """Every position is in the units of the SVG."""

    title: str
    x_name: str
    y_name: str
    x_ticks: Mapping[int, str]
    y_ticks: Mapping[int, str]
    passed: Collection[str]
    """The position of each mark, as `x y`."""
    failed: Collection[str]
    limit: int | None
    """The height of the line above which an input fails."""


def plots(outcome: Outcome) -> list[Plot]:
    """The sizes tried, and the error at each. Both show the dims that varied most."""
    if not outcome.tried:
        return []
    # A row of `tried` is a size for each dim, whether it passed, and its share of the tolerance.
    *columns, passes, shares = zip(*outcome.tried, strict=True)
    sizes = dict(zip(outcome.covered.ranges, columns, strict=True))
    dims = sorted(sizes, key=lambda dim: max(sizes[dim]) - min(sizes[dim]), reverse=True)

    found = []
    if dims:
        x_name, xs = dims[0], sizes[dims[0]]
        y_name, ys = (dims[1], sizes[dims[1]]) if len(dims) > 1 else ("", [0] * len(xs))
        found.append(_sizes_plot(x_name, y_name, frozenset(zip(xs, ys, passes, strict=True))))
    else:
        x_name, xs = "input", (1,) * len(passes)

    heights = {share: _height(share) for share in set(shares) if share is not None}
    errors = {
        (x, heights[share], passed)
        for x, share, passed in zip(xs, shares, passes, strict=True)
        if share is not None
    }
    if errors:
        found.append(_plot("Error ÷ tolerance", x_name, "", errors, _SHARE_TICKS, limit=0))
    return found


def _height(share: float) -> float:
    return math.log10(min(max(share, _LEAST_SHARE), _MOST_SHARE))


# The targets and opsets of one test are mostly tried on the same sizes.
@functools.lru_cache(maxsize=8)
def _sizes_plot(x_name: str, y_name: str, points: frozenset[Point]) -> Plot:
    y_ticks = _ends(y for _, y, _ in points) if y_name else {}
    return _plot("Sizes tried", x_name, y_name, points, y_ticks)


def _plot(
    title: str,
    x_name: str,
    y_name: str,
    points: Collection[Point],
    y_ticks: Mapping[int, str],
    limit: float | None = None,
) -> Plot:
    xs, ys, _ = zip(*points, strict=True)
    across = _scale(set(xs), FRAME.left + _INSET, FRAME.right - _INSET)
    up = _scale({*ys, *y_ticks}, FRAME.bottom - _INSET, FRAME.top)
    return Plot(
        title,
        x_name,
        y_name,
        x_ticks={across[x]: text for x, text in _ends(xs).items()},
        y_ticks={up[y]: text for y, text in y_ticks.items()},
        passed=sorted({f"{across[x]} {up[y]}" for x, y, passed in points if passed}),
        failed=sorted({f"{across[x]} {up[y]}" for x, y, passed in points if not passed}),
        limit=None if limit is None else up[limit],
    )


def _ends(sizes: Iterable[float]) -> dict[int, str]:
    """Ticks at the smallest size and the largest."""
    distinct = set(sizes)
    return {int(size): str(size) for size in (min(distinct), max(distinct))}


def _scale(values: Collection[float], start: int, end: int) -> dict[float, int]:
    """Each value's position on an axis that runs from `start` to `end`."""
    low, high = min(values), max(values)
    if low == high:
        return {low: (start + end) // 2}
    return {v: round(start + (end - start) * ((v - low) / (high - low))) for v in values}
