"""Two small SVG plots of what a target was tried on."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape
from typing import Any

_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 308, 12, 130
Scale = Callable[[float], int]


def plots(outcome: Mapping[str, Any]) -> str:
    """Each row of `tried` is a size for each dim, whether it passed, and its share of tolerance."""
    tried, ranges = outcome["tried"], outcome["covered"]["ranges"]
    if not tried:
        return ""
    dims = list(ranges)
    widest = sorted(range(len(dims)), key=lambda i: ranges[dims[i]][0] - ranges[dims[i]][1])
    across = [row[widest[0]] for row in tried] if dims else [1] * len(tried)
    x = dims[widest[0]] if dims else "input"
    sizes = ""
    if dims:
        up = [row[widest[1]] for row in tried] if dims[1:] else [0] * len(tried)
        y, ticks = (
            (dims[widest[1]], {n: str(n) for n in (min(up), max(up))}) if dims[1:] else ("", {})
        )
        sizes = _plot("Sizes tried", x, y, zip(across, up, tried, strict=True), ticks)
    shares = [
        (a, math.log10(min(max(row[-1], 1e-3), 1e3)), row)
        for a, row in zip(across, tried, strict=True)
        if row[-1] is not None
    ]
    ticks = {-3: "≤0.001", 0: "1", 3: "≥1000"}
    return sizes + (_plot("Error ÷ tolerance", x, "", shares, ticks, limit=0) if shares else "")


def _scale(values: Sequence[float], start: int, end: int) -> Scale:
    low, high = min(values), max(values)
    return lambda v: round(
        start + (end - start) * ((v - low) / (high - low) if high > low else 0.5)
    )


def _plot(
    title: str,
    x_name: str,
    y_name: str,
    points: Iterable[tuple[float, float, Sequence[Any]]],
    ticks: Mapping[int, str],
    limit: float | None = None,
) -> str:
    xs, ys, rows = zip(*points, strict=True)
    x, y = _scale(xs, _LEFT + 8, _RIGHT - 8), _scale([*ys, *ticks], _BOTTOM - 8, _TOP)
    marks: dict[bool, set[str]] = {True: set(), False: set()}
    for across, up, row in zip(xs, ys, rows, strict=True):
        marks[bool(row[-2])].add(f"M{x(across)} {y(up)}")
    parts = [f'<path class="axis" d="M{_LEFT} {_TOP - 6}V{_BOTTOM}H{_RIGHT}"/>']
    if limit is not None:
        parts.append(f'<path class="limit" d="M{_LEFT} {y(limit)}H{_RIGHT}"/>')
    # Dots and crosses, so that colour is not the only difference.
    for passed, style, stroke in ((True, "dots", "h0"), (False, "crosses", "m-3-3l6 6m0-6l-6 6")):
        if marks[passed]:
            parts.append(
                f'<path class="{style}" d="{stroke.join(sorted(marks[passed]))}{stroke}"/>'
            )
    parts += [f'<text x="{x(n)}" y="{_BOTTOM + 14}">{n}</text>' for n in {min(xs), max(xs)}]
    parts += [
        f'<text class="end" x="{_LEFT - 5}" y="{y(n) + 4}">{t}</text>' for n, t in ticks.items()
    ]
    parts.append(f'<text x="{(_LEFT + _RIGHT) // 2}" y="{_BOTTOM + 26}">{escape(x_name)}</text>')
    parts.append(
        f'<text transform="translate(24 {_BOTTOM // 2}) rotate(-90)">{escape(y_name)}</text>'
    )
    svg = f'<svg viewBox="0 0 320 162" role="img" aria-label="{title}">{"".join(parts)}</svg>'
    return f"<figure><figcaption>{title}</figcaption>{svg}</figure>"
