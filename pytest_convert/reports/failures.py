"""The text that a failing cell raises or prints."""

from __future__ import annotations

from pytest_convert.core.results import UNEXPECTED, UPSTREAM, Result, Stage


def summary(result: Result) -> str:
    """Every unexpected outcome of a cell. Targets that fail alike are told once."""
    told: dict[object, str] = {}
    for name, outcome in result.targets.items():
        if outcome.status in UNEXPECTED:
            same = outcome.tool in UPSTREAM
            key = (str(outcome.sizes), outcome.draw, outcome.reason) if same else name
            if key not in told:
                told[key] = outcome.message or ""
            elif outcome.stage is not Stage.EXPORT:
                told[name] = f"Target {name} fails there too, at stage {outcome.stage}."
    changes = [
        f"Against the baseline, {change.kind}: {change.target or result.reference}: {change.text}"
        for change in result.regressions
    ]
    return "\n\n".join(filter(None, ["\n".join(changes), *told.values()]))
