"""The smallest set of repairs that was run and seen to pass."""

from __future__ import annotations

from collections.abc import Sequence

from pytest_convert.diagnose.inquiry import Inquiry
from pytest_convert.errors import StageError
from pytest_convert.repairs import REPAIRS
from pytest_convert.targets.base import Artifact


def repairs(inquiry: Inquiry) -> tuple[str, ...]:
    """The repairs to add to those that the test already allows."""
    allowed = inquiry.job.repairs
    if not inquiry.target.converts or not any(
        repair.applies(inquiry.graph.model) for n, repair in REPAIRS.items() if n not in allowed
    ):
        return ()

    def prepare(extra: Sequence[str]) -> Artifact | None:
        try:
            return inquiry.prepare(inquiry.graph, [n for n in REPAIRS if n in (*allowed, *extra)])
        except StageError:
            return None

    def passes(artifact: Artifact | None) -> bool:
        return artifact is not None and inquiry.passes_everything(inquiry.session(artifact))

    everything = prepare(list(REPAIRS))
    if everything is None or not passes(everything):
        return ()
    needed = [name for name in everything.repairs if name not in allowed]
    for name in list(needed):
        fewer = [other for other in needed if other != name]
        if fewer and passes(prepare(fewer)):
            needed = fewer
    return tuple(needed)
