"""What a runtime loads, and what there is to say about it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import Any

Settings = Mapping[str, Any]


class NoteKind(Enum):
    DETAIL = auto()
    """Shown with -v, and in the reports."""
    CAVEAT = auto()
    """Whoever deploys the model must read it, so it is always shown."""


@dataclass(frozen=True)
class Note:
    text: str
    kind: NoteKind = NoteKind.DETAIL


@dataclass(frozen=True)
class Artifact:
    path: Path
    renamed: Mapping[str, str] = field(default_factory=dict)
    """The runtime's name for an input, to the declared name, where the two differ."""
    repairs: tuple[str, ...] = ()
    notes: tuple[Note, ...] = ()
    settings: Settings = field(default_factory=dict)
    """What a repair needs the runtime to be set to."""
    outputs: Sequence[str] = ()
    """The graph's output names. Where the runtime has them too, they decide the order."""
    input_types: Mapping[str, str] = field(default_factory=dict)
    """By declared name, the wider dtype that an input is fed in where the runtime lacks its own."""
    output_types: Mapping[int, str] = field(default_factory=dict)
    """By position, the dtype in the graph of an output that the runtime gives in a wider one."""

    def names_of(self, declared: Sequence[str]) -> list[str]:
        """The runtime's names for these inputs."""
        theirs = {ours: name for name, ours in self.renamed.items()}
        return [theirs.get(name, name) for name in declared]
