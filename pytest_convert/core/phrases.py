"""Advice in the terms of whichever front end gives it.

A test declares its sizes in `dims`, and the command in --dim. So a message that gives such advice
is a sequence of plain text and `Phrase`s, and is put into words where it is shown.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto


class FrontEnd(Enum):
    PYTEST = auto()
    COMMAND = auto()


@dataclass(frozen=True)
class Phrase:
    in_pytest: str
    in_command: str


Message = Sequence[str | Phrase]

DIMS = Phrase("`dims`", "--dim")
RESPONSIVE_INPUTS = Phrase(
    "real ones in `samples`, or bounds or a `make` in `inputs`", "bound them with --range"
)


def option(name: str) -> Phrase:
    return Phrase(f"--convert-{name}", f"--{name}")


def worded(message: Message, front_end: FrontEnd = FrontEnd.PYTEST) -> str:
    words = []
    for part in message:
        if isinstance(part, str):
            words.append(part)
        elif front_end is FrontEnd.PYTEST:
            words.append(part.in_pytest)
        else:
            words.append(part.in_command)
    return "".join(words)
