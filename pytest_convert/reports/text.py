"""Small pieces of text that all the reports share."""

from __future__ import annotations

from dataclasses import dataclass

from pytest_convert.core.results import Status


@dataclass(frozen=True)
class StyledText:
    """Text to be shown in the colour of a status, or plainly if it has none."""

    text: str
    status: Status | None = None
