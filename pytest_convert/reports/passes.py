"""What the passes covered, in words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from pytest_convert.core.results import Outcome, Placement, Result, Status
from pytest_convert.core.text import joined, printable

_LIMITS = {"criterion": "criterion", "explicit": "stated tolerance"}


def coverage(outcome: Outcome) -> str:
    """What one pass covered, how close it came to failing, and where it ran."""
    text = f"{outcome.examples + outcome.samples} inputs"
    if ranges := outcome.covered.ranges:
        spans = ", ".join(f"{dim} {low}-{high}" for dim, (low, high) in ranges.items())
        text += f" at {outcome.covered.sizes} sizes ({spans})"
    text += f", largest error {outcome.max_abs_error:.2g}"
    limit = _LIMITS.get(outcome.tolerance or "", "tolerance")
    text += f", {outcome.tolerance_used:.0%} of the {limit}"
    if outcome.loss is not None:
        text += f"; the worst row has {outcome.loss}"
    text += "".join(f"; {finding}" for finding in _findings(outcome))
    if outcome.converter is not None:
        text += f"; converter {outcome.converter}"
    if outcome.placement is not None:
        text += f"; {_where_it_ran(outcome.placement)}"
    return text


def footer(cells: Sequence[Result], verbose: bool) -> Iterator[str]:
    """The lines below the table: the passes' caveats and totals, or all about each if `verbose`."""
    passes = [
        (cell, target, outcome)
        for cell in cells
        for target, outcome in cell.targets.items()
        if outcome.status is Status.PASSED
    ]
    shared = [] if verbose else _shared_caveats(passes)
    for target, note in shared:
        yield printable(f"every pass of {target}: {note}")
    for cell, target, outcome in passes:
        for note in outcome.notes if verbose else _warnings(outcome):
            if (target, note) not in shared:
                yield printable(f"{cell.id} {target}: {note}")
    if verbose:
        for cell, target, outcome in passes:
            yield printable(f"{joined(cell.id, cell.name, target)}: {coverage(outcome)}")
    elif passes:
        yield _totals([outcome for _, _, outcome in passes])


def _shared_caveats(passes: Sequence[tuple[Result, str, Outcome]]) -> list[tuple[str, str]]:
    """Each target with a caveat that all its passes have, if it has several passes."""
    totals = Counter(target for _, target, _ in passes)
    counts = Counter((target, note) for _, target, outcome in passes for note in outcome.caveats)
    shared = [(target, note) for (target, note), count in counts.items() if count == totals[target]]
    return [(target, note) for target, note in shared if totals[target] > 1]


def _warnings(outcome: Outcome) -> Iterator[str]:
    """What is said of a pass even without -v."""
    yield from outcome.caveats
    yield from _findings(outcome)
    if outcome.placement is not None and outcome.placement.fell_back:
        yield _fallback(outcome.placement)


def _findings(outcome: Outcome) -> Iterator[str]:
    """What was asked for besides the verdict."""
    if outcome.tokens is not None:
        yield str(outcome.tokens)
    if outcome.latency:
        yield f"a run takes {', and '.join(map(str, outcome.latency))}"


def _totals(outcomes: Sequence[Outcome]) -> str:
    counts = [outcome.covered.sizes for outcome in outcomes]
    fewest, most = min(counts), max(counts)
    sizes = str(most) if fewest == most else f"{fewest} to {most}"
    closest = max(outcome.tolerance_used or 0 for outcome in outcomes)
    return (
        f"Each pass covered {sizes} sizes; the closest used {closest:.0%} of its tolerance. "
        "-v lists each."
    )


def _where_it_ran(placement: Placement) -> str:
    if placement.fell_back:
        return f"on {placement.accelerator}, but {_fallback(placement)}"
    if placement.on_gpu:
        return f"on {placement.accelerator}, and no op fell back to {placement.fallback}"
    return f"no op worked on more than sizes, so {placement.accelerator} had nothing to show"


def _fallback(placement: Placement) -> str:
    return f"{', '.join(placement.fell_back)} fell back to {placement.fallback}"
