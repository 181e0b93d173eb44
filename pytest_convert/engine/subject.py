"""The thing under test: a reference, its inputs, and a graph. `subjects/` makes one."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

from pytest_convert.backends.artifact import Artifact
from pytest_convert.backends.host import Ranges
from pytest_convert.core.arrays import Arrays
from pytest_convert.core.errors import StageError
from pytest_convert.graph import Graph
from pytest_convert.reference.carry import Carry
from pytest_convert.reference.oracle import Oracle
from pytest_convert.spec.axis_ranges import axis_ranges
from pytest_convert.spec.signature import Signature

if TYPE_CHECKING:
    from pytest_convert.export import Exporter


@dataclass(frozen=True)
class Rewrite:
    """A step between the export and the targets."""

    tool: str
    before: Graph


@dataclass(frozen=True)
class Subject:
    oracle: Oracle
    call: Signature
    """The inputs of one call of the graph. The oracle's differ where the model is run in steps."""
    graph: Graph | StageError
    """What the targets get, or why there is nothing."""
    exporter: Exporter | None = None
    tracer_warnings: Sequence[warnings.WarningMessage] = ()
    artifacts: Mapping[str, Artifact] = field(default_factory=dict)
    """What the user's own pipeline made, which is checked as it is."""
    rewrites: Sequence[Rewrite] = ()
    clues: Sequence[str] = ()
    """What is known beforehand that may explain a failure."""
    is_users_file: bool = False
    """Whether a script exported it, perhaps in fewer bits than the module computes in."""
    random: Graph | None = None
    """The graph as it is shipped, where the targets get one whose random numbers are fixed."""

    @property
    def original(self) -> Graph | None:
        """The graph before it was rewritten, if it was."""
        return self.rewrites[0].before if self.rewrites else None

    @property
    def example(self) -> Arrays:
        """What the model is exported on."""
        return self.call.arrays(self.call.example)

    @cached_property
    def ranges(self) -> Ranges:
        loop = self.oracle.loop
        return axis_ranges(loop.reach if isinstance(loop, Carry) else self.call)
