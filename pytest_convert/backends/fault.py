"""What a target is told of a failure, so that it can write a reproducer."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_convert.backends.artifact import Artifact

if TYPE_CHECKING:
    from pytest_convert.graph import Graph


@dataclass(frozen=True)
class Fault:
    graph: Graph
    """The smallest part of the export that shows it."""
    folder: Path
    """The reproducer's, which is empty."""
    scratch: Callable[[], Path]
    allowed: Sequence[str] = ()
    applied: Sequence[str] = ()
    """Of the repairs."""
    artifact: Callable[[], Artifact] | None = None
    """Makes what the runtime loads for `graph`. None where that is what failed."""
    adopted: bool = False
    """Whether the artifact came from the user's own pipeline."""

    def ship(self, script: Path) -> None:
        """Put the graph in the folder, with the script whose `run` gives its outputs."""
        self.graph.copy(self.folder / "model.onnx")
        shutil.copyfile(script, self.folder / "runtime.py")
