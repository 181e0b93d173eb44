"""Two small SVG plots of what a target was tried on."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from html import escape
from typing import Any

_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 308, 12, 130


def plots(outcome: Mapping[str, Any]) -> str:
    """Each row of `tried` is a size for each dim, whether it passed, and its share of tolerance."""
    tried, ranges = outcome["tried"], outcome["covered"]["ranges"]
    if not tried:
        return ""
    *columns, passes, shares = zip(*tried, strict=True)
    dims = sorted(zip(ranges, columns, strict=False), key=lambda d: min(d[1]) - max(d[1]))
    x, across = dims[0] if dims else ("input", (1,) * len(tried))
    y, up = dims[1] if dims[1:] else ("", (0,) * len(tried))
    sizes = _sizes_plot(x, y, across, up, passes) if dims else ""
    heights = {s: math.log10(min(max(s, 1e-3), 1e3)) for s in set(shares) - {None}}
    if not heights:
        return sizes
    measured = [share is not None for share in shares]
    xs, ys, oks = (list(itertools.compress(c, measured)) for c in (across, shares, passes))
    ticks = {-3: "≤0.001", 0: "1", 3: "≥1000"}
    return sizes + _plot("Error ÷ tolerance", x, "", xs, [heights[s] for s in ys], oks, ticks, 0)


@functools.lru_cache(maxsize=8)
def _sizes_plot(
    x: str, y: str, across: tuple[int, ...], up: tuple[int, ...], passes: tuple[int, ...]
) -> str:
    """The targets and opsets of one test are mostly tried on the same sizes."""
    ticks = {n: str(n) for n in (min(up), max(up))} if y else {}
    return _plot("Sizes tried", x, y, across, up, passes, ticks)


def _scale(values: Collection[float], start: int, end: int) -> dict[float, int]:
    """Each value's place on an axis."""
    low, high = min(values), max(values)
    shares = {v: (v - low) / (high - low) if high > low else 0.5 for v in values}
    return {v: round(start + (end - start) * share) for v, share in shares.items()}


def _plot(
    title: str,
    x_name: str,
    y_name: str,
    xs: Sequence[float],
    ys: Sequence[float],
    passes: Sequence[int],
    ticks: Mapping[int, str],
    limit: float | None = None,
) -> str:
    across, up = set(xs), {*ys, *ticks}
    x, y = _scale(across, _LEFT + 8, _RIGHT - 8), _scale(up, _BOTTOM - 8, _TOP)
    marks: dict[bool, set[str]] = {True: set(), False: set()}
    for a, u, passed in set(zip(xs, ys, passes, strict=True)):
        marks[bool(passed)].add(f"M{x[a]} {y[u]}")
    parts = [f'<path class="axis" d="M{_LEFT} {_TOP - 6}V{_BOTTOM}H{_RIGHT}"/>']
    if limit is not None:
        parts.append(f'<path class="limit" d="M{_LEFT} {y[limit]}H{_RIGHT}"/>')
    # Dots and crosses, so that colour is not the only difference.
    for passed, style, stroke in ((True, "dots", "h0"), (False, "crosses", "m-3-3l6 6m0-6l-6 6")):
        if marks[passed]:
            parts.append(
                f'<path class="{style}" d="{stroke.join(sorted(marks[passed]))}{stroke}"/>'
            )
    parts += [f'<text x="{x[n]}" y="{_BOTTOM + 14}">{n}</text>' for n in {min(across), max(across)}]
    parts += [
        f'<text class="end" x="{_LEFT - 5}" y="{y[n] + 4}">{t}</text>' for n, t in ticks.items()
    ]
    parts.append(f'<text x="{(_LEFT + _RIGHT) // 2}" y="{_BOTTOM + 26}">{escape(x_name)}</text>')
    parts.append(
        f'<text transform="translate(24 {_BOTTOM // 2}) rotate(-90)">{escape(y_name)}</text>'
    )
    svg = f'<svg viewBox="0 0 320 162" role="img" aria-label="{title}">{"".join(parts)}</svg>'
    return f"<figure><figcaption>{title}</figcaption>{svg}</figure>"
